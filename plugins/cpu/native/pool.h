// Threads that help the caller through one job after another.
//
// A job ends when its tasks do, and not when every thread has arrived, as it would at a barrier. So a helper that the
// system has put aside delays nothing unless it holds a task, and a job of one task costs no synchronisation at all.
// Each thread starts on the same share of every job, and so finds its rows and weights in its own cache.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "job.h"
#include "tile.h"

namespace tuned {

struct JobMemory {
    char *shared, *scratch;
    size_t scratch_size;  // for each thread
};

class Pool {
  public:
    explicit Pool(int threads);
    ~Pool();

    void run(const Job & job, const JobMemory & memory);

  private:
    // Spins for a while, since most waits are far shorter than waking up takes, and then sleeps.
    class Signal {
      public:
        template <class Condition>
        void wait(Condition condition, bool yields);
        void notify();

      private:
        std::atomic<int> sleepers_{0};
        std::mutex mutex_;
        std::condition_variable wakeup_;
    };

    // A run of tasks, as its first and its end in one word. Its owner takes from the front, and others from the back.
    struct alignas(kCacheLine) Share {
        std::atomic<uint64_t> span{0};
        bool is_empty() const;
        int64_t take(bool from_back);  // -1 if there is none
    };

    void take_tasks(size_t thread);

    std::vector<Share> shares_;
    // These two stay as they are while any task is unfinished.
    const Job * job_ = nullptr;
    JobMemory memory_{};
    alignas(kCacheLine) std::atomic<int64_t> finished_{0};  // tasks, of all jobs
    alignas(kCacheLine) std::atomic<bool> stopping_{false};
    Signal on_offer_, on_finish_;
    std::vector<std::thread> helpers_;
    alignas(kCacheLine) int64_t offered_ = 0;
};

}  // namespace tuned
