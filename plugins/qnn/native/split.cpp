// Describes a split. Views are not nodes here: each source is a layout over the tensor that owns its memory.
#include <ggml-impl.h>

#include <map>
#include <set>

#include "setup.h"

namespace qnn {
namespace {

template <class T>
std::string list(const T * values, int count) {
    std::string text = "[";
    for (int index = 0; index < count; ++index) text += (index ? "," : "") + std::to_string(values[index]);
    return text + "]";
}

std::string layout(const ggml_tensor * tensor) {
    return R"("type":)" + std::to_string(tensor->type) + R"(,"extents":)" + list(tensor->ne, GGML_MAX_DIMS) +
           R"(,"strides":)" + list(tensor->nb, GGML_MAX_DIMS) + R"(,"address":)" +
           std::to_string(reinterpret_cast<uintptr_t>(tensor->data));
}

// The tensors that the graph returns, or that a node outside this split reads.
std::set<const ggml_tensor *> needed_outside(const ggml_cgraph * graph) {
    std::map<const ggml_tensor *, int> uses;
    for (int index = 0; index < graph->n_nodes; ++index) {
        for (const ggml_tensor * source : graph->nodes[index]->src) ++uses[source];
    }
    std::set<const ggml_tensor *> needed;
    for (int index = 0; index < graph->n_nodes; ++index) {
        const ggml_tensor * node = graph->nodes[index];
        if (node->flags & GGML_TENSOR_FLAG_OUTPUT || ggml_node_get_use_count(graph, index) > uses[node]) {
            needed.insert(root_of(node));
        }
    }
    return needed;
}

}  // namespace

std::string describe(const ggml_cgraph * graph) {
    const auto needed = needed_outside(graph);
    std::map<const ggml_tensor *, int> numbers;
    std::string text;
    for (int index = 0; index < graph->n_nodes; ++index) {
        const ggml_tensor * node = graph->nodes[index];
        if (ggml_op_is_empty(node->op)) continue;
        std::string sources;
        for (const ggml_tensor * source : node->src) {
            if (!source || source == node) continue;
            const auto maker = numbers.find(root_of(source));
            sources += (sources.empty() ? "{" : ",{") + layout(source) + R"(,"node":)" +
                       (maker == numbers.end() ? "null" : std::to_string(maker->second)) + R"(,"weight":)" +
                       std::to_string(weight_version(root_of(source))) + "}";
        }
        text += std::string(text.empty() ? "" : ",") + R"({"op":")" + ggml_op_desc(node) + R"(","params":)" +
                list(node->op_params, 8) + R"(,"is_output":)" + (needed.count(node) ? "true" : "false") +
                R"(,"result":{)" + layout(node) + R"(},"sources":[)" + sources + "]}";
        numbers.emplace(node, numbers.size());
    }
    return "[" + text + "]";
}

}  // namespace qnn
