// Ops that treat each row alone, and that ggml does one value at a time.
#include <ggml-cpu.h>

#include "kernels.h"

namespace tuned {
namespace {

template <class Body>
bool for_each_row(Jobs & jobs, const ggml_tensor * like, Body body) {
    const int64_t rows = ggml_nrows(like), step = ceil_div(kValuesInTask, like->ne[0]);
    jobs.push_back({ceil_div(rows, step), 0, 0, [=](int64_t task, Worker &, char *) {
        for (int64_t row = task * step; row < std::min(rows, (task + 1) * step); ++row) body(row);
    }});
    return true;
}

template <class Function>
bool add_map(Jobs & jobs, const ggml_tensor * node, Function function) {
    return has_float_rows(node) && for_each_row(jobs, node, [=](int64_t row) {
        const float * from = row_at(node->src[0], row);
        float * to = row_at(node, row);
        const int64_t count = node->ne[0];
        for (int64_t i = 0; i < count; i += kLanes)
            store_some(to + i, function(load_some(from + i, count - i)), count - i);
    });
}

bool add_unary(Jobs & jobs, const ggml_tensor * node) {
    return has_float_rows(node) &&
           with_activation(ggml_get_unary_op(node), [&](auto function) { add_map(jobs, node, function); });
}

Floats square_root(Floats x) {
    for (int lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
    return x;
}

// The positions of the `count` largest values, largest first.
void find_top(const float * x, int64_t length, int32_t * best, int64_t count) {
    int64_t found = 0;
    auto offer = [&](int64_t i) {
        if (found == count && !(x[i] > x[best[count - 1]])) return;
        int64_t at = found < count ? found++ : count - 1;
        for (; at > 0 && x[i] > x[best[at - 1]]; --at) best[at] = best[at - 1];
        best[at] = i;
    };
    constexpr int kSpan = 8 * kLanes;
    for (int64_t start = 0; start < length; start += kSpan) {
        if (found == count && start + kSpan <= length) {
            Floats largest = load<Floats>(x + start);
            UNROLLED_FOR (int i = kLanes; i < kSpan; i += kLanes) largest = max(largest, load<Floats>(x + start + i));
            if (!(max_of(largest) > x[best[count - 1]])) continue;
        }
        for (int64_t i = start; i < std::min(start + kSpan, length); ++i) offer(i);
    }
}

bool add_top(Jobs & jobs, const ggml_tensor * node, int64_t count) {
    const ggml_tensor * x = node->src[0];
    return count <= 32 && for_each_row(jobs, x, [=](int64_t row) {
        find_top(row_at(x, row), x->ne[0], static_cast<int32_t *>(node->data) + row * count, count);
    });
}

// Covers zero rows added before and after a matrix.
bool add_pad(Jobs & jobs, const ggml_tensor * node) {
    const ggml_tensor * x = node->src[0];
    const int64_t before = node->op_params[2];
    const bool circular = node->op_params[8];
    return !circular && ggml_is_matrix(node) && node->ne[0] == x->ne[0] && for_each_row(jobs, node, [=](int64_t row) {
        const bool inside = row >= before && row - before < x->ne[1];
        inside ? std::memcpy(row_at(node, row), row_at(x, row - before), node->nb[1])
               : std::memset(row_at(node, row), 0, node->nb[1]);
    });
}

bool add_softmax(Jobs & jobs, const ggml_tensor * node) {
    const float scale = load<float>(node->op_params);
    return !node->src[1] && !node->src[2] && scale > 0 && for_each_row(jobs, node, [=](int64_t row) {
        softmax(row_at(node->src[0], row), row_at(node, row), node->ne[0], scale);
    });
}

// ggml converts a view one value at a time.
bool add_halving(Jobs & jobs, const ggml_tensor * node) {
    const ggml_tensor * x = node->src[0];
    return node->type == GGML_TYPE_F16 && ggml_is_contiguous(node) && ggml_are_same_shape(x, node) &&
           for_each_row(jobs, node, [=](int64_t row) {
        ggml_cpu_fp32_to_fp16(row_at(x, row), row_at<ggml_fp16_t>(node, row), x->ne[0]);
    });
}

}  // namespace

void add_layer_norm(Jobs & jobs, const LayerNorm & norm, const ggml_tensor * x, const ggml_tensor * out) {
    for_each_row(jobs, x, [=](int64_t row) { norm.apply(row_at(x, row), row_at(out, row), x->ne[0]); });
}

void add_packed_rows(Jobs & jobs, const PackedWeight & table, const ggml_tensor * node) {
    const auto * numbers = static_cast<const int32_t *>(node->src[1]->data);
    for_each_row(jobs, node, [=](int64_t row) { table.unpack(numbers[row], row_at(node, row)); });
}

bool add_row_op(Jobs & jobs, const ggml_tensor * node) {
    if (!node->src[0] || !has_float_rows(node->src[0])) return false;
    switch (node->op) {
        case GGML_OP_ARGMAX: return add_top(jobs, node, 1);
        case GGML_OP_TOP_K: return add_top(jobs, node, node->ne[0]);
        case GGML_OP_UNARY: return add_unary(jobs, node);
        case GGML_OP_SQRT: return add_map(jobs, node, [](Floats x) { return square_root(x); });
        case GGML_OP_CPY: return add_halving(jobs, node);
        case GGML_OP_SOFT_MAX: return add_softmax(jobs, node);
        case GGML_OP_PAD: return add_pad(jobs, node);
        default: return false;
    }
}

}  // namespace tuned
