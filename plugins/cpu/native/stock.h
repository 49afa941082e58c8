// ggml's own kernels, for the nodes that no tuned one covers.
#pragma once

#include <ggml-cpu.h>

#include "job.h"
#include "pages.h"

namespace tuned {

// Covers the ops whose parts never wait for each other, and which can therefore be tasks.
bool add_stock_op(Jobs & jobs, ggml_tensor * node, int threads);

// Runs any other node on ggml's own thread pool, which most models never need.
class StockPool {
  public:
    explicit StockPool(int threads) : threads_(threads) {}
    StockPool(const StockPool &) = delete;
    ~StockPool() { ggml_threadpool_free(pool_); }

    void compute(ggml_tensor * node);

  private:
    int threads_;
    ggml_threadpool * pool_ = nullptr;
    Pages work_;
};

}  // namespace tuned
