#pragma once

#include "vector_math.h"

namespace tuned {

// Rows are a whole number of vectors.
struct LayerNorm {
    const float *gain = nullptr, *shift = nullptr;
    float epsilon = 0;

    void apply(const float * from, float * to, int64_t count) const {
        Floats total{}, squares{};
        for (int64_t i = 0; i < count; i += kLanes) total += load<Floats>(from + i);
        const float mean = sum_of(total) / count;
        for (int64_t i = 0; i < count; i += kLanes) {
            const Floats centred = load<Floats>(from + i) - mean;
            squares += centred * centred;
        }
        const float scale = 1 / std::sqrt(sum_of(squares) / count + epsilon);
        for (int64_t i = 0; i < count; i += kLanes) {
            store(to + i, (load<Floats>(from + i) - mean) * scale * load<Floats>(gain + i) + load<Floats>(shift + i));
        }
    }
};

}  // namespace tuned
