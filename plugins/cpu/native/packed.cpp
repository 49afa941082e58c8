#include "packed.h"

#include <ggml-cpu.h>

#include <vector>

namespace tuned {
namespace {

void read_row(const char * row, ggml_type type, float * to, int64_t count) {
    if (type == GGML_TYPE_F32) {
        std::memcpy(to, row, count * sizeof(float));
    } else if (type == GGML_TYPE_F16) {
        ggml_cpu_fp16_to_fp32(reinterpret_cast<const ggml_fp16_t *>(row), to, count);
    } else {
        ggml_get_type_traits(type)->to_float(row, to, count);
    }
}

}  // namespace

void PackedWeight::fill(const void * rows, ggml_type type) {
    const int64_t width = padded_inputs();
    const size_t row_size = ggml_row_size(type, inputs);
    std::vector<float> values(width), work(width);
    std::vector<int8_t> levels(width);
    for (int64_t output = 0; output < outputs; ++output) {
        read_row(static_cast<const char *>(rows) + output * row_size, type, values.data(), inputs);
        char * to = panel(output / kPanelColumns);
        const int column = output % kPanelColumns;
        if (packing == Packing::Float) {
            put_column(to, column, values.data(), inputs);
        } else {
            scales()[output] = quantize<kLinearBlock>(values.data(), work.data(), levels.data(), width, kLaneLimit).scale;
            put_int8_column(to, column, levels.data(), width);
        }
    }
}

}  // namespace tuned
