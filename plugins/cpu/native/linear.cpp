// Linear layers on packed weights. One job prepares the input, and in the next a task is a block of rows against a
// range of panels. So the output may lie where the input was.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int kBlockRows = 96;
constexpr int kRefinedPanels = 24;
constexpr int kTasksForEachThread = 16;
constexpr int64_t kLeastTask = 1 << 16;  // rows times bytes of weights

// The input in shared memory, normalised. Each row is what the tile broadcasts, any run starts, and then this.
struct RowNotes : QuantizedRow {
    float with_centre;
};

struct Input {
    char * rows;
    int64_t stride;

    // An odd number of cache lines, so that the rows of a tile fall in different sets.
    static int64_t stride_for(const PackedWeight & weight) {
        return round_up((weight.steps() + kSumsInShorts * weight.steps() / kRunSteps) * 4, 128) + kCacheLine;
    }
    char * row(int64_t index) const { return rows + index * stride; }
    RowNotes & notes(int64_t index) const { return *reinterpret_cast<RowNotes *>(row(index + 1) - kCacheLine); }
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

void prepare(const Linear & op, const Input & input, int64_t row, float * work) {
    const int64_t inputs = op.weight->inputs, padded = op.weight->padded_inputs();
    const float * x = row_at(op.x, row);
    if (op.norm.gain) {
        op.norm.apply(x, work, inputs);
        x = work;
    }
    if (op.weight->packing == Packing::Float) {
        std::memcpy(input.row(row), x, inputs * sizeof(float));
        return;
    }
    if (padded != inputs) {
        std::memmove(work, x, inputs * sizeof(float));
        std::fill(work + inputs, work + padded, 0.f);
        x = work;
    }
    const float with_centre = dot_product(x, op.weight->centre(), padded);
    int8_t * const levels = reinterpret_cast<int8_t *>(input.row(row));
    input.notes(row) = {quantize<kLinearBlock>(x, work, levels, padded, 127), with_centre};
    if (kSumsInShorts) append_run_starts(levels, padded);
}

// Kept out of line, so that the accumulators have the registers to themselves.
template <class V, int Rows, class Panel = WholePanel>
__attribute__((noinline)) void multiply(Floats (*out)[kTileVectors], const Input & input, int64_t row,
                                        const char * panel, const float * scales, int64_t steps, const char * ahead) {
    constexpr bool quantized = std::is_same_v<V, Ints>;
    // One or two rows are bound by memory, and rough levels may be heavier than the true ones.
    constexpr bool in_shorts = kSumsInShorts && quantized && Rows > 2 && std::is_same_v<Panel, WholePanel>;
    V sums[Rows][kTileVectors];
    UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
            if constexpr (quantized && !in_shorts) sums[r][c] = splat(input.notes(row + r).start);
            else sums[r][c] = V{};
        }
    }
    if constexpr (in_shorts) multiply_short_tile(sums, panel, input.row(row), input.stride, steps, ahead);
    else multiply_tile<true, Panel>(sums, panel, input.row(row), input.stride, 4, steps, ahead);
    UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        const RowNotes notes = quantized ? input.notes(row + r) : RowNotes{};
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
            if constexpr (quantized) {
                const Floats scale = load<Floats>(scales + c * kLanes) * notes.scale;
                out[r][c] = to_floats(sums[r][c]) * scale + notes.with_centre;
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

void run_panel(const Linear & op, const Input & input, int64_t first, int64_t count, int64_t index, char * widened,
               bool rough) {
    const PackedWeight & weight = *op.weight;
    const int64_t column = index * kPanelColumns, steps = weight.steps();
    const bool widens = weight.is_narrow() && !rough;
    if (widens) weight.widen(index, widened);
    const char * panel = widens ? widened : weight.panel(index);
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
            auto kernel = rough                              ? multiply<Ints, height, HighBitsPanel>
                          : weight.packing == Packing::Float ? multiply<Floats, height>
                                                             : multiply<Ints, height>;
            kernel(tile, input, first + row, panel, weight.scales() + column, steps, ahead);
        });
        auto write = [&](auto activate) {
            if (column + kPanelColumns <= weight.outputs) finish<true>(op, tile, first + row, rows, column, activate);
            else finish<false>(op, tile, first + row, rows, column, activate);
        };
        if (!with_activation(op.activation, write)) write([](Floats y) { return y; });
    }
}

// A row of rough logits becomes probabilities. The panels that hold the likeliest tokens are first computed in full.
void refine(const Linear & op, const Input & input, int64_t row, char * widened) {
    const int64_t outputs = op.weight->outputs;
    float * const logits = op.out + row * outputs;
    std::vector<std::pair<float, int64_t>> ranked(op.weight->panels());
    for (int64_t column = 0, panel = 0; column < outputs; column += kPanelColumns, ++panel) {
        const float largest = largest_of(logits + column, std::min<int64_t>(kPanelColumns, outputs - column));
        ranked[panel] = {std::isnan(largest) ? INFINITY : -largest, panel};
    }
    std::partial_sort(ranked.begin(), ranked.begin() + kRefinedPanels, ranked.end());
    for (int rank = 0; rank < kRefinedPanels; ++rank) run_panel(op, input, row, 1, ranked[rank].second, widened, false);
    softmax(logits, logits, outputs, 1);
}

}  // namespace

void add_linear(Jobs & jobs, const Linear & op, int threads) {
    const PackedWeight & weight = *op.weight;
    const int64_t rows = ggml_nrows(op.x), stride = Input::stride_for(weight),
                  step = ceil_div(kValuesInTask, weight.padded_inputs());
    const size_t shared = rows * stride;
    jobs.push_back({ceil_div(rows, step), weight.padded_inputs() * sizeof(float), shared,
                    [=](int64_t task, Worker & worker, char * input) {
        for (int64_t row = task * step; row < std::min(rows, (task + 1) * step); ++row)
            prepare(op, {input, stride}, row, reinterpret_cast<float *>(worker.scratch));
    }});

    const int64_t height = round_up(ceil_div(rows, ceil_div(rows, kBlockRows)), kTileRows),
                  blocks = ceil_div(rows, height);
    const int64_t panels = weight.panels(),
                  least = ceil_div(kLeastTask, std::min(rows, height) * weight.widened_size());
    const int64_t range = std::max(least, ceil_div(panels, ceil_div(kTasksForEachThread * threads, blocks))),
                  ranges = ceil_div(panels, range);
    jobs.push_back({blocks * ranges, weight.is_narrow() ? weight.widened_size() : 0, shared,
                    [=](int64_t task, Worker & worker, char * input) {
        const int64_t first = task / ranges * height, start = task % ranges * range;
        for (int64_t panel = start; panel < std::min(start + range, panels); ++panel)
            run_panel(op, {input, stride}, first, std::min(height, rows - first), panel, worker.scratch, op.softmax);
    }});
    if (!op.softmax) return;
    jobs.push_back({rows, weight.widened_size(), shared, [=](int64_t row, Worker & worker, char * input) {
        refine(op, {input, stride}, row, worker.scratch);
    }});
}

}  // namespace tuned
