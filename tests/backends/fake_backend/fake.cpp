// A device on host memory that computes one op, an element-wise product with a row. FAKE_* gives it a fault.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <cstdio>
#include <stdexcept>

namespace {

#ifdef FAKE_abi
const bool opened = (__builtin_trap(), true);  // it must never be opened
#endif

ggml_status compute(ggml_backend_t, ggml_cgraph * graph) {
    for (int index = 0; index < graph->n_nodes; ++index) {
        const ggml_tensor * node = graph->nodes[index];
        if (node->op != GGML_OP_MUL) continue;
        const auto * x = static_cast<float *>(node->src[0]->data), * row = static_cast<float *>(node->src[1]->data);
        for (int64_t i = 0; i < ggml_nelements(node); ++i) static_cast<float *>(node->data)[i] = x[i] * row[i % node->ne[0]];
    }
    return GGML_STATUS_SUCCESS;
}

ggml_backend_t start(ggml_backend_dev_t device, const char *) {
#ifdef FAKE_nostart
    throw std::runtime_error("the card is on fire");
#endif
    static ggml_guid guid = {1};
    ggml_backend_i interface{};
    interface.get_name = [](ggml_backend_t) { return "Fake"; };
    interface.graph_compute = compute;
    interface.free = [](ggml_backend_t backend) {
        std::fputs("fake backend freed\n", stderr);
        delete backend;
#ifdef FAKE_nofree
        throw std::runtime_error("the card will not let go");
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

ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t) {
    static ggml_backend_device device{{}, registry, nullptr};
    device.iface.get_name = device.iface.get_description = [](ggml_backend_dev_t) { return "Fake"; };
    device.iface.get_type = type;
    device.iface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props * about) {
        about->name = about->description = "Fake";
        about->type = type(self);
    };
    device.iface.init_backend = start;
    device.iface.get_buffer_type = [](ggml_backend_dev_t) { return ggml_backend_cpu_buffer_type(); };
    device.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t t) { return ggml_backend_buft_is_host(t); };
    device.iface.supports_op = [](ggml_backend_dev_t, const ggml_tensor * op) {
        return ggml_op_is_empty(op->op) || (op->op == GGML_OP_MUL && ggml_is_contiguous(op->src[0]) && ggml_is_vector(op->src[1]));
    };
    return &device;
}

ggml_backend_reg_t registry() {
    static ggml_backend_reg registry{GGML_BACKEND_API_VERSION, {}, nullptr};
    registry.iface.get_name = [](ggml_backend_reg_t) { return "Fake"; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; };
    registry.iface.get_device = get_device;
    return &registry;
}

}  // namespace

GGML_BACKEND_DL_IMPL(registry)
