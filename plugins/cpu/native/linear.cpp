// Linear layers on packed weights. A task is a block of rows against a range of panels.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int kBlockRows = 48;

// A block of input rows in a thread's scratch, normalised and in the form that the tile broadcasts.
struct Block {
    int64_t stride;
    QuantizedRow * about;
    float *with_centre, *work;
    char *rows, *widened;

    static int64_t stride_for(const PackedWeight & weight) { return round_up(weight.steps() * 4, 128) + kCacheLine; }
    static size_t size(const PackedWeight & weight) {
        return kBlockRows * (sizeof(QuantizedRow) + sizeof(float) + stride_for(weight)) +
               weight.padded_inputs() * sizeof(float) + (weight.is_narrow() ? weight.widened_size() : 0);
    }
    Block(const PackedWeight & weight, char * scratch)
        : stride(stride_for(weight)),
          about(reinterpret_cast<QuantizedRow *>(scratch)),
          with_centre(reinterpret_cast<float *>(about + kBlockRows)),
          work(with_centre + kBlockRows),
          rows(reinterpret_cast<char *>(work + weight.padded_inputs())),
          widened(rows + kBlockRows * stride) {}
};

// `count` is a multiple of four vectors.
float dot_product(const float * a, const float * b, int64_t count) {
    Floats sums[4]{};
    for (int64_t i = 0; i < count; i += 4 * kLanes) {
        UNROLLED_FOR (int j = 0; j < 4; ++j)
            sums[j] += load<Floats>(a + i + j * kLanes) * load<Floats>(b + i + j * kLanes);
    }
    return sum_of(sums[0] + sums[1] + (sums[2] + sums[3]));
}

void prepare(const Linear & op, const Block & block, int64_t first, int64_t count) {
    const int64_t inputs = op.weight->inputs, padded = op.weight->padded_inputs();
    for (int64_t r = 0; r < count; ++r) {
        const float * x = row_at(op.x, first + r);
        char * to = block.rows + r * block.stride;
        if (op.norm.gain) {
            op.norm.apply(x, block.work, inputs);
            x = block.work;
        }
        if (op.weight->packing == Packing::Float) {
            std::memcpy(to, x, inputs * sizeof(float));
            continue;
        }
        if (padded != inputs) {
            std::memmove(block.work, x, inputs * sizeof(float));
            std::fill(block.work + inputs, block.work + padded, 0.f);
            x = block.work;
        }
        block.with_centre[r] = dot_product(x, op.weight->centre(), padded);
        block.about[r] = quantize<kLinearBlock>(x, block.work, reinterpret_cast<int8_t *>(to), padded, 127);
    }
}

// Kept out of line, so that the accumulators have the registers to themselves.
template <class V, int Rows>
__attribute__((noinline)) void multiply(Floats (*out)[kTileVectors], const Block & block, int64_t row,
                                        const char * panel, const float * scales, int64_t steps, const char * ahead) {
    constexpr bool quantized = std::is_same_v<V, Ints>;
    V sums[Rows][kTileVectors];
    UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
            if constexpr (quantized) sums[r][c] = splat(block.about[row + r].start);
            else sums[r][c] = V{};
        }
    }
    multiply_tile<true>(sums, panel, block.rows + row * block.stride, block.stride, 4, steps, ahead);
    UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
            if constexpr (quantized) {
                const Floats scale = load<Floats>(scales + c * kLanes) * block.about[row + r].scale;
                out[r][c] = to_floats(sums[r][c]) * scale + block.with_centre[row + r];
            } else {
                out[r][c] = sums[r][c];
            }
        }
    }
}

template <bool Whole, class Activation>
INLINE void finish(const Linear & op, const Floats (*tile)[kTileVectors], int64_t row, int64_t rows, int64_t column,
                   Activation activate) {
    const int64_t outputs = op.weight->outputs;
    const float *const bias = op.bias, *const residual = op.residual;
    float * const out = op.out;
    for (int r = 0; r < rows; ++r) {
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
            const int64_t first = column + c * kLanes, at = (row + r) * outputs + first;
            const int64_t count = Whole ? kLanes : outputs - first;
            Floats y = tile[r][c];
            if (bias) y += load_some(bias + first, count);
            y = activate(y);
            if (residual) y += load_some(residual + at, count);
            store_some(out + at, y, count);
        }
    }
}

void run_panel(const Linear & op, const Block & block, int64_t first, int64_t count, int64_t index) {
    const PackedWeight & weight = *op.weight;
    const int64_t column = index * kPanelColumns, steps = weight.steps();
    if (weight.is_narrow()) weight.widen(index, block.widened);
    const char * panel = weight.is_narrow() ? block.widened : weight.panel(index);
    for (int64_t row = 0, turn = 0; row < count; row += kTileRows, ++turn) {
        const int64_t rows = std::min<int64_t>(kTileRows, count - row);
        for (int r = 0; r < rows; ++r) {
            for (int line = 0; line < kPanelColumns; line += kCacheLine / sizeof(float)) {
                const int64_t at = (first + row + r) * weight.outputs + column + line;
                __builtin_prefetch(op.out + at, 1);
                if (op.residual) __builtin_prefetch(op.residual + at);
            }
        }
        // Each tile fetches its share of the next panel.
        const char * ahead = weight.panel(index + 1) + turn % kTileVectors * (weight.widened_size() / kTileVectors);
        Floats tile[kTileRows][kTileVectors];
        with_constant<kTileRows>(rows, [&](auto height) {
            auto kernel = weight.packing == Packing::Float ? multiply<Floats, height> : multiply<Ints, height>;
            kernel(tile, block, row, panel, weight.scales() + column, steps, ahead);
        });
        auto write = [&](auto activate) {
            if (column + kPanelColumns <= weight.outputs) finish<true>(op, tile, first + row, rows, column, activate);
            else finish<false>(op, tile, first + row, rows, column, activate);
        };
        if (!with_activation(op.activation, write)) write([](Floats y) { return y; });
    }
}

}  // namespace

void add_linear(Jobs & jobs, const Linear & op, int threads) {
    const int64_t rows = ggml_nrows(op.x), blocks = ceil_div(rows, kBlockRows), panels = op.weight->panels();
    // Every thread that works on a block prepares it, so columns are split only when blocks are too few.
    const int64_t range = ceil_div(panels, std::min(panels, ceil_div(threads == 1 ? 1 : 4 * threads, blocks)));
    const int64_t ranges = ceil_div(panels, range);
    jobs.push_back({blocks * ranges, Block::size(*op.weight), 0, [=](int64_t task, Worker & worker, char *) {
        const int64_t index = task / ranges, first = index * kBlockRows,
                      count = std::min<int64_t>(kBlockRows, rows - first);
        const Block block(*op.weight, worker.scratch);
        if (std::exchange(worker.holds, index) != index) prepare(op, block, first, count);
        const int64_t start = task % ranges * range;
        for (int64_t panel = start; panel < std::min(start + range, panels); ++panel)
            run_panel(op, block, first, count, panel);
    }});
}

}  // namespace tuned
