// The tuned kernels. Those that return a bool leave an op that they do not cover to ggml.
#pragma once

#include "activation.h"
#include "job.h"
#include "layer_norm.h"
#include "packed.h"
#include "softmax.h"

namespace tuned {

// out = activation(weight * norm(x) + bias) + residual, where all but the product is optional.
// With `softmax`, the weight is split, and the softmax is all that follows the bias.
struct Linear {
    const ggml_tensor * x = nullptr;
    LayerNorm norm;
    const PackedWeight * weight = nullptr;
    const float * bias = nullptr;
    ggml_unary_op activation = GGML_UNARY_OP_COUNT;
    const float * residual = nullptr;
    bool softmax = false;
    float * out = nullptr;
};

void add_linear(Jobs & jobs, const Linear & linear, int threads);
void add_layer_norm(Jobs & jobs, const LayerNorm & norm, const ggml_tensor * x, const ggml_tensor * out);
void add_packed_rows(Jobs & jobs, const PackedWeight & table, const ggml_tensor * node);

// With `band`, a skewed view of the result, only what that shows is computed.
bool add_float_product(Jobs & jobs, const ggml_tensor * node, const ggml_tensor * band);
bool add_depthwise(Jobs & jobs, const ggml_tensor * node);

bool add_tiled_attention(Jobs & jobs, const ggml_tensor * node);
bool add_streamed_attention(Jobs & jobs, const ggml_tensor * node);

bool add_row_op(Jobs & jobs, const ggml_tensor * node);

}  // namespace tuned
