// Opening backend libraries, listing their devices and starting them.
#include <ggml-backend-impl.h>

#include "handles.h"
#include "platform.h"

namespace transcribe {
namespace {

struct Device {
    ggml_backend_dev_t raw;
    std::string registry, description;
    int type;
    size_t memory;
};

template <class Function>
Function find_extension(ggml_backend_dev_t device, const char * name) {
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

int score(const std::string & path) {
    auto function = reinterpret_cast<ggml_backend_score_t>(library_symbol(path, "ggml_backend_score"));
    return function ? function() : 1;
}

std::vector<Device> list_devices(const std::string & path) {
    auto init = reinterpret_cast<ggml_backend_init_t>(library_symbol(path, "ggml_backend_init"));
    if (!init) throw std::runtime_error(path + " is not a ggml backend: it has no ggml_backend_init");
    ggml_backend_reg_t registry = init();
    if (!registry) throw std::runtime_error("its library did not start. " + take_log());
    if (registry->api_version != GGML_BACKEND_API_VERSION) throw std::runtime_error(path + " is for another ggml");
    std::vector<Device> devices;
    for (size_t index = 0; index < ggml_backend_reg_dev_count(registry); ++index) {
        ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, index);
        ggml_backend_dev_props about;
        ggml_backend_dev_get_props(device, &about);
        devices.push_back({device, ggml_backend_reg_name(registry), about.description ? about.description : "",
                           about.type, about.memory_total});
    }
    return devices;
}

void set_threads(Backend & backend, int threads) {
    require(threads >= 1 && threads <= GGML_MAX_N_THREADS, "the number of threads must be from 1 to 512");
    ggml_backend_dev_t device = ggml_backend_get_device(alive(backend.raw));
    if (auto set = find_extension<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")) {
        set(backend.raw, threads);
    }
}

std::shared_ptr<Backend> start(const Device & device, int threads) {
    auto backend = std::make_shared<Backend>();
    backend->raw = ggml_backend_dev_init(device.raw, nullptr);
    if (!backend->raw) throw std::runtime_error("its backend did not start. " + take_log());
    set_threads(*backend, threads);
    if (auto set = find_extension<ggml_backend_set_abort_callback_t>(device.raw, "ggml_backend_set_abort_callback")) {
        set(backend->raw, [](void * self) { return static_cast<Backend *>(self)->interrupted.load(); }, backend.get());
    }
    return backend;
}

size_t free_memory(const Backend & backend) {
    ggml_backend_dev_props about;
    ggml_backend_dev_get_props(ggml_backend_get_device(alive(backend.raw)), &about);
    return about.memory_free;
}

}  // namespace

void bind_devices(py::module_ & module) {
    py::class_<Backend, std::shared_ptr<Backend>>(module, "Backend")
        .def("interrupt", [](Backend & self) { self.interrupted = true; })
        .def("set_threads", &set_threads, CheckedWithoutGil())
        .def("free_memory", &free_memory, CheckedWithoutGil())
        .def("free", &Backend::free, CheckedWithoutGil());
    py::class_<Device>(module, "Device")
        .def_readonly("registry", &Device::registry)
        .def_readonly("description", &Device::description)
        .def_readonly("type", &Device::type)
        .def_readonly("memory", &Device::memory)
        .def("start", &start, CheckedWithoutGil());
    module.def("score", &score, CheckedWithoutGil());
    module.def("list_devices", &list_devices, CheckedWithoutGil());
}

}  // namespace transcribe
