// Every raw free call. A pointer is cleared first, so a free that throws is not repeated.
#include <utility>

#include "teardown.h"

#include "handles.h"

namespace transcribe {

void Backend::free() {
    if (auto backend = std::exchange(raw, nullptr)) ggml_backend_free(backend);
}

void Context::free() {
    if (auto context = std::exchange(raw, nullptr)) ggml_free(context);
    sources.clear();
    auto memory = std::move(borrowed);
    if (auto owned = std::exchange(buffer, nullptr)) ggml_backend_buffer_free(owned);
}

void Scheduler::free() {
    if (auto scheduler = std::exchange(raw, nullptr)) ggml_backend_sched_free(scheduler);
}

void FreeGguf::operator()(gguf_context * file) const { gguf_free(file); }

}  // namespace transcribe
