// Lane-wise functions and reductions.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "isa.h"

namespace tuned {

constexpr float kLog2e = 1.44269504f;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

INLINE Floats abs(Floats x) { return Floats(Ints(x) & 0x7fffffff); }

// The first `count` floats at `from`, then zeros.
INLINE Floats load_some(const float * from, int64_t count) {
    if (count >= kLanes) return load<Floats>(from);
    Floats x{};
    for (int lane = 0; lane < count; ++lane) x[lane] = from[lane];
    return x;
}

INLINE Floats load_some_halves(const uint16_t * from, int64_t count) {
    if (count >= kLanes) return load_halves(from);
    Floats x{};
    for (int lane = 0; lane < count; ++lane) x[lane] = widen_half(from[lane]);
    return x;
}

INLINE void store_some(float * to, Floats x, int64_t count) {
    if (count >= kLanes) return store(to, x);
    for (int lane = 0; lane < count; ++lane) to[lane] = x[lane];
}

// Lane i of the result is lane i ^ FlipB of `b` if i has the bit Pick, and lane i ^ Flip of `a` otherwise.
template <int Flip, int Pick, int FlipB, class V, int... I>
INLINE V exchange(V a, V b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (I & Pick ? (I ^ FlipB) + kLanes : I ^ Flip)...);
#else
    return __builtin_shuffle(a, b, Ints{(I & Pick ? (I ^ FlipB) + kLanes : I ^ Flip)...});
#endif
}

template <int Flip, int Pick = 0, int FlipB = Flip, class V>
INLINE V exchange(V a, V b) {
    return exchange<Flip, Pick, FlipB>(a, b, std::make_integer_sequence<int, kLanes>());
}

// Transposes a square of kLanes vectors.
template <int Span = kLanes / 2, class V>
INLINE void transpose(V * square) {
    UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
        if (i & Span) continue;
        const V a = square[i], b = square[i + Span];
        square[i] = exchange<0, Span, Span>(a, b);
        square[i + Span] = exchange<Span, Span, 0>(a, b);
    }
    if constexpr (Span > 1) transpose<Span / 2>(square);
}

template <int Span = kLanes / 2, class V, class Combine>
INLINE auto reduce(V x, Combine combine) {
    x = combine(x, exchange<Span>(x, x));
    if constexpr (Span > 1) return reduce<Span / 2>(x, combine);
    else return +x[0];
}

template <class V>
INLINE auto sum_of(V x) {
    return reduce(x, [](V a, V b) { return a + b; });
}

INLINE float max_of(Floats x) {
    return reduce(x, [](Floats a, Floats b) { return max(a, b); });
}

// Lane i of the result is the sum of vectors[i]. The array is overwritten.
template <int Span = kLanes / 2>
INLINE Floats sums_of(Floats * vectors) {
    UNROLLED_FOR (int i = 0; i < Span; ++i) {
        vectors[i] =
            exchange<0, Span>(vectors[i], vectors[i + Span]) + exchange<Span, Span>(vectors[i], vectors[i + Span]);
    }
    if constexpr (Span > 1) return sums_of<Span / 2>(vectors);
    else return vectors[0];
}

template <class... Rest>
INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) return splat(constant);
    else return polynomial(x, rest...) * x + constant;
}

// 2^x for x <= 0, never below 2^-125. The relative error is 1e-7, or 0.2% if Rough.
template <bool Rough = false>
INLINE Floats exp2(Floats x) {
    x = max(splat(-125.f), x);
    const Floats whole = floor(x), f = x - whole;
    if constexpr (Rough) return shift_exponent(polynomial(f, 1.00172344f, 0.657639353f, 0.337189507f), whole);
    return shift_exponent(
        polynomial(f, 0.999999925f, 0.693153072f, 0.240153622f, 0.0558263108f, 0.00898934171f, 0.00187757831f), whole);
}

INLINE Floats sigmoid(Floats x) {
    const Floats small = exp2(max(splat(-60.f), abs(x) * -kLog2e));
    return (x < 0 ? small : splat(1.f)) / (1 + small);
}

// The erf form of GELU, within 1e-6. The polynomial is the log2 of the normal distribution's tail.
INLINE Floats gelu(Floats x) {
    const Floats a = abs(x);
    const Floats tail =
        polynomial(a, -1.0000319f, -1.15082012f, -0.459932201f, -0.0518759675f, 0.00710196841f, -0.000475570133f);
    return max(Floats{}, x) - a * exp2(max(splat(-60.f), tail));
}

}  // namespace tuned
