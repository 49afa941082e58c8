// The objects that Python holds. Each outlives what it wraps, so that use after free is an exception.
#pragma once

#include <ggml-backend.h>
#include <ggml.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace transcribe {

namespace py = pybind11;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;
using Extents = std::array<int64_t, 4>;  // innermost first, as in ggml

inline void require(bool condition, const std::string & message) {
    if (!condition) throw std::invalid_argument(message);
}

template <class T>
T * alive(T * pointer) {
    require(pointer != nullptr, "this object has been freed");
    return pointer;
}

// While one exists, a failed ggml assertion on this thread throws instead of aborting.
struct CatchAssertions {
    static inline thread_local int depth = 0;
    CatchAssertions() { ++depth; }
    ~CatchAssertions() { --depth; }
};
using Checked = py::call_guard<CatchAssertions>;
using CheckedWithoutGil = py::call_guard<CatchAssertions, py::gil_scoped_release>;

struct Backend {
    ggml_backend_t raw = nullptr;
    std::atomic<bool> interrupted{false};
    void free();
};

// Tensor descriptions, and the buffer behind them once they are allocated.
struct Context {
    ggml_context * raw = nullptr;
    ggml_backend_buffer_t buffer = nullptr;
    std::unique_ptr<py::buffer_info> borrowed;      // the memory that `buffer` wraps, if it is not its own
    std::set<std::shared_ptr<Context>> sources;     // other contexts whose tensors this one's nodes read
    std::map<const ggml_tensor *, int64_t> limits;  // for inputs used as row numbers: values must be below this
    size_t references = 0;                          // an upper bound on the nodes and leaves of a graph
    void free();
};

struct Node {
    std::shared_ptr<Context> context;
    ggml_tensor * raw;
    ggml_tensor * get() const {
        alive(context->raw);
        return raw;
    }
};

struct Scheduler {
    ggml_backend_sched_t raw = nullptr;
    ggml_cgraph * graph = nullptr;
    std::shared_ptr<Context> context;
    std::vector<std::shared_ptr<Backend>> backends;
    void free();
};

// Returns and forgets what ggml has logged as warnings and errors.
std::string take_log();

[[noreturn]] inline void out_of_memory() {
    take_log();  // or it would be taken for the cause of a later failure
    throw std::bad_alloc();
}

void bind_devices(py::module_ & module);
void bind_tensors(py::module_ & module);
void bind_ops(py::module_ & module);
void bind_scheduler(py::module_ & module);
void bind_gguf(py::module_ & module);
void bind_bridge(py::module_ & module);

}  // namespace transcribe
