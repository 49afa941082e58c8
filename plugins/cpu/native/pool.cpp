#include "pool.h"

#include <chrono>
#include <system_error>

namespace tuned {
namespace {

constexpr std::chrono::microseconds kSpinTime{1000};  // long enough to bridge two decoder steps
constexpr int kSpinsAtOnce = 128;

}  // namespace

template <class Condition>
void Pool::Signal::wait(Condition condition, bool yields) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
        for (int spin = 0; spin < kSpinsAtOnce; ++spin) {
            if (condition()) return;
            relax();
        }
        if (yields) std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wakeup_.wait(lock, condition);
    --sleepers_;
}

void Pool::Signal::notify() {
    if (!sleepers_) return;
    std::lock_guard lock(mutex_);
    wakeup_.notify_all();
}

bool Pool::Share::is_empty() const {
    const uint64_t now = span;
    return now >> 32 == uint32_t(now);
}

int64_t Pool::Share::take(bool from_back) {
    for (uint64_t now = span; now >> 32 != uint32_t(now);) {
        if (span.compare_exchange_weak(now, from_back ? now - 1 : now + (1ull << 32)))
            return from_back ? uint32_t(now) - 1 : now >> 32;
    }
    return -1;
}

Pool::Pool(int threads) : shares_(threads) {
    try {
        for (int thread = 1; thread < threads; ++thread) {
            helpers_.emplace_back([this, thread] {
                while (on_offer_.wait([&] { return !shares_[thread].is_empty() || stopping_; }, true), !stopping_)
                    take_tasks(thread);
            });
        }
    } catch (const std::system_error &) {
        // The system allows no more threads, and any number of them gives the same result.
    }
}

Pool::~Pool() {
    stopping_ = true;
    on_offer_.notify();
    for (std::thread & helper : helpers_) helper.join();
}

void Pool::run(const Job & job, const JobMemory & memory) {
    if (job.tasks == 1 || helpers_.empty()) {
        Worker worker{memory.scratch};
        for (int64_t task = 0; task < job.tasks; ++task) job.run(task, worker, memory.shared);
        return;
    }
    job_ = &job, memory_ = memory, offered_ += job.tasks;
    const int64_t threads = shares_.size();
    for (int64_t thread = threads - 1; thread >= 0; --thread) {
        const uint64_t first = ceil_div(job.tasks * thread, threads), end = ceil_div(job.tasks * (thread + 1), threads);
        shares_[thread].span.store(first << 32 | end, std::memory_order_release);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // or a helper that is just going to sleep could be missed
    on_offer_.notify();
    take_tasks(0);
    if (finished_ != offered_) on_finish_.wait([&] { return finished_ == offered_; }, false);
}

// Until its count is added, the job cannot end, so every task that a thread takes here is of one job.
void Pool::take_tasks(size_t thread) {
    Worker worker{};
    int64_t count = 0;
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
        for (int64_t task; (task = shares_[(thread + turn) % shares_.size()].take(turn > 0)) >= 0; ++count) {
            worker.scratch = memory_.scratch + thread * memory_.scratch_size;
            job_->run(task, worker, memory_.shared);
        }
    }
    if (count) finished_ += count;
    if (count && thread) on_finish_.notify();
}

}  // namespace tuned
