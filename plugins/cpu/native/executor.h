// Turns a graph into jobs, and runs them.
#pragma once

#include <optional>

#include "pages.h"
#include "pool.h"
#include "stock.h"

namespace tuned {

class Executor {
  public:
    void set_threads(int threads);
    void set_abort_callback(ggml_abort_callback callback, void * data);
    ggml_status compute(const ggml_cgraph * graph);

  private:
    Jobs plan(const ggml_cgraph * graph);
    JobMemory reserve(const Jobs & jobs);

    int threads_ = 1;
    std::optional<Pool> pool_;
    std::optional<StockPool> stock_;
    ggml_abort_callback abort_ = nullptr;
    void * abort_data_ = nullptr;
    Pages memory_;
};

}  // namespace tuned
