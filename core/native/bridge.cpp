// A backend whose work is done in Python. Tensors stay in host memory, so none is copied to cross a split.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <cstring>

#include "handles.h"

namespace transcribe {
namespace {

const ggml_tensor * root_of(const ggml_tensor * tensor) { return tensor->view_src ? tensor->view_src : tensor; }

constexpr size_t kMaxDescriptions = 2048;
std::atomic<uintptr_t> weight_writes{0};

void write_and_stamp(ggml_backend_buffer_t buffer, ggml_tensor * tensor, const void * from, size_t offset,
                     size_t size) {
    std::memcpy(static_cast<char *>(tensor->data) + offset, from, size);
    if (buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS) return;
    const_cast<ggml_tensor *>(root_of(tensor))->extra = reinterpret_cast<void *>(++weight_writes);
}

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t) {
    static ggml_backend_buffer_type type = [] {
        ggml_backend_buffer_type host = *ggml_backend_cpu_buffer_type();
        host.iface.get_name = [](ggml_backend_buffer_type_t) { return "Python"; };
        host.iface.alloc_buffer = [](ggml_backend_buffer_type_t self, size_t size) {
            ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
            if (buffer) buffer->buft = self, buffer->iface.set_tensor = write_and_stamp;
            return buffer;
        };
        return host;
    }();
    return &type;
}

// Changes each time that a weight is written. Zero for anything but a weight in our own buffers.
uintptr_t weight_version(const ggml_tensor * tensor) {
    const ggml_backend_buffer_t buffer = tensor->buffer;
    return buffer && buffer->buft == buffer_type(nullptr) ? reinterpret_cast<uintptr_t>(tensor->extra) : 0;
}

// Nodes go to Python as JSON, which bridge/nodes.py reads. The text is also the key of what Python keeps for them.
template <class T>
std::string list(const T * values, int count) {
    std::string text = "[";
    for (int index = 0; index < count; ++index) text += (index ? "," : "") + std::to_string(values[index]);
    return text + "]";
}

using Numbers = std::map<const ggml_tensor *, int>;  // of a split's nodes

// Views are not nodes here: each source is a layout over the tensor that owns its memory.
std::string describe(const ggml_tensor * tensor, const Numbers & numbers) {
    const auto maker = numbers.find(root_of(tensor));
    return "[" + std::to_string(tensor->type) + "," + list(tensor->ne, GGML_MAX_DIMS) + "," +
           list(tensor->nb, GGML_MAX_DIMS) + "," + std::to_string(reinterpret_cast<uintptr_t>(tensor->data)) + "," +
           std::to_string(weight_version(root_of(tensor))) + "," +
           (maker == numbers.end() ? "null" : std::to_string(maker->second)) + "]";
}

std::string describe(const ggml_tensor * node, const Numbers & numbers, bool is_output) {
    std::string sources;
    for (const ggml_tensor * source : node->src) {
        if (source && source != node) sources += (sources.empty() ? "" : ",") + describe(source, numbers);
    }
    return std::string("[\"") + ggml_op_desc(node) + "\"," + list(node->op_params, 8) + "," +
           (is_output ? "true," : "false,") + describe(node, numbers) + ",[" + sources + "]]";
}

// The tensors that the graph returns, or that a node outside this split reads.
std::set<const ggml_tensor *> needed_outside(const ggml_cgraph * graph) {
    Numbers uses;
    for (int index = 0; index < graph->n_nodes; ++index) {
        for (const ggml_tensor * source : graph->nodes[index]->src) {
            if (source) ++uses[source];
        }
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

std::string describe(const ggml_cgraph * graph) {
    const auto needed = needed_outside(graph);
    Numbers numbers;
    std::string text;
    for (int index = 0; index < graph->n_nodes; ++index) {
        const ggml_tensor * node = graph->nodes[index];
        if (ggml_op_is_empty(node->op)) continue;
        text += (text.empty() ? "" : ",") + describe(node, numbers, needed.count(node));
        numbers.emplace(node, numbers.size());
    }
    return "[" + text + "]";
}

// Each has a device and a registry of its own, which are freed with it.
struct Bridge {
    py::object session;
    std::string name;
    int type;
    std::map<std::pair<uint64_t, uintptr_t>, py::str> descriptions{};  // by split, until a weight is written
    ggml_backend_reg registry{};
    ggml_backend_device device{};
    ggml_backend backend{};
};

Bridge & bridge_of(ggml_backend_dev_t device) { return *static_cast<Bridge *>(device->context); }

bool supports_op(ggml_backend_dev_t device, const ggml_tensor * node) {
    if (ggml_op_is_empty(node->op)) return true;
    const std::string text = describe(node, {}, false);
    py::gil_scoped_acquire gil;
    const auto identity = reinterpret_cast<uintptr_t>(node);
    return bridge_of(device).session.attr("supports")(text, identity, node->view_src != nullptr).cast<bool>();
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph * graph) {
    py::gil_scoped_acquire gil;
    Bridge & bridge = bridge_of(backend->device);
    if (!graph->uid || bridge.descriptions.size() > kMaxDescriptions) bridge.descriptions.clear();  // 0 is for any
    const std::pair key{graph->uid, weight_writes.load()};
    if (!bridge.descriptions.count(key)) bridge.descriptions.emplace(key, describe(graph));
    bridge.session.attr("run")(bridge.descriptions.at(key));
    return GGML_STATUS_SUCCESS;
}

ggml_backend_device_i device_interface() {
    ggml_backend_device_i device{};
    device.get_name = device.get_description = [](ggml_backend_dev_t self) { return bridge_of(self).name.c_str(); };
    device.get_memory = [](ggml_backend_dev_t, size_t * free, size_t * total) { *free = *total = 0; };
    device.get_type = [](ggml_backend_dev_t self) {
        return static_cast<enum ggml_backend_dev_type>(bridge_of(self).type);
    };
    device.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props * about) {
        about->name = about->description = ggml_backend_dev_name(self);
        about->type = ggml_backend_dev_type(self);
    };
    device.get_buffer_type = buffer_type;
    device.supports_op = supports_op;
    device.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
        return ggml_backend_buft_is_host(type);
    };
    return device;
}

std::shared_ptr<Backend> bridge_backend(const py::object & session, const std::string & name, int type) {
    static ggml_guid guid = {0x3d, 0x91, 0x6b, 0x0e, 0xc4, 0x57, 0x42, 0x1a,
                             0xb8, 0x73, 0x2f, 0xe6, 0x59, 0x04, 0xad, 0x1c};
    auto handle = std::make_shared<Backend>();
    auto * bridge = new Bridge{session, name, type};
    bridge->registry.api_version = GGML_BACKEND_API_VERSION;
    bridge->registry.iface.get_name = [](ggml_backend_reg_t) { return "Python"; };
    bridge->device = {device_interface(), &bridge->registry, bridge};
    bridge->backend = {&guid, {}, &bridge->device, bridge};
    bridge->backend.iface.get_name = [](ggml_backend_t self) { return ggml_backend_dev_name(self->device); };
    bridge->backend.iface.graph_compute = compute;
    bridge->backend.iface.free = [](ggml_backend_t self) {
        py::gil_scoped_acquire gil;
        delete static_cast<Bridge *>(self->context);
    };
    handle->raw = &bridge->backend;
    return handle;
}

}  // namespace

void bind_bridge(py::module_ & module) { module.def("bridge_backend", &bridge_backend); }

}  // namespace transcribe
