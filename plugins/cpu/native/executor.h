// Runs a graph on ggml's thread pool, with tuned jobs standing in for the nodes that they cover.
#pragma once

#include <ggml-cpu.h>

#include "pages.h"

namespace tuned {

class Executor {
  public:
    Executor() = default;
    Executor(const Executor &) = delete;
    ~Executor();

    void set_threads(int threads);
    void set_abort_callback(ggml_abort_callback callback, void * data);
    ggml_status compute(const ggml_cgraph * graph);

  private:
    int threads_ = 1;
    ggml_threadpool * pool_ = nullptr;
    ggml_abort_callback abort_ = nullptr;
    void * abort_data_ = nullptr;
    Pages memory_;
};

}  // namespace tuned
