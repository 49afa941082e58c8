// The extension's entry point, and where ggml's log and assertions go.
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

#include "handles.h"

namespace transcribe {
namespace {

constexpr size_t kLogLimit = 4096;
std::mutex log_mutex;
std::string log_text;

void keep_log(ggml_log_level level, const char * text, void *) {
    if (level != GGML_LOG_LEVEL_WARN && level != GGML_LOG_LEVEL_ERROR) return;
    std::lock_guard<std::mutex> lock(log_mutex);
    for (; *text && log_text.size() < kLogLimit; ++text) log_text += *text & 0x80 ? '?' : *text;
}

void on_assertion(const char * message) {
    const std::string log = take_log();
    if (CatchAssertions::depth == 0) {
        std::fprintf(stderr, "%s %s\n", message, log.c_str());
    } else if (log.find("out of memory") != std::string::npos) {  // how CUDA reports it in mid-graph
        throw std::bad_alloc();
    } else {
        throw std::invalid_argument(std::string("ggml refused: ") + message + " " + log);
    }
}

}  // namespace

std::string take_log() {
    std::lock_guard<std::mutex> lock(log_mutex);
    log_text.erase(log_text.find_last_not_of('\n') + 1);
    return std::exchange(log_text, {});
}

}  // namespace transcribe

PYBIND11_MODULE(_native, module) {
    using namespace transcribe;
    ggml_log_set(keep_log, nullptr);
    ggml_set_abort_callback(on_assertion);
    module.attr("ABI") = TRANSCRIBE_ABI;
    bind_devices(module);
    bind_tensors(module);
    bind_ops(module);
    bind_scheduler(module);
    bind_gguf(module);
    bind_bridge(module);
}
