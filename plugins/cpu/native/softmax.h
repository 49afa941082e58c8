#pragma once

#include "vector_math.h"

namespace tuned {

inline float largest_of(const float * x, int64_t count) {
    Floats largest = splat(x[0]);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) largest = max(largest, load<Floats>(x + i));
    return std::max(max_of(largest), i < count ? *std::max_element(x + i, x + count) : x[0]);
}

// `to` may be `from`, and `scale` is positive.
inline void softmax(const float * from, float * to, int64_t count, float scale) {
    const float largest = largest_of(from, count);
    Floats total{};
    for (int64_t i = 0; i < count; i += kLanes) {
        const Floats below = (load_some(from + i, count - i) - largest) * (scale * kLog2e);
        store_some(to + i, below < -100.f ? Floats{} : exp2(below), count - i);  // exact zeros, and no denormals
        total += load_some(to + i, count - i);
    }
    const float inverse = 1 / sum_of(total);
    for (int64_t i = 0; i < count; ++i) to[i] *= inverse;
}

}  // namespace tuned
