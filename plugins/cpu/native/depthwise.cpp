// Depthwise convolution with the channels innermost. ggml shares it out by rows, of which a sequence has only one.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int kVectors = 4;  // of channels, at a time
constexpr int64_t kTaskPoints = 32;

void convolve(const ggml_tensor * node, int64_t point) {
    const ggml_tensor *kernel = node->src[0], *x = node->src[1];
    const int32_t *stride = node->op_params, *padding = node->op_params + 2;
    const int64_t channels = x->ne[2], width = kernel->ne[0];
    const int64_t left = point % node->ne[0] * stride[0] - padding[0],
                  top = point / node->ne[0] * stride[1] - padding[1];
    const int64_t first_column = std::max<int64_t>(0, -left), last_column = std::min(width, x->ne[0] - left);
    const int64_t first_row = std::max<int64_t>(0, -top), last_row = std::min(kernel->ne[1], x->ne[1] - top);
    for (int64_t channel = 0; channel < channels; channel += kVectors * kLanes) {
        Floats sums[kVectors]{};
        for (int64_t row = first_row; row < last_row; ++row) {
            for (int64_t column = first_column; column < last_column; ++column) {
                const float * from =
                    static_cast<const float *>(x->data) + ((top + row) * x->ne[0] + left + column) * channels + channel;
                const float * by =
                    static_cast<const float *>(kernel->data) + (row * width + column) * channels + channel;
                UNROLLED_FOR (int i = 0; i < kVectors; ++i)
                    sums[i] += load<Floats>(from + i * kLanes) * load<Floats>(by + i * kLanes);
            }
        }
        UNROLLED_FOR (int i = 0; i < kVectors; ++i)
            store(static_cast<float *>(node->data) + point * channels + channel + i * kLanes, sums[i]);
    }
}

}  // namespace

bool add_depthwise(Jobs & jobs, const ggml_tensor * node) {
    const ggml_tensor * x = node->src[1];
    const bool dilated = node->op_params[4] != 1 || node->op_params[5] != 1;
    if (dilated || node->src[0]->type != GGML_TYPE_F32 || !ggml_is_contiguous_channels(x) || x->ne[3] != 1 ||
        x->ne[2] % (kVectors * kLanes))
        return false;
    const int64_t points = node->ne[0] * node->ne[1];
    jobs.push_back({ceil_div(points, kTaskPoints), 0, 0, [=](int64_t task, Worker &, char *) {
        for (int64_t point = task * kTaskPoints; point < std::min(points, (task + 1) * kTaskPoints); ++point)
            convolve(node, point);
    }});
    return true;
}

}  // namespace tuned
