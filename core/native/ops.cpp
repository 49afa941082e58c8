// Graph nodes. Kernels assert on other threads, where nothing can be caught, so what they assume is checked here.
#include <algorithm>
#include <initializer_list>

#include "handles.h"

namespace transcribe {
namespace {

using Graph = const std::shared_ptr<Context> &;
using Optional = const std::optional<Node> &;

ggml_tensor * use(Graph graph, const Node & node) {
    alive(graph->raw);
    if (node.context != graph) {
        require(node.context->buffer, "a tensor from outside the graph must be allocated");
        graph->sources.insert(node.context);
    }
    graph->references += 2;
    return node.get();
}

bool is_one_of(const ggml_tensor * tensor, std::initializer_list<ggml_type> types) {
    return std::find(types.begin(), types.end(), tensor->type) != types.end();
}

bool has_dense_rows(const ggml_tensor * tensor) { return tensor->nb[0] == ggml_type_size(tensor->type); }

bool holds_reals(const ggml_tensor * tensor) {
    return has_dense_rows(tensor) && (tensor->type == GGML_TYPE_F32 || ggml_get_type_traits(tensor->type)->to_float);
}

ggml_tensor * floats(Graph graph, const Node & node) {
    ggml_tensor * tensor = use(graph, node);
    require(tensor->type == GGML_TYPE_F32, std::string("expected f32 values, got ") + ggml_type_name(tensor->type));
    require(has_dense_rows(tensor), "the last axis must be contiguous");
    return tensor;
}

ggml_tensor * dense_floats(Graph graph, const Node & node) {
    require(ggml_is_contiguous(node.get()), "the tensor must be contiguous");
    return floats(graph, node);
}

// Row numbers come from an input, which is then checked on every write, or from a search that cannot overshoot.
ggml_tensor * row_numbers(Graph graph, const Node & node, int64_t rows) {
    ggml_tensor * tensor = use(graph, node);
    require(tensor->type == GGML_TYPE_I32 && has_dense_rows(tensor), "row numbers must be i32");
    const ggml_tensor * origin = tensor->view_src ? tensor->view_src : tensor;
    if (origin->op == GGML_OP_ARGMAX || origin->op == GGML_OP_TOP_K) {
        require(origin->src[0]->ne[0] <= rows, "a row number could be outside its table");
    } else {
        require(origin->flags & GGML_TENSOR_FLAG_INPUT, "row numbers must come from an input or from a search");
        int64_t & limit = graph->limits.try_emplace(origin, rows).first->second;
        limit = std::min(limit, rows);
    }
    return tensor;
}

ggml_tensor * mask_for(Graph graph, Optional node, int64_t keys, const ggml_tensor * queries) {
    if (!node) return nullptr;
    ggml_tensor * mask = use(graph, *node);
    require(mask->type == GGML_TYPE_F16 && ggml_is_contiguous(mask), "a mask must be contiguous f16");
    require(mask->ne[0] == keys && mask->ne[1] == queries->ne[1] &&
                (mask->ne[2] == 1 || mask->ne[2] == queries->ne[2]) && mask->ne[3] == queries->ne[3],
            "a mask must have the shape (batch, 1 or heads, queries, keys)");
    return mask;
}

ggml_tensor * linear(Graph graph, const Node & weight_node, const Node & x_node) {
    ggml_tensor *weight = use(graph, weight_node), *x = floats(graph, x_node);
    require(holds_reals(weight), "a weight must hold real numbers in contiguous rows");
    require(weight->ne[0] == x->ne[0], "the operands' last axes differ");
    require(x->ne[2] % weight->ne[2] == 0 && x->ne[3] % weight->ne[3] == 0, "the weight does not broadcast");
    for (const ggml_tensor * t : {weight, x}) {
        const bool ordered = t->nb[0] <= t->nb[1] && t->nb[1] <= t->nb[2] && t->nb[2] <= t->nb[3];
        require(ordered || (t == x && weight->ne[2] * weight->ne[3] > 1), "a permuted operand must be made contiguous");
    }
    return ggml_mul_mat(graph->raw, weight, x);
}

ggml_tensor * attention(Graph graph, const Node & q_node, const Node & k_node, const Node & v_node, Optional mask,
                        float scale, bool exact) {
    ggml_tensor *q = floats(graph, q_node), *k = use(graph, k_node), *v = use(graph, v_node);
    require(k->type == v->type && is_one_of(k, {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0}),
            "keys and values must both be f32, f16 or q8_0");
    require(has_dense_rows(k) && has_dense_rows(v) && ggml_are_same_shape(k, v), "keys and values must have one shape");
    require(q->ne[0] == k->ne[0] && q->ne[2] == k->ne[2] && q->ne[3] == k->ne[3], "queries and keys do not match");
    ggml_tensor * out = ggml_flash_attn_ext(graph->raw, q, k, v, mask_for(graph, mask, k->ne[1], q), scale, 0, 0);
    if (exact) ggml_prec_set_acc(out, GGML_PREC_F32);
    return out;
}

// Both operands and the result are (height, width, channels), which ggml takes as a permuted layout.
ggml_tensor * depthwise(Graph graph, const Node & kernel_node, const Node & x_node, int stride, int pad_height,
                        int pad_width) {
    ggml_tensor *kernel = use(graph, kernel_node), *x = dense_floats(graph, x_node);
    require(is_one_of(kernel, {GGML_TYPE_F32, GGML_TYPE_F16}) && ggml_is_contiguous(kernel),
            "a kernel must be contiguous f32 or f16");
    require(kernel->ne[0] == x->ne[0] && kernel->ne[3] == 1 && x->ne[3] == 1, "the kernel does not match the channels");
    require(x->ne[0] > 1 && x->ne[1] > 1, "it takes two channels and two columns for ggml to recognise the layout");
    require(stride > 0 && pad_height >= 0 && pad_width >= 0 && x->ne[1] + 2 * pad_width >= kernel->ne[1] &&
                x->ne[2] + 2 * pad_height >= kernel->ne[2],
            "the kernel does not fit");
    ggml_context * const raw = graph->raw;
    graph->references += 8;
    kernel = ggml_reshape_4d(raw, kernel, kernel->ne[0], 1, kernel->ne[1], kernel->ne[2]);
    ggml_tensor * out =
        ggml_conv_2d_dw_direct(raw, ggml_permute(raw, kernel, 3, 2, 0, 1), ggml_permute(raw, x, 2, 0, 1, 3), stride,
                               stride, pad_width, pad_height, 1, 1);
    return ggml_permute(raw, out, 1, 2, 0, 3);
}

ggml_tensor * view(Graph graph, const Node & node, const Extents & extents, const Extents & strides, int64_t offset) {
    ggml_tensor * x = use(graph, node);
    const int64_t unit = ggml_type_size(x->type), size = ggml_nbytes(x);
    require(has_dense_rows(x) && extents[0] % ggml_blck_size(x->type) == 0, "a view's rows must be whole blocks");
    require(offset >= 0 && offset % unit == 0, "misaligned view");
    double end = double(offset) + double(extents[0] / ggml_blck_size(x->type)) * unit;
    for (int axis = 0; axis < 4; ++axis) {
        require(extents[axis] > 0 && strides[axis] >= 0 && strides[axis] % unit == 0, "an empty or misaligned view");
        if (axis > 0) end += double(extents[axis] - 1) * strides[axis];
    }
    require(end <= size, "the view reaches outside its tensor");
    return ggml_view_4d(graph->raw, x, extents[0], extents[1], extents[2], extents[3], strides[1], strides[2],
                        strides[3], offset);
}

ggml_tensor * cast(Graph graph, const Node & node, int to) {
    ggml_tensor * x = use(graph, node);
    const bool to_float = to == GGML_TYPE_F32 || to == GGML_TYPE_F16;
    const bool from_float = is_one_of(x, {GGML_TYPE_F32, GGML_TYPE_F16});
    const bool whole_blocks = has_dense_rows(x) && x->ne[0] % ggml_blck_size(GGML_TYPE_Q8_0) == 0;
    require((from_float && to_float) || (whole_blocks && x->type == GGML_TYPE_F32 && to == GGML_TYPE_Q8_0) ||
                (ggml_is_contiguous(x) && x->type == GGML_TYPE_Q8_0 && to == GGML_TYPE_F32),
            "cannot cast between these types");
    return ggml_cast(graph->raw, x, ggml_type(to));
}

ggml_tensor * set_rows(Graph graph, const Node & table_node, const Node & values, const Node & rows) {
    ggml_tensor * table = use(graph, table_node);
    require(is_one_of(table, {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0}), "a table must be f32, f16 or q8_0");
    const ggml_tensor * origin = table->view_src ? table->view_src : table;
    require(!origin->buffer || ggml_backend_buffer_get_usage(origin->buffer) != GGML_BACKEND_BUFFER_USAGE_WEIGHTS,
            "weights are read-only");
    return ggml_set_rows(graph->raw, table, floats(graph, values), row_numbers(graph, rows, table->ne[1]));
}

// Registers a function that returns a raw tensor as one that returns a Node.
template <class... Arguments>
void define(py::module_ & module, const char * name, ggml_tensor * (*build)(Graph, Arguments...)) {
    module.def(name, [build](Graph graph, Arguments... arguments) { return Node{graph, build(graph, arguments...)}; },
               Checked());
}

template <auto Op>
ggml_tensor * unary(Graph graph, const Node & x) {
    return Op(graph->raw, dense_floats(graph, x));
}

template <auto Op>
ggml_tensor * binary(Graph graph, const Node & a, const Node & b) {
    require(ggml_can_repeat(b.get(), a.get()), "the second operand does not broadcast to the first");
    return Op(graph->raw, floats(graph, a), floats(graph, b));
}

}  // namespace

void bind_ops(py::module_ & module) {
    define(module, "input", +[](Graph g, const Node & x) {
        ggml_set_input(use(g, x));
        return x.raw;
    });
    define(module, "add", binary<ggml_add>);
    define(module, "mul", binary<ggml_mul>);
    define(module, "gelu", unary<ggml_gelu_erf>);
    define(module, "relu", unary<ggml_relu>);
    define(module, "silu", unary<ggml_silu>);
    define(module, "sigmoid", unary<ggml_sigmoid>);
    define(module, "tanh", unary<ggml_tanh>);
    define(module, "sqrt", unary<ggml_sqrt>);
    define(module, "linear", linear);
    define(module, "attention", attention);
    define(module, "depthwise", depthwise);
    define(module, "view", view);
    define(module, "cast", cast);
    define(module, "set_rows", set_rows);
    define(module, "get_rows", +[](Graph g, const Node & table, const Node & rows) {
        require(holds_reals(table.get()), "a table must hold real numbers in contiguous rows");
        return ggml_get_rows(g->raw, use(g, table), row_numbers(g, rows, table.raw->ne[1]));
    });
    define(module, "norm", +[](Graph g, const Node & x, float epsilon) {
        require(epsilon >= 0, "epsilon must not be negative");
        return ggml_norm(g->raw, floats(g, x), epsilon);
    });
    define(module, "softmax", +[](Graph g, const Node & x, Optional mask, float scale) {
        return ggml_soft_max_ext(g->raw, dense_floats(g, x), mask_for(g, mask, x.get()->ne[0], x.get()), scale, 0);
    });
    define(module, "top", +[](Graph g, const Node & node, int count) {
        ggml_tensor * x = dense_floats(g, node);
        require(ggml_is_matrix(x) && count >= 1 && count <= x->ne[0],
                "expected a matrix with at least that many columns");
        return count == 1 ? ggml_argmax(g->raw, x) : ggml_top_k(g->raw, x, count);
    });
    define(module, "pad_rows", +[](Graph g, const Node & x, int before, int after) {
        require(before >= 0 && after >= 0, "padding must not be negative");
        return ggml_pad_ext(g->raw, dense_floats(g, x), 0, 0, before, after, 0, 0, 0, 0);
    });
    define(module, "contiguous", +[](Graph g, const Node & x) {
        require(!ggml_is_quantized(x.get()->type) || has_dense_rows(x.raw), "blocks cannot be transposed");
        return ggml_cont(g->raw, use(g, x));
    });
    define(module, "reshape", +[](Graph g, const Node & node, const Extents & e) {
        ggml_tensor * x = use(g, node);
        require(*std::min_element(e.begin(), e.end()) > 0 && double(e[0]) * e[1] * e[2] * e[3] == ggml_nelements(x) &&
                    e[0] % ggml_blck_size(x->type) == 0,
                "the new shape does not hold the same elements");
        return ggml_reshape_4d(g->raw, x, e[0], e[1], e[2], e[3]);
    });
    define(module, "permute", +[](Graph g, const Node & x, const std::array<int, 4> & to) {
        require(to[0] == 0 || !ggml_is_quantized(x.get()->type), "blocks cannot be transposed");
        return ggml_permute(g->raw, use(g, x), to[0], to[1], to[2], to[3]);
    });
}

}  // namespace transcribe
