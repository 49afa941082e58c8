// One graph on its own ggml scheduler.
#include "handles.h"

namespace transcribe {
namespace {

ggml_backend_sched_t ready(const Scheduler & self) {
    alive(self.context->raw);
    for (const auto & source : self.context->sources) alive(source->raw);
    for (const auto & backend : self.backends) alive(backend->raw);
    return alive(self.raw);
}

std::shared_ptr<Scheduler> new_scheduler(const std::vector<std::shared_ptr<Backend>> & backends,
                                         const std::shared_ptr<Context> & context, const std::vector<Node> & outputs) {
    require(!backends.empty() && !outputs.empty(), "a graph needs a backend and an output");
    auto self = std::make_shared<Scheduler>();
    self->context = context;
    self->backends = backends;
    self->graph = ggml_new_graph_custom(alive(context->raw), context->references, false);
    for (const auto & source : context->sources) alive(source->raw);
    for (const Node & output : outputs) {
        require(output.context == context, "an output must be computed in the graph");
        ggml_set_output(output.raw);
        if (output.raw->view_src) ggml_set_output(output.raw->view_src);
        ggml_build_forward_expand(self->graph, output.raw);
    }
    std::vector<ggml_backend_t> raw;
    for (const auto & backend : backends) raw.push_back(alive(backend ? backend->raw : nullptr));
    self->raw = ggml_backend_sched_new(raw.data(), nullptr, raw.size(), context->references, false, false);
    return self;
}

void allocate(Scheduler & self) {
    if (!ggml_backend_sched_alloc_graph(ready(self), self.graph)) out_of_memory();
}

void run(Scheduler & self) {
    const ggml_status status = ggml_backend_sched_graph_compute(ready(self), self.graph);
    if (status == GGML_STATUS_ALLOC_FAILED) out_of_memory();
    if (status != GGML_STATUS_SUCCESS)
        throw std::runtime_error(std::string(ggml_status_to_string(status)) + " " + take_log());
}

size_t memory(const Scheduler & self) {
    size_t bytes = ggml_used_mem(alive(self.context->raw));
    for (const auto & backend : self.backends) bytes += ggml_backend_sched_get_buffer_size(ready(self), backend->raw);
    return bytes;
}

// The op of each node that computes something, with the position of its backend in the scheduler's list.
std::vector<std::pair<std::string, size_t>> placement(const Scheduler & self) {
    std::vector<std::pair<std::string, size_t>> nodes;
    ggml_backend_sched_t scheduler = ready(self);
    for (int index = 0; index < ggml_graph_n_nodes(self.graph); ++index) {
        ggml_tensor * node = ggml_graph_node(self.graph, index);
        if (node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_PERMUTE) continue;
        for (size_t position = 0; position < self.backends.size(); ++position) {
            if (self.backends[position]->raw == ggml_backend_sched_get_tensor_backend(scheduler, node)) {
                nodes.emplace_back(ggml_op_desc(node), position);
            }
        }
    }
    return nodes;
}

}  // namespace

void bind_scheduler(py::module_ & module) {
    py::class_<Scheduler, std::shared_ptr<Scheduler>>(module, "Scheduler")
        .def(py::init(&new_scheduler), Checked())
        .def("allocate", &allocate, CheckedWithoutGil())
        .def("run", &run, CheckedWithoutGil())
        .def("memory", &memory, Checked())
        .def("placement", &placement, Checked())
        .def("free", &Scheduler::free, CheckedWithoutGil());
}

}  // namespace transcribe
