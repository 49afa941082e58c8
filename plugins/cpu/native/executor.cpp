#include "executor.h"

#include <ggml-impl.h>

#include <atomic>
#include <deque>

#include "fusion.h"
#include "tile.h"

namespace tuned {
namespace {

struct Memory {
    char *shared, *scratch;
    size_t scratch_size;
};

// A job in the shape of a custom node, so that ggml's loop provides the threads and the barriers.
struct JobNode {
    ggml_tensor tensor{};
    size_t index;
    const Jobs * jobs;
    const Memory * memory;
    alignas(kCacheLine) std::atomic<int64_t> taken{0};

    JobNode(size_t index, const Jobs * jobs, const Memory * memory) : index(index), jobs(jobs), memory(memory) {
        const ggml_custom_op_params parameters{run, GGML_N_TASKS_MAX, this};
        std::fill_n(tensor.ne, GGML_MAX_DIMS, 1);
        tensor.op = GGML_OP_CUSTOM;
        tensor.flags = GGML_TENSOR_FLAG_COMPUTE;
        store(tensor.op_params, parameters);
    }

    static void run(ggml_tensor *, int thread, int threads, void * data) {
        JobNode & self = *static_cast<JobNode *>(data);
        const Job & job = (*self.jobs)[self.index];
        Worker worker{self.memory->scratch + thread * self.memory->scratch_size};
        for (int64_t task = thread; task < job.tasks;
             task = threads + self.taken.fetch_add(1, std::memory_order_relaxed)) {
            job.run(task, worker, self.memory->shared);
        }
    }
};

}  // namespace

Executor::~Executor() { ggml_threadpool_free(pool_); }

void Executor::set_threads(int threads) {
    ggml_threadpool_free(std::exchange(pool_, nullptr));
    threads_ = threads;
}

void Executor::set_abort_callback(ggml_abort_callback callback, void * data) {
    abort_ = callback;
    abort_data_ = data;
}

ggml_status Executor::compute(const ggml_cgraph * graph) {
    Jobs jobs;
    Memory memory{};
    std::deque<JobNode> job_nodes;
    std::vector<ggml_tensor *> nodes;
    for (int index = 0; index < graph->n_nodes;) {
        ggml_tensor * node = graph->nodes[index];
        const bool idle =
            ggml_op_is_empty(node->op) || ggml_is_empty(node) || !(node->flags & GGML_TENSOR_FLAG_COMPUTE);
        const int next = idle ? index + 1 : add_tuned_jobs(jobs, graph, index, threads_);
        if (next == index) nodes.push_back(node);
        while (job_nodes.size() < jobs.size())
            nodes.push_back(&job_nodes.emplace_back(job_nodes.size(), &jobs, &memory).tensor);
        index = std::max(next, index + 1);
    }

    if (!pool_) {
        ggml_threadpool_params parameters = ggml_threadpool_params_default(threads_);
        parameters.poll = 1;  // spin for a few milliseconds: long enough to bridge two decoder steps
        pool_ = ggml_threadpool_new(&parameters);
    }
    ggml_cgraph tuned_graph = *graph;
    tuned_graph.nodes = nodes.data();
    tuned_graph.n_nodes = nodes.size();
    ggml_cplan plan = ggml_graph_plan(&tuned_graph, threads_, pool_);

    size_t shared_size = 0;
    for (const Job & job : jobs) {
        shared_size = std::max<size_t>(shared_size, round_up(job.shared, kCacheLine));
        memory.scratch_size = std::max<size_t>(memory.scratch_size, round_up(job.scratch, 4096));
    }
    const size_t size = shared_size + threads_ * memory.scratch_size + plan.work_size;
    if (memory_.size() < size) memory_ = Pages(size);
    memory.shared = memory_.data();
    memory.scratch = memory.shared + shared_size;
    plan.work_data = reinterpret_cast<uint8_t *>(memory.scratch + threads_ * memory.scratch_size);
    plan.abort_callback = abort_;
    plan.abort_callback_data = abort_data_;
    return ggml_graph_compute(&tuned_graph, &plan);
}

}  // namespace tuned
