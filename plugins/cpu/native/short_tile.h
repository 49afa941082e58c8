// The int8 tile for processors without a dot product, where widening to 32 bits takes as long as multiplying.
// Products are summed in 16 bits over a run of steps, and widened once. A column's levels are kept small to fit.
#pragma once

#include "tile.h"

namespace tuned {

constexpr bool kSumsInShorts = kLaneLimit == 63;
constexpr int kRunSteps = 4;
constexpr int kRunLimit = INT16_MAX / 127;                 // for heaviest_run, since a row's levels reach 127
constexpr int kAlwaysLight = kRunLimit / (2 * kRunSteps);  // levels up to this cannot exceed it

// Adds up each run's steps in 16 bits, and leaves the two sums in each of its lanes.
INLINE WrappingShorts sum_runs(Shorts pairs) {
    const auto fold = [](Ints a, Ints b) { return Ints(WrappingShorts(a) + WrappingShorts(b)); };
    const Ints halves = fold(Ints(pairs), exchange<1>(Ints(pairs), Ints(pairs)));
    return WrappingShorts(fold(halves, exchange<2>(halves, halves)));
}

// The largest sum of magnitudes among a column's runs.
INLINE int heaviest_run(const int8_t * levels, int64_t count) {
    WrappingShorts heaviest{};
    for (int64_t i = 0; i < count; i += sizeof(Ints)) {
        const SignedOctets x = load<SignedOctets>(levels + i);
        const WrappingShorts sums = sum_runs(pair_products(Ints(x < 0 ? -x : x), splat(0x01010101)));
        heaviest = sums > heaviest ? sums : heaviest;
    }
    int most = 0;
    for (int lane = 0; lane < 2 * kLanes; ++lane) most = std::max<int>(most, heaviest[lane]);
    return most;
}

// After a row, writes for each run the two sums to start from, which cancel the panel's kLaneOffset modulo 2^16.
INLINE void append_run_starts(int8_t * row, int64_t count) {
    for (int64_t i = 0; i < count; i += sizeof(Ints)) {
        const Ints starts =
            Ints(-sum_runs(pair_products(splat(int32_t(kLaneOffset * 0x01010101u)), load<Ints>(row + i))));
        UNROLLED_FOR (int lane = 0; lane < kLanes; lane += kRunSteps)
            store<int32_t>(row + count + (i + 4 * lane) / kRunSteps, starts[lane]);
    }
}

// As multiply_tile with prefetching, for sums that start from zero. Regrouped, a run would not fit the registers.
template <int Rows>
INLINE void multiply_short_tile(Ints (&sums)[Rows][kTileVectors], const char * panel, const char * rows,
                                int64_t row_stride, int64_t steps, const char * ahead) {
    const char *const end = panel + steps * kPanelStep, *starts = rows + steps * 4;
    for (; panel != end; starts += 4) {
        WrappingShorts run[Rows][kTileVectors];
        UNROLLED_FOR (int r = 0; r < Rows; ++r) {
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c)
                run[r][c] = WrappingShorts(splat(load<int32_t>(starts + r * row_stride)));
        }
        UNROLLED_FOR (int step = 0; step < kRunSteps; ++step, panel += kPanelStep, rows += 4) {
            Ints columns[kTileVectors];
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) columns[c] = WholePanel::columns<Ints>(panel, c);
            UNROLLED_FOR (int r = 0; r < Rows; ++r) {
                const Ints row = splat(load<int32_t>(rows + r * row_stride));
                UNROLLED_FOR (int c = 0; c < kTileVectors; ++c)
                    run[r][c] = opaque(run[r][c] + WrappingShorts(pair_products(columns[c], row)));
            }
        }
        UNROLLED_FOR (int r = 0; r < Rows; ++r) {
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) sums[r][c] += add_halves(Shorts(run[r][c]));
        }
        constexpr int share = kRunSteps * kPanelStep / kTileVectors;
        UNROLLED_FOR (int line = 0; line < share; line += kCacheLine) __builtin_prefetch(ahead + line, 0, 2);
        ahead += share;
    }
}

}  // namespace tuned
