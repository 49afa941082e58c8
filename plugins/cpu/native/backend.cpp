// The registry, device and backend that core sees: ggml's own CPU device, with our buffers and our executor.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <string>
#include <string_view>

#include "buffers.h"
#include "executor.h"
#include "job.h"

namespace tuned {
namespace {

ggml_backend_dev_t stock_device() { return ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0); }
Executor & executor(ggml_backend_t backend) { return *static_cast<Executor *>(backend->context); }

ggml_backend_t start(ggml_backend_dev_t device, const char *) {
    static ggml_guid guid = {0x7c, 0x1e, 0x52, 0x9b, 0x40, 0xd3, 0x4a, 0x6f,
                             0x88, 0x25, 0xe1, 0x0c, 0x93, 0x5d, 0xb7, 0x66};
    ggml_backend_i interface{};
    interface.get_name = [](ggml_backend_t) { return "CPU"; };
    interface.free = [](ggml_backend_t backend) {
        delete &executor(backend);
        delete backend;
    };
    interface.graph_compute = [](ggml_backend_t backend, ggml_cgraph * graph) {
        return executor(backend).compute(graph);
    };
    return new ggml_backend{&guid, interface, device, new Executor};
}

bool supports_op(ggml_backend_dev_t, const ggml_tensor * op) {
    if (ggml_op_is_empty(op->op)) return true;
    for (int i = 0; i < GGML_MAX_SRC; ++i) {
        const ggml_tensor * weight = op->src[i];
        if (!packed_weight(weight)) continue;
        if (i != 0 || weight->view_src || !ggml_is_matrix(weight)) return false;
        return op->op == GGML_OP_GET_ROWS || (op->op == GGML_OP_MUL_MAT && has_float_rows(op->src[1]));
    }
    return ggml_backend_dev_supports_op(stock_device(), op);
}

ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t) {
    static ggml_backend_device device = [&] {
        ggml_backend_device tuned = *stock_device();
        tuned.reg = registry;
        tuned.iface.get_description = [](ggml_backend_dev_t) {
            static const std::string text =
                std::string(ggml_backend_dev_description(stock_device())) + " (" TUNED_VARIANT ")";
            return text.c_str();
        };
        tuned.iface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props * about) {
            ggml_backend_dev_get_props(stock_device(), about);
            about->description = ggml_backend_dev_description(self);
        };
        tuned.iface.init_backend = start;
        tuned.iface.get_buffer_type = host_buffer_type;
        tuned.iface.supports_op = supports_op;
        tuned.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
            return ggml_backend_buft_is_host(type) || is_packed(type);
        };
        return tuned;
    }();
    return &device;
}

void * find_extension(ggml_backend_reg_t, const char * text) {
    const std::string_view name = text;
    if (name == "ggml_backend_dev_get_extra_bufts") return reinterpret_cast<void *>(packed_buffer_types);
    if (name == "ggml_backend_set_n_threads") {
        return reinterpret_cast<void *>(
            +[](ggml_backend_t backend, int threads) { executor(backend).set_threads(threads); });
    }
    if (name == "ggml_backend_set_abort_callback") {
        return reinterpret_cast<void *>(+[](ggml_backend_t backend, ggml_abort_callback callback, void * data) {
            executor(backend).set_abort_callback(callback, data);
        });
    }
    return nullptr;
}

ggml_backend_reg_t registry() {
    static ggml_backend_reg registry = {GGML_BACKEND_API_VERSION,
                                        {[](ggml_backend_reg_t) { return "CPU"; },
                                         [](ggml_backend_reg_t) -> size_t { return 1; }, get_device, find_extension},
                                        nullptr};
    return &registry;
}

}  // namespace
}  // namespace tuned

GGML_BACKEND_DL_IMPL(tuned::registry)
