// Float products with a matrix that is not packed, such as keys. Each task turns its columns into a panel first.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int64_t kLeastRows = 8;  // for fewer, making the panel costs more than it saves
constexpr int64_t kTaskRows = 384;

void make_panel(const ggml_tensor * weight, int64_t first, int64_t i2, int64_t i3, char * panel) {
    const int64_t width = weight->ne[0];
    for (int c = 0; c < kTileVectors; ++c) {
        for (int64_t start = 0; start < width; start += kLanes) {
            Floats square[kLanes];
            for (int lane = 0; lane < kLanes; ++lane) {
                const char * row = row_at<char>(weight, std::min(first + c * kLanes + lane, weight->ne[1] - 1), i2, i3);
                square[lane] = weight->type == GGML_TYPE_F32
                                   ? load_some(reinterpret_cast<const float *>(row) + start, width - start)
                                   : load_some_halves(reinterpret_cast<const uint16_t *>(row) + start, width - start);
            }
            transpose(square);
            UNROLLED_FOR (int i = 0; i < kLanes; ++i)
                store(panel + (start + i) * kPanelStep + c * sizeof(Floats), square[i]);
        }
    }
}

template <int Rows>
__attribute__((noinline)) void multiply(const char * panel, const ggml_tensor * x, const char * rows, float * out,
                                        int64_t stride, int64_t columns) {
    Floats sums[Rows][kTileVectors]{};
    multiply_tile(sums, panel, rows, x->nb[1], sizeof(float), x->ne[0]);
    UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c)
            store_some(out + r * stride + c * kLanes, sums[r][c], columns - c * kLanes);
    }
}

}  // namespace

bool add_float_product(Jobs & jobs, const ggml_tensor * node, const ggml_tensor * band) {
    const ggml_tensor *weight = node->src[0], *x = node->src[1];
    const bool readable = has_float_rows(weight) || (weight->type == GGML_TYPE_F16 && weight->nb[0] == 2);
    if (!readable || !has_float_rows(x) || x->ne[1] < kLeastRows) return false;
    const int64_t blocks = ceil_div(x->ne[1], kTaskRows), panels = ceil_div(weight->ne[1], kPanelColumns);
    const size_t scratch = round_up(x->ne[0], kLanes) * kPanelStep;
    jobs.push_back({blocks * panels * x->ne[2] * x->ne[3], scratch, 0, [=](int64_t task, Worker & worker, char *) {
        const int64_t first = task % blocks * kTaskRows, last = std::min(first + kTaskRows, x->ne[1]);
        const int64_t column = task / blocks % panels * kPanelColumns, matrix = task / blocks / panels;
        const int64_t i2 = matrix % x->ne[2], i3 = matrix / x->ne[2];
        if (std::exchange(worker.holds, task / blocks) != task / blocks)
            make_panel(weight, column, i2 * weight->ne[2] / x->ne[2], i3 * weight->ne[3] / x->ne[3], worker.scratch);
        for (int64_t row = first; row < last; row += kTileRows) {
            if (band) {
                const int64_t start = int64_t(band->view_offs / sizeof(float)) - row;
                if (column >= start + band->ne[0] || column + kPanelColumns <= start - kTileRows) continue;
            }
            with_constant<kTileRows>(last - row, [&](auto rows) {
                multiply<rows>(worker.scratch, x, row_at<char>(x, row, i2, i3), row_at(node, row, i2, i3) + column,
                               node->ne[0], node->ne[0] - column);
            });
        }
    }});
    return true;
}

}  // namespace tuned
