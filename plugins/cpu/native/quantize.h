// Rows of floats to int8, with one scale for each row.
//
// One outlier would set the scale and leave the other values a few levels. So both operands of a product are first
// multiplied by the same orthogonal matrix (random signs, then a Hadamard transform of each block), which spreads
// an outlier over its block and leaves the product unchanged.
#pragma once

#include <array>

#include "vector_math.h"

namespace tuned {

constexpr int kLinearBlock = 128;

inline constexpr std::array<float, kLinearBlock> kSigns = [] {
    std::array<float, kLinearBlock> signs{};
    uint32_t state = 1;
    for (float & sign : signs) sign = (state = state * 1664525u + 1013904223u) >> 31 ? 1.f : -1.f;
    return signs;
}();

template <int Span = 1>
INLINE Floats mix_lanes(Floats x) {
    x = exchange<Span>(x, x) + x * exchange<0, Span>(splat(1.f), splat(-1.f));
    if constexpr (2 * Span < kLanes) return mix_lanes<2 * Span>(x);
    else return x;
}

// Rotates `count` values, a multiple of Block, and returns the largest magnitude. The result is sqrt(Block) too large.
template <int Block>
INLINE float rotate(const float * from, float * to, int64_t count) {
    constexpr int vectors = Block / kLanes;
    Floats largest{};
    for (int64_t start = 0; start < count; start += Block) {
        Floats x[vectors];
        UNROLLED_FOR (int i = 0; i < vectors; ++i) {
            x[i] = mix_lanes(load<Floats>(from + start + i * kLanes) * load<Floats>(&kSigns[i * kLanes]));
        }
        UNROLLED_FOR (int level = 0; level < __builtin_ctz(vectors); ++level) {
            UNROLLED_FOR (int i = 0; i < vectors; ++i) {
                if (i >> level & 1) continue;
                const Floats a = x[i], b = x[i + (1 << level)];
                x[i] = a + b;
                x[i + (1 << level)] = a - b;
            }
        }
        Floats block_largest = abs(x[0]);
        UNROLLED_FOR (int i = 0; i < vectors; ++i) {
            store(to + start + i * kLanes, x[i]);
            block_largest = max(abs(x[i]), block_largest);
        }
        largest = Floats(Ints(block_largest) > Ints(largest) ? Ints(block_largest) : Ints(largest));  // keeps a NaN
    }
    return max_of(largest);
}

struct QuantizedRow {
    float scale;
    int32_t start;  // what to start a sum from, to cancel the panel's kLaneOffset
};

// `work` has room for `count` floats, and may be `from`.
template <int Block>
INLINE QuantizedRow quantize(const float * from, float * work, int8_t * to, int64_t count, int limit) {
    const float largest = rotate<Block>(from, work, count);
    const float inverse = largest > 1e-30f ? limit / largest : 0;
    Ints total{};
    for (int64_t i = 0; i < count; i += kLanes) {
        const Ints levels = nearest(load<Floats>(work + i) * inverse);
        store_bytes(to + i, levels);
        total = Ints(Words(total) + Words(levels));
    }
    return {largest / (limit * std::sqrt(float(Block))), int32_t(-kLaneOffset * sum_of(Words(total)))};
}

}  // namespace tuned
