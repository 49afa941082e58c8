// The element-wise functions, alone or fused into a linear layer.
#pragma once

#include <ggml.h>

#include "vector_math.h"

namespace tuned {

// Calls body(function) for an op that is covered, and returns whether it is.
template <class Body>
INLINE bool with_activation(ggml_unary_op op, Body && body) {
    switch (op) {
        case GGML_UNARY_OP_GELU_ERF: return body([](Floats x) { return gelu(x); }), true;
        case GGML_UNARY_OP_RELU: return body([](Floats x) { return max(Floats{}, x); }), true;
        case GGML_UNARY_OP_SIGMOID: return body([](Floats x) { return sigmoid(x); }), true;
        case GGML_UNARY_OP_SILU: return body([](Floats x) { return x * sigmoid(x); }), true;
        case GGML_UNARY_OP_TANH: return body([](Floats x) { return 2 * sigmoid(2 * x) - 1; }), true;
        default: return false;
    }
}

}  // namespace tuned
