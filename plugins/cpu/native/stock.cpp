#include "stock.h"

#include <binary-ops.h>
#include <ggml-cpu-impl.h>
#include <ggml-impl.h>
#include <ops.h>

#include <algorithm>

namespace tuned {
namespace {

using Kernel = void (*)(const ggml_compute_params *, ggml_tensor *);

Kernel kernel_for(const ggml_tensor * node) {
    switch (node->op) {
        case GGML_OP_ADD: return node->type == GGML_TYPE_F32 ? ggml_compute_forward_add : nullptr;
        case GGML_OP_MUL: return ggml_compute_forward_mul;
        case GGML_OP_CONT:
        case GGML_OP_CPY: return ggml_compute_forward_dup;
        case GGML_OP_GET_ROWS: return ggml_compute_forward_get_rows;
        case GGML_OP_SET_ROWS: return ggml_compute_forward_set_rows;
        case GGML_OP_NORM: return ggml_compute_forward_norm;
        case GGML_OP_SOFT_MAX: return ggml_compute_forward_soft_max;
        default: return nullptr;
    }
}

}  // namespace

bool add_stock_op(Jobs & jobs, ggml_tensor * node, int threads) {
    const Kernel kernel = kernel_for(node);
    if (!kernel) return false;
    const ggml_tensor * work = node->op == GGML_OP_SET_ROWS ? node->src[0] : node;
    const int tasks =
        std::clamp<int64_t>(ggml_nelements(work) / kValuesInTask, 1, std::min<int64_t>(2 * threads, ggml_nrows(work)));
    const size_t size = tasks * (std::max(node->ne[0], node->src[0]->ne[0]) + CACHE_LINE_SIZE_F32) * sizeof(float);
    jobs.push_back({tasks, 0, size, [=](int64_t task, Worker &, char * shared) {
        ggml_compute_params part{};
        part.ith = task, part.nth = tasks, part.wsize = size, part.wdata = shared;
        kernel(&part, node);
    }});
    return true;
}

void StockPool::compute(ggml_tensor * node) {
    if (!pool_) {
        ggml_threadpool_params parameters = ggml_threadpool_params_default(threads_);
        parameters.poll = 0;  // its threads must not spin beside ours
        pool_ = ggml_threadpool_new(&parameters);
    }
    ggml_cgraph graph{};
    graph.nodes = &node;
    graph.size = graph.n_nodes = 1;
    ggml_cplan plan = ggml_graph_plan(&graph, threads_, pool_);
    if (work_.size() < plan.work_size) work_ = Pages(plan.work_size);
    plan.work_data = reinterpret_cast<uint8_t *>(work_.data());
    ggml_graph_compute(&graph, &plan);
}

}  // namespace tuned
