// A device, or with FAKE_TWO two, on host memory that computes one op, an element-wise product with a row.
// FAKE_FAULT in the environment gives the first a fault, and FAKE_LOG names a file that counts starts.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

#ifdef FAKE_abi
const bool opened = (__builtin_trap(), true);  // it must never be opened
#endif

ggml_backend_device devices[2];

std::string setting(const char * name) { return getenv(name) ? getenv(name) : ""; }
bool has_fault(const char * fault, ggml_backend_dev_t device = devices) {
    return device == devices && setting("FAKE_FAULT") == fault;
}
size_t megabytes(const char * name) { return size_t(atoi(setting(name).c_str())) << 20; }

void misbehave(const std::string & when, ggml_backend_dev_t device = devices) {
    if (has_fault(("crash-" + when).c_str(), device)) std::raise(SIGSEGV);
    if (has_fault(("hang-" + when).c_str(), device)) std::this_thread::sleep_for(std::chrono::minutes(5));
}

// Refuses any one buffer over FAKE_LARGEST megabytes.
ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t) {
    static ggml_backend_buffer_type type = *ggml_backend_cpu_buffer_type();
    type.iface.alloc_buffer = [](ggml_backend_buffer_type_t, size_t size) {
        const size_t limit = megabytes("FAKE_LARGEST");
        return limit && size > limit ? nullptr : ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    };
    return &type;
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph * graph) {
    static int calls = 0;
    misbehave("computing", backend->device);
    if (has_fault("memory-once") && ++calls == 60) return GGML_STATUS_ALLOC_FAILED;
    const float factor = has_fault("garbage", backend->device) ? 1.5 : 1;
    for (int index = 0; index < graph->n_nodes; ++index) {
        const ggml_tensor * node = graph->nodes[index];
        if (node->op != GGML_OP_MUL) continue;
        const auto *x = static_cast<float *>(node->src[0]->data), *row = static_cast<float *>(node->src[1]->data);
        for (int64_t i = 0; i < ggml_nelements(node); ++i)
            static_cast<float *>(node->data)[i] = factor * x[i] * row[i % node->ne[0]];
    }
    return GGML_STATUS_SUCCESS;
}

ggml_backend_t start(ggml_backend_dev_t device, const char *) {
    if (has_fault("start", device)) throw std::runtime_error("the card is on fire");
    std::ofstream(setting("FAKE_LOG"), std::ios::app) << '.';
    static ggml_guid guid = {1};
    ggml_backend_i interface{};
    interface.get_name = [](ggml_backend_t) { return "Fake"; };
    interface.graph_compute = compute;
    interface.free = [](ggml_backend_t backend) {
        std::fputs("fake backend freed\n", stderr);
        delete backend;
#ifndef FAKE_accel
        if (has_fault("free")) throw std::runtime_error("the card will not let go");
#endif
    };
    return new ggml_backend{&guid, interface, device, nullptr};
}

enum ggml_backend_dev_type type(ggml_backend_dev_t) {
#ifdef FAKE_accel
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
#else
    return GGML_BACKEND_DEVICE_TYPE_GPU;
#endif
}

ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    ggml_backend_device & device = devices[index];
    device.reg = registry;
    device.iface.get_name = device.iface.get_description = [](ggml_backend_dev_t) { return "Fake"; };
    device.iface.get_type = type;
    device.iface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props * about) {
        about->name = about->description = "Fake";
        about->type = type(self);
        about->memory_free = megabytes("FAKE_FREE");
    };
    device.iface.init_backend = start;
    device.iface.get_buffer_type = buffer_type;
    device.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t t) {
        return ggml_backend_buft_is_host(t);
    };
    device.iface.supports_op = [](ggml_backend_dev_t, const ggml_tensor * op) {
        return ggml_op_is_empty(op->op) ||
               (op->op == GGML_OP_MUL && ggml_is_contiguous(op->src[0]) && ggml_is_vector(op->src[1]));
    };
    return &device;
}

ggml_backend_reg_t registry() {
    misbehave("listing");
    static ggml_backend_reg registry{GGML_BACKEND_API_VERSION, {}, nullptr};
    registry.iface.get_name = [](ggml_backend_reg_t) { return "Fake"; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) -> size_t { return setting("FAKE_TWO").empty() ? 1 : 2; };
    registry.iface.get_device = get_device;
    return &registry;
}

}  // namespace

GGML_BACKEND_DL_IMPL(registry)
