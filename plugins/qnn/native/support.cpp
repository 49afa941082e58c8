// Applies the table of ops.
#include <algorithm>
#include <cstring>

#include "setup.h"

namespace qnn {
namespace {

bool is_float(const ggml_tensor * tensor) { return tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16; }

// A weight of any real type becomes a float constant.
bool is_convertible(const ggml_tensor * tensor) {
    return !tensor->view_src && weight_version(tensor) && ggml_get_type_traits(tensor->type)->to_float;
}

}  // namespace

const char * why_declined(const Setup & setup, const ggml_tensor * node) {
    const OpRule * end = setup.ops + setup.op_count;
    const OpRule * rule =
        std::find_if(setup.ops, end, [&](const OpRule & op) { return !std::strcmp(op.name, ggml_op_desc(node)); });
    if (rule == end) return "op";
    if (node->view_src) return "in place";
    for (int index = 0; index < 16; ++index) {
        if (rule->zero_params >> index & 1 && node->op_params[index]) return "parameter";
    }

    int64_t longest[GGML_MAX_DIMS]{};
    for (int index = -1; index < GGML_MAX_SRC; ++index) {
        const ggml_tensor * tensor = index < 0 ? node : node->src[index];
        if (!tensor || (index >= 0 && tensor == node)) continue;  // a cast names itself as a source
        if (index >= rule->sources) return "source";
        if (!is_float(tensor) && !is_convertible(tensor)) return "type";
        if (ggml_n_dims(tensor) > rule->rank) return "rank";
        if (ggml_nelements(tensor) > rule->elements || ggml_is_empty(tensor)) return "size";
        if (!rule->takes_views && !ggml_is_contiguous(tensor)) return "view";
        for (int axis = rule->broadcasts_from; axis < GGML_MAX_DIMS && index >= 0; ++axis) {
            if (tensor->ne[axis] > 1 && longest[axis] > 1 && tensor->ne[axis] != longest[axis]) return "broadcast";
            longest[axis] = std::max(longest[axis], tensor->ne[axis]);
        }
    }
    return nullptr;
}

}  // namespace qnn
