// One graph on its own ggml scheduler. A set of backends is a bit for each position in the scheduler's list.
#include <ggml-backend-impl.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <tuple>

#include "handles.h"

namespace transcribe {
namespace {

using Permissions = std::map<std::string, uint32_t>;  // by op: the backends that may run it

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

// The nodes that compute something, in order.
std::vector<ggml_tensor *> working_nodes(const Scheduler & self) {
    ready(self);
    std::vector<ggml_tensor *> nodes;
    for (int index = 0; index < ggml_graph_n_nodes(self.graph); ++index) {
        ggml_tensor * node = ggml_graph_node(self.graph, index);
        if (node->op != GGML_OP_VIEW && node->op != GGML_OP_RESHAPE && node->op != GGML_OP_PERMUTE)
            nodes.push_back(node);
    }
    return nodes;
}

std::string op_name(const ggml_tensor * node) {
    std::string name = ggml_op_desc(node);
    for (char & letter : name) letter = std::tolower(letter);
    return name;
}

// ggml takes a pin as a hint, which a later pass can override, but it never gives a backend an op that it declines.
// So while a graph is split, a backend's device is replaced by this one, which also declines what is not permitted.
struct Gate : ggml_backend_device {
    ggml_backend_t backend;
    ggml_backend_dev_t real;
    const Permissions & permissions;
    uint32_t bit;

    Gate(ggml_backend_t backend, const Permissions & permissions, size_t position)
        : ggml_backend_device(*backend->device),
          backend(backend),
          real(backend->device),
          permissions(permissions),
          bit(1u << position) {
        iface.supports_op = [](ggml_backend_dev_t device, const ggml_tensor * node) {
            const Gate & self = *static_cast<Gate *>(device);
            const auto rule = self.permissions.find(op_name(node));
            const bool permitted = rule == self.permissions.end() || rule->second & self.bit;
            return permitted && ggml_backend_dev_supports_op(self.real, node);
        };
        iface.supports_buft = [](ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
            return ggml_backend_dev_supports_buft(static_cast<Gate *>(device)->real, type);
        };
        backend->device = this;
    }
    Gate(const Gate &) = delete;
    ~Gate() { backend->device = real; }
};

void allocate(Scheduler & self, const Permissions & permissions) {
    ggml_backend_sched_t scheduler = ready(self);
    std::deque<Gate> gates;
    for (size_t position = 0; position < self.backends.size() && !permissions.empty(); ++position)
        gates.emplace_back(self.backends[position]->raw, permissions, position);
    if (!ggml_backend_sched_alloc_graph(scheduler, self.graph)) out_of_memory();
}

void run(Scheduler & self) {
    const ggml_status status = ggml_backend_sched_graph_compute(ready(self), self.graph);
    if (status == GGML_STATUS_ALLOC_FAILED) out_of_memory();
    if (status != GGML_STATUS_SUCCESS)
        throw std::runtime_error(std::string(ggml_status_to_string(status)) + " " + take_log());
}

// Runs the graph in parts that end at `stops`, which count the working nodes. Returns the seconds of each part.
std::vector<double> run_in_parts(Scheduler & self, const std::vector<size_t> & stops) {
    using Clock = std::chrono::steady_clock;
    struct Watch {
        ggml_backend_sched_t scheduler;
        std::set<const ggml_tensor *> stops;
        std::vector<double> seconds;
        Clock::time_point last;
        ~Watch() { ggml_backend_sched_set_eval_callback(scheduler, nullptr, nullptr); }
    } watch{ready(self), {}, {}, {}};
    const std::vector<ggml_tensor *> nodes = working_nodes(self);
    for (size_t stop : stops) watch.stops.insert(nodes.at(stop));
    ggml_backend_sched_set_eval_callback(watch.scheduler, [](ggml_tensor * node, bool asking, void * data) {
        Watch & watch = *static_cast<Watch *>(data);
        if (asking) return watch.stops.count(node) > 0;
        const Clock::time_point before = std::exchange(watch.last, Clock::now());
        watch.seconds.push_back(std::chrono::duration<double>(watch.last - before).count());
        return true;
    }, &watch);
    watch.last = Clock::now();
    run(self);
    return watch.seconds;
}

size_t memory(const Scheduler & self) {
    size_t bytes = ggml_used_mem(alive(self.context->raw));
    for (const auto & backend : self.backends) bytes += ggml_backend_sched_get_buffer_size(ready(self), backend->raw);
    return bytes;
}

// Each working node's op, its operands, and the backends that support it.
auto support(const Scheduler & self) {
    std::vector<std::tuple<std::string, std::vector<Node>, uint32_t>> rows;
    for (ggml_tensor * node : working_nodes(self)) {
        std::vector<Node> operands;
        for (ggml_tensor * source : node->src) {
            if (source && source != node) operands.push_back({self.context, source});
        }
        uint32_t backends = 0;
        for (size_t position = 0; position < self.backends.size(); ++position)
            backends |= ggml_backend_supports_op(self.backends[position]->raw, node) << position;
        rows.emplace_back(op_name(node), operands, backends);
    }
    return rows;
}

// Each working node's op, and the position of the backend that runs it.
std::vector<std::pair<std::string, size_t>> placement(const Scheduler & self) {
    std::vector<std::pair<std::string, size_t>> nodes;
    for (ggml_tensor * node : working_nodes(self)) {
        const auto found = std::find_if(self.backends.begin(), self.backends.end(), [&](const auto & backend) {
            return backend->raw == ggml_backend_sched_get_tensor_backend(self.raw, node);
        });
        nodes.emplace_back(op_name(node), found - self.backends.begin());
    }
    return nodes;
}

}  // namespace

void bind_scheduler(py::module_ & module) {
    py::class_<Scheduler, std::shared_ptr<Scheduler>>(module, "Scheduler")
        .def(py::init(&new_scheduler), Checked())
        .def("allocate", &allocate, CheckedWithoutGil())
        .def("run", &run, CheckedWithoutGil())
        .def("run_in_parts", &run_in_parts, CheckedWithoutGil())
        .def("memory", &memory, Checked())
        .def("support", &support, Checked())
        .def("placement", &placement, Checked())
        .def("splits", [](const Scheduler & self) {
        return ggml_backend_sched_get_n_splits(ready(self));
    }).def("free", &Scheduler::free, CheckedWithoutGil());
}

}  // namespace transcribe
