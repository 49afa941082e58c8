// A kernel's work, as tasks that the pool's threads take in any order.
#pragma once

#include <ggml.h>

#include <functional>
#include <vector>

namespace tuned {

constexpr int64_t kValuesInTask = 1 << 14;  // of a cheap op; fewer are not worth handing to another thread

// What one thread keeps from task to task within a job.
struct Worker {
    char * scratch;
    int64_t holds = -1;  // the kernel's own tag for what is in `scratch`
};

struct Job {
    int64_t tasks;
    size_t scratch;  // bytes for each thread
    size_t shared;   // bytes common to all threads, kept for the next job
    std::function<void(int64_t task, Worker & worker, char * shared)> run;
};

using Jobs = std::vector<Job>;

template <class T = float>
T * row_at(const ggml_tensor * t, int64_t i1, int64_t i2, int64_t i3) {
    return reinterpret_cast<T *>(static_cast<char *>(t->data) + i1 * t->nb[1] + i2 * t->nb[2] + i3 * t->nb[3]);
}

// Rows are counted across the three outer axes.
template <class T = float>
T * row_at(const ggml_tensor * t, int64_t row) {
    if (row < t->ne[1]) return row_at<T>(t, row, 0, 0);
    const int64_t plane = row / t->ne[1];
    return row_at<T>(t, row % t->ne[1], plane % t->ne[2], plane / t->ne[2]);
}

inline bool has_float_rows(const ggml_tensor * t) { return t->type == GGML_TYPE_F32 && t->nb[0] == sizeof(float); }

}  // namespace tuned
