#include "executor.h"

#include <ggml-impl.h>

#include "fusion.h"

namespace tuned {

void Executor::set_threads(int threads) {
    pool_.reset();
    stock_.reset();
    threads_ = threads;
}

void Executor::set_abort_callback(ggml_abort_callback callback, void * data) {
    abort_ = callback;
    abort_data_ = data;
}

ggml_status Executor::compute(const ggml_cgraph * graph) {
    if (!pool_) pool_.emplace(threads_), stock_.emplace(threads_);
    const Jobs jobs = plan(graph);
    const JobMemory memory = reserve(jobs);
    for (const Job & job : jobs) {
        if (abort_ && abort_(abort_data_)) return GGML_STATUS_ABORTED;
        pool_->run(job, memory);
    }
    return GGML_STATUS_SUCCESS;
}

Jobs Executor::plan(const ggml_cgraph * graph) {
    Jobs jobs;
    jobs.reserve(graph->n_nodes);
    for (int index = 0; index < graph->n_nodes;) {
        ggml_tensor * node = graph->nodes[index];
        const bool idle =
            ggml_op_is_empty(node->op) || ggml_is_empty(node) || !(node->flags & GGML_TENSOR_FLAG_COMPUTE);
        const int next = idle ? index + 1 : add_tuned_jobs(jobs, graph, index, threads_);
        if (next == index && !add_stock_op(jobs, node, threads_))
            jobs.push_back({1, 0, 0, [this, node](int64_t, Worker &, char *) { stock_->compute(node); }});
        index = std::max(next, index + 1);
    }
    return jobs;
}

JobMemory Executor::reserve(const Jobs & jobs) {
    size_t shared = 0, scratch = 0;
    for (const Job & job : jobs) {
        shared = std::max<size_t>(shared, round_up(job.shared, kCacheLine));
        scratch = std::max<size_t>(scratch, round_up(job.scratch, 4096));
    }
    if (const size_t size = shared + threads_ * scratch; memory_.size() < size) memory_ = Pages(size);
    return {memory_.data(), memory_.data() + shared, scratch};
}

}  // namespace tuned
