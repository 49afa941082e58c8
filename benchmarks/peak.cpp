// The most that two threads of this machine can do with the kernels' multiplication and addition, and read from memory.
// c++ -O2 -march=native -std=c++17 -pthread -I plugins/cpu/native benchmarks/peak.cpp -o peak && ./peak
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "short_tile.h"

using namespace tuned;
using Sum = std::conditional_t<kSumsInShorts, WrappingShorts, Ints>;

template <class Work>
double fastest(Work work) {
    double least = 1e9;
    for (int round = 0; round < 10; ++round) {
        const auto start = std::chrono::steady_clock::now();
        std::thread other(work, 1);
        work(0);
        other.join();
        least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return least;
}

int main() {
    constexpr int64_t steps = 10'000'000, sums = 12, bytes = 256 << 20;
    const std::vector<Ints> memory(2 * bytes / sizeof(Ints), splat(1));
    volatile int kept;
    const double arithmetic = fastest([&](int) {
        Sum sum[sums];
        UNROLLED_FOR (int i = 0; i < sums; ++i) sum[i] = Sum(memory[i]);
        Ints a = memory[sums];
        const Ints b = memory[sums + 1];
        for (int64_t step = 0; step < steps; ++step) {
            UNROLLED_FOR (int i = 0; i < sums; ++i) {
                if (kSumsInShorts) sum[i] += Sum(pair_products(a = opaque(a), b));
                else sum[i] = Sum(dot(Ints(sum[i]), a, b));
            }
        }
        UNROLLED_FOR (int i = 0; i < sums; ++i) kept = sum[i][0];
    });
    const double reading = fastest([&](int thread) {
        Ints sum{};
        for (size_t i = thread * memory.size() / 2; i < (thread + 1) * memory.size() / 2; ++i) sum += memory[i];
        kept = sum[0];
    });
    std::printf("%.0f GOPS, %.1f GB/s\n", 2e-9 * steps * sums * kLanes * 8 / arithmetic, 2e-9 * bytes / reading);
}
