// The registry, its devices and their buffers. Tensors stay in host memory, so none is copied to cross a split.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "setup.h"

namespace qnn {
namespace {

Setup setup{};

const DeviceRow & row(ggml_backend_dev_t device) { return *static_cast<const DeviceRow *>(device->context); }

void call(const char * verb, void * backend, const std::string & text) {
    char message[1024] = "";
    if (!setup.call(verb, backend, text.c_str(), message, sizeof message)) throw std::runtime_error(message);
}

void write_and_stamp(ggml_backend_buffer_t, ggml_tensor * tensor, const void * from, size_t offset, size_t size) {
    static std::atomic<uintptr_t> writes{0};
    std::memcpy(static_cast<char *>(tensor->data) + offset, from, size);
    const_cast<ggml_tensor *>(root_of(tensor))->extra = reinterpret_cast<void *>(++writes);
}

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t) {
    static ggml_backend_buffer_type type = [] {
        ggml_backend_buffer_type host = *ggml_backend_cpu_buffer_type();
        host.iface.get_name = [](ggml_backend_buffer_type_t) { return "QNN"; };
        host.iface.alloc_buffer = [](ggml_backend_buffer_type_t self, size_t size) {
            ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
            if (buffer) buffer->buft = self, buffer->iface.set_tensor = write_and_stamp;
            return buffer;
        };
        return host;
    }();
    return &type;
}

ggml_backend_t start(ggml_backend_dev_t device, const char *) {
    static ggml_guid guid = {0x3d, 0x91, 0x6b, 0x0e, 0xc4, 0x57, 0x42, 0x1a,
                             0xb8, 0x73, 0x2f, 0xe6, 0x59, 0x04, 0xad, 0x1c};
    auto backend = std::make_unique<ggml_backend>(ggml_backend{&guid, {}, device, nullptr});
    backend->iface.get_name = [](ggml_backend_t) { return "QNN"; };
    backend->iface.free = [](ggml_backend_t self) { call("free", std::unique_ptr<ggml_backend>(self).get(), ""); };
    backend->iface.graph_compute = [](ggml_backend_t self, ggml_cgraph * graph) {
        call("run", self, describe(graph));
        return GGML_STATUS_SUCCESS;
    };
    call("start", backend.get(), std::to_string(&row(device) - setup.devices));
    return backend.release();
}

bool supports_op(ggml_backend_dev_t, const ggml_tensor * node) {
    const char * reason = ggml_op_is_empty(node->op) ? nullptr : why_declined(setup, node);
    if (reason) call("declined", const_cast<ggml_tensor *>(node), std::string(ggml_op_desc(node)) + ": " + reason);
    return !reason;
}

ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    static std::vector<ggml_backend_device> devices = [&] {
        ggml_backend_device_i interface{};
        interface.get_name = interface.get_description = [](ggml_backend_dev_t self) { return row(self).description; };
        interface.get_memory = [](ggml_backend_dev_t, size_t * free, size_t * total) { *free = *total = 0; };
        interface.get_type = [](ggml_backend_dev_t self) {
            return static_cast<enum ggml_backend_dev_type>(row(self).type);
        };
        interface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props * about) {
            about->name = about->description = row(self).description;
            about->type = ggml_backend_dev_type(self);
        };
        interface.init_backend = start;
        interface.get_buffer_type = buffer_type;
        interface.supports_op = supports_op;
        interface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
            return ggml_backend_buft_is_host(type);
        };
        std::vector<ggml_backend_device> all;
        for (size_t at = 0; at < setup.device_count; ++at)
            all.push_back({interface, registry, const_cast<DeviceRow *>(setup.devices + at)});
        return all;
    }();
    return &devices[index];
}

ggml_backend_reg_t registry() {
    static ggml_backend_reg registry = {GGML_BACKEND_API_VERSION,
                                        {[](ggml_backend_reg_t) { return "QNN"; },
                                         [](ggml_backend_reg_t) { return setup.device_count; }, get_device, nullptr},
                                        nullptr};
    return &registry;
}

}  // namespace

uintptr_t weight_version(const ggml_tensor * tensor) {
    const bool is_ours = tensor->buffer && tensor->buffer->buft == buffer_type(nullptr);
    return is_ours && tensor->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS
               ? reinterpret_cast<uintptr_t>(tensor->extra)
               : 0;
}

}  // namespace qnn

// Called once. What `setup` points to must live for as long as the process.
extern "C" {
GGML_BACKEND_API void transcribe_qnn_set_up(const qnn::Setup * setup);
}
void transcribe_qnn_set_up(const qnn::Setup * setup) { qnn::setup = *setup; }

GGML_BACKEND_DL_IMPL(qnn::registry)
