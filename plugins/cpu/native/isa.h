// Everything that differs by instruction set. The kernels are written once, over these types and functions.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

extern "C" float ggml_table_f32_f16[1 << 16];

#define INLINE inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 32") for

namespace tuned {

// A tile of kTileRows x kTileVectors accumulators fills most of the registers.
// kLaneLimit bounds the magnitude of a panel's bytes. They are stored plus kLaneOffset where `dot` takes them unsigned.
#if defined(__AVX512VNNI__)
constexpr int kLanes = 16, kTileRows = 6, kTileVectors = 4, kLaneLimit = 127;
#elif defined(__AVXVNNI__)
constexpr int kLanes = 8, kTileRows = 6, kTileVectors = 2, kLaneLimit = 127;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kTileRows = 4, kTileVectors = 2, kLaneLimit = 63;  // pairs of products must fit 16 bits
#elif defined(__aarch64__)
constexpr int kLanes = 4, kTileRows = 5, kTileVectors = 4, kLaneLimit = 127;
#else
constexpr int kLanes = 4, kTileRows = 4, kTileVectors = 2, kLaneLimit = 63;
#endif
#if defined(__aarch64__)
constexpr int kLaneOffset = 0;
#else
constexpr int kLaneOffset = kLaneLimit + 1;
#endif

typedef float Floats __attribute__((vector_size(kLanes * 4)));
typedef int32_t Ints __attribute__((vector_size(kLanes * 4)));
typedef uint32_t Words __attribute__((vector_size(kLanes * 4)));
typedef uint8_t Octets __attribute__((vector_size(kLanes * 4)));
typedef int8_t SignedOctets __attribute__((vector_size(kLanes * 4)));
typedef int16_t Shorts __attribute__((vector_size(kLanes * 4)));
typedef uint16_t WrappingShorts __attribute__((vector_size(kLanes * 4)));

template <class T>
INLINE T load(const void * from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
INLINE void store(void * to, T value) {
    std::memcpy(to, &value, sizeof value);
}

INLINE Floats splat(float value) { return value - Floats{}; }
INLINE Ints splat(int32_t value) { return value + Ints{}; }
INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
INLINE float widen_half(uint16_t bits) { return ggml_table_f32_f16[bits]; }

// The two halves of `dot`, where it is not one instruction. Each 16 bits take two products of bytes.
#if defined(__AVX2__) && !defined(__AVX512VNNI__)
INLINE Shorts pair_products(Ints u, Ints s) { return Shorts(_mm256_maddubs_epi16(__m256i(u), __m256i(s))); }
INLINE Ints add_halves(Shorts x) { return Ints(_mm256_madd_epi16(__m256i(x), _mm256_set1_epi16(1))); }
#else
INLINE Shorts pair_products(Ints u, Ints s) {
    return (Shorts(u) & 255) * (Shorts(Words(s) << 8) >> 8) + (Shorts(u) >> 8) * (Shorts(s) >> 8);
}
INLINE Ints add_halves(Shorts x) { return (Ints(x) >> 16) + (Ints(Words(x) << 16) >> 16); }
#endif

// Hides from the compiler where a value came from, so that it does not regroup the work around it.
template <class V>
INLINE V opaque(V x) {
#if defined(__x86_64__)
    __asm__ volatile("" : "+x"(x));
#endif
    return x;
}

// dot:           each lane of `sum` gains the products of its four bytes of a panel with its four signed bytes
// nearest, floor: rounding, for values well inside the range of int32
// load_bytes:    kLanes signed bytes as floats
// load_halves:   kLanes f16 values as floats
// store_bytes:   kLanes values from -128 to 127 as bytes
// max:           returns `b` if either is NaN
#if defined(__AVX512VNNI__)

INLINE Ints dot(Ints sum, Ints u, Ints s) { return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(u), __m512i(s))); }
INLINE Ints nearest(Floats x) { return Ints(_mm512_maskz_cvtps_epi32(-1, x)); }
INLINE Floats floor(Floats x) { return _mm512_maskz_roundscale_ps(-1, x, _MM_FROUND_FLOOR); }
INLINE Floats max(Floats a, Floats b) { return _mm512_maskz_max_ps(-1, a, b); }
INLINE Floats load_bytes(const void * p) { return to_floats(Ints(_mm512_maskz_cvtepi8_epi32(-1, load<__m128i>(p)))); }
INLINE Floats load_halves(const void * p) { return _mm512_maskz_cvtph_ps(-1, load<__m256i>(p)); }
INLINE void store_bytes(void * p, Ints x) { store(p, _mm512_maskz_cvtepi32_epi8(-1, __m512i(x))); }

#elif defined(__AVX2__)

INLINE Ints dot(Ints sum, Ints u, Ints s) {
#if defined(__AVXVNNI__)
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(u), __m256i(s)));
#else
    return sum + add_halves(pair_products(u, s));
#endif
}
INLINE Ints nearest(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }
INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats load_bytes(const void * p) { return to_floats(Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(p)))); }
INLINE Floats load_halves(const void * p) { return _mm256_cvtph_ps(load<__m128i>(p)); }
INLINE void store_bytes(void * p, Ints x) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
    _mm_storeu_si64(p, _mm_packs_epi16(shorts, shorts));
}

#elif defined(__aarch64__)

INLINE Ints dot(Ints sum, Ints u, Ints s) {
    const int8x16_t a = int8x16_t(u), b = int8x16_t(s);
#if defined(__ARM_FEATURE_DOTPROD)
    return Ints(vdotq_s32(int32x4_t(sum), a, b));
#else
    // Two products fit 16 bits, since a panel never holds -128.
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return Ints(vpadalq_s16(int32x4_t(sum), pairs));
#endif
}
INLINE Ints nearest(Floats x) { return Ints(vcvtnq_s32_f32(x)); }
INLINE Floats floor(Floats x) { return vrndmq_f32(x); }
INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
INLINE Floats load_bytes(const void * p) {
    const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(p)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
}
INLINE Floats load_halves(const void * p) { return vcvt_f32_f16(load<float16x4_t>(p)); }
INLINE void store_bytes(void * p, Ints x) {
    const int16x4_t shorts = vmovn_s32(int32x4_t(x));
    store(p, vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0));
}

#else

typedef int8_t Bytes __attribute__((vector_size(kLanes)));

INLINE Ints dot(Ints sum, Ints u, Ints s) { return sum + add_halves(pair_products(u, s)); }
INLINE Ints nearest(Floats x) { return Ints(x + 0x1.8p23f) - Ints(splat(0x1.8p23f)); }
INLINE Floats floor(Floats x) {
    const Floats rounded = to_floats(nearest(x));
    return rounded + to_floats(rounded > x);
}
INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
INLINE Floats load_bytes(const void * p) { return to_floats(__builtin_convertvector(load<Bytes>(p), Ints)); }
INLINE Floats load_halves(const void * p) {
    Floats x;
    for (int lane = 0; lane < kLanes; ++lane) x[lane] = widen_half(static_cast<const uint16_t *>(p)[lane]);
    return x;
}
INLINE void store_bytes(void * p, Ints x) { store(p, __builtin_convertvector(x, Bytes)); }

#endif

// Tells the processor that this thread only waits.
INLINE void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// x * 2^whole, for x near 1 and a whole number from -125 to 0.
INLINE Floats shift_exponent(Floats x, Floats whole) {
#if defined(__AVX512VNNI__)
    return _mm512_maskz_scalef_ps(-1, x, whole);
#else
    return Floats(Words(x) + (Words(nearest(whole)) << 23));
#endif
}

}  // namespace tuned
