#include "fusion.h"

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include "buffers.h"
#include "kernels.h"

namespace tuned {
namespace {

bool overlap(const ggml_tensor * a, const ggml_tensor * b) {
    const auto *a_start = static_cast<const char *>(a->data), *b_start = static_cast<const char *>(b->data);
    return a_start < b_start + ggml_nbytes(b) && b_start < a_start + ggml_nbytes(a);
}

bool is_dense(const ggml_tensor * t) { return t->type == GGML_TYPE_F32 && ggml_is_contiguous(t); }
const float * values(const ggml_tensor * t) { return static_cast<const float *>(t->data); }

// A run of nodes in which each result is needed by the next node alone, and so need not be stored.
class Chain {
  public:
    Chain(const ggml_cgraph * graph, int index) : graph_(graph), index_(index) {}

    const ggml_tensor * last() const { return graph_->nodes[index_]; }
    int end() const { return index_ + 1; }

    // Takes the next node if it is `op` and `accept(node, its other operand)` holds. Returns that operand,
    // or the node if it has no other.
    template <class Accept>
    const ggml_tensor * extend(ggml_op op, Accept accept) {
        if (ggml_node_get_use_count(graph_, index_) != 1 || last()->flags & GGML_TENSOR_FLAG_OUTPUT) return nullptr;
        int next = index_ + 1;
        while (next < graph_->n_nodes && ggml_op_is_empty(graph_->nodes[next]->op)) ++next;
        if (next == graph_->n_nodes) return nullptr;
        const ggml_tensor * node = graph_->nodes[next];
        if (node->op != op || node->view_src || !is_dense(node) || (node->src[0] != last() && node->src[1] != last()))
            return nullptr;
        const ggml_tensor * other = node->src[node->src[0] == last()];
        if (!accept(node, other)) return nullptr;
        index_ = next;
        return other ? other : node;
    }

    // The same for a weight with one value for each column.
    const float * extend_by_row(ggml_op op) {
        const ggml_tensor * row = extend(op, [&](auto, auto other) {
            const bool is_row = is_dense(other) && ggml_is_vector(other) && other->ne[0] == last()->ne[0];
            return is_row && other->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
        });
        return row ? values(row) : nullptr;
    }

  private:
    const ggml_cgraph * graph_;
    int index_;
};

// The chain ends at a product with a packed weight. The allocator did not know of the fusion, and may have put the
// result across the residual: that addition then stays out of the chain.
int add_fused_linear(Jobs & jobs, Chain chain, const ggml_tensor * x, const LayerNorm & norm, int threads) {
    Linear linear{x, norm, packed_weight(chain.last()->src[0])};
    linear.bias = chain.extend_by_row(GGML_OP_ADD);
    const ggml_tensor * activation = chain.extend(
        GGML_OP_UNARY, [&](auto node, auto) { return with_activation(ggml_get_unary_op(node), [](auto) {}); });
    if (activation) linear.activation = ggml_get_unary_op(activation);
    const ggml_tensor * residual = chain.extend(GGML_OP_ADD, [&](auto node, auto other) {
        const bool alike = is_dense(other) && ggml_are_same_shape(other, chain.last());
        return alike && (other->data == node->data || !overlap(node, other));
    });
    linear.residual = residual ? values(residual) : nullptr;
    linear.softmax = linear.weight->is_split() && !activation && !residual &&
                     chain.extend(GGML_OP_SOFT_MAX, [](auto node, auto mask) {
        return !mask && !node->src[2] && load<float>(node->op_params) == 1;
    });
    linear.out = static_cast<float *>(chain.last()->data);
    add_linear(jobs, linear, threads);
    return chain.end();
}

int add_fused_norm(Jobs & jobs, Chain chain, int threads) {
    const int index = chain.end() - 1;
    const ggml_tensor * x = chain.last()->src[0];
    LayerNorm norm;
    norm.epsilon = load<float>(chain.last()->op_params);
    if (!has_float_rows(x) || x->ne[0] % kLanes) return index;
    if (!(norm.gain = chain.extend_by_row(GGML_OP_MUL)) || !(norm.shift = chain.extend_by_row(GGML_OP_ADD)))
        return index;
    if (chain.extend(GGML_OP_MUL_MAT, [](auto, auto other) { return packed_weight(other); })) {
        return add_fused_linear(jobs, chain, x, norm, threads);
    }
    if (overlap(chain.last(), x) && (chain.last()->data != x->data || !is_dense(x))) return index;
    add_layer_norm(jobs, norm, x, chain.last());
    return chain.end();
}

// The view through which alone a node is read, if each of its rows starts one column earlier than the row before.
const ggml_tensor * skewed_view(const ggml_cgraph * graph, int index) {
    const ggml_tensor *node = graph->nodes[index], *view = index + 1 < graph->n_nodes ? graph->nodes[index + 1] : node;
    const bool only_use = view->op == GGML_OP_VIEW && view->src[0] == node &&
                          ggml_node_get_use_count(graph, index) == 1 && !(node->flags & GGML_TENSOR_FLAG_OUTPUT);
    const bool skewed = view->nb[1] + sizeof(float) == node->nb[1] && view->nb[2] == node->nb[2] &&
                        (view->ne[3] == 1 || view->nb[3] == node->nb[3]);
    const int64_t start = view->view_offs / sizeof(float);
    return only_use && skewed && start >= view->ne[1] - 1 && start + view->ne[0] <= node->ne[0] ? view : nullptr;
}

// Both kernels cover attention with nothing but a scale and a mask.
bool is_plain_attention(const ggml_tensor * node) {
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const bool extras = node->op_params[1] || node->op_params[2] || node->src[4] || node->src[5];
    return !extras && has_float_rows(q) && k->type == v->type && ggml_are_same_shape(k, v) && k->ne[2] == q->ne[2] &&
           k->nb[0] == ggml_type_size(k->type) && v->nb[0] == k->nb[0];
}

}  // namespace

int add_tuned_jobs(Jobs & jobs, const ggml_cgraph * graph, int index, int threads) {
    const ggml_tensor * node = graph->nodes[index];
    switch (node->op) {
        case GGML_OP_NORM: return add_fused_norm(jobs, {graph, index}, threads);
        case GGML_OP_MUL_MAT:
            return packed_weight(node->src[0]) ? add_fused_linear(jobs, {graph, index}, node->src[1], {}, threads)
                                               : index + add_float_product(jobs, node, skewed_view(graph, index));
        case GGML_OP_GET_ROWS:
            if (!packed_weight(node->src[0])) return index;
            add_packed_rows(jobs, *packed_weight(node->src[0]), node);
            return index + 1;
        case GGML_OP_CONV_2D_DW: return index + add_depthwise(jobs, node);
        case GGML_OP_FLASH_ATTN_EXT:
            return index + (is_plain_attention(node) &&
                            (add_tiled_attention(jobs, node) || add_streamed_attention(jobs, node)));
        default: return index + add_row_op(jobs, node);
    }
}

}  // namespace tuned
