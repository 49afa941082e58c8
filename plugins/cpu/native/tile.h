// The register tile under every matrix product.
//
// One operand is a panel: for each step along the inner axis, kTileVectors vectors with one column in each lane.
// The other has rows, from which four bytes (one float, or four int8 values) are broadcast at each step.
#pragma once

#include "vector_math.h"

namespace tuned {

constexpr int kPanelColumns = kTileVectors * kLanes;
constexpr int kPanelStep = kPanelColumns * 4;  // bytes
constexpr int kCacheLine = 64;

INLINE Ints multiply_add(Ints sum, Ints columns, const char * row) {
    return dot(sum, columns, splat(load<int32_t>(row)));
}
INLINE Floats multiply_add(Floats sum, Floats columns, const char * row) { return sum + columns * load<float>(row); }

struct WholePanel {
    static constexpr int step = kPanelStep;
    template <class V>
    static INLINE V columns(const char * at, int c) {
        return load<V>(at + c * sizeof(V));
    }
};

// The high four bits of each byte, with two vectors in one. The low bits are taken to be in the middle of their range.
struct HighBitsPanel {
    static constexpr int step = kPanelStep / 2, low_bits = kLaneLimit == 127 ? 4 : 3;
    static constexpr uint32_t low_mask = ((1 << low_bits) - 1) * 0x01010101u, mask = 0x0f0f0f0fu << low_bits;
    template <class V>
    static INLINE V columns(const char * at, int c) {
        const Words pair = load<Words>(at + c / 2 * sizeof(V));
        return V(((c % 2 ? pair >> (4 - low_bits) : pair << low_bits) & mask) | 0x01010101u << (low_bits - 1));
    }
};

// With Prefetch, one line is requested at each step, from `ahead` on. A tile of one or two rows is alone on its
// panel and bound by memory, so it asks for all that lies a little further on.
template <bool Prefetch = false, class Panel = WholePanel, class V, int Rows>
INLINE void multiply_tile(V (&sums)[Rows][kTileVectors], const char * panel, const char * rows, int64_t row_stride,
                          int64_t step_stride, int64_t steps, const char * ahead = nullptr) {
    const char * const end = panel + steps * Panel::step;
#pragma GCC unroll 2
    do {
        V columns[kTileVectors];
        UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) columns[c] = Panel::template columns<V>(panel, c);
        UNROLLED_FOR (int r = 0; r < Rows; ++r) {
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
                sums[r][c] = multiply_add(sums[r][c], columns[c], rows + r * row_stride);
            }
        }
        if constexpr (Prefetch && Rows <= 2) {
            UNROLLED_FOR (int line = 0; line < Panel::step; line += kCacheLine) __builtin_prefetch(panel + 4096 + line);
        } else if constexpr (Prefetch) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += kPanelStep / kTileVectors;
        }
        rows += step_stride;
        panel += Panel::step;
    } while (panel != end);
}

// Writes `steps` groups of four bytes as one column of a panel.
inline void put_column(char * panel, int column, const void * values, int64_t steps) {
    for (int64_t step = 0; step < steps; ++step) {
        store(panel + step * kPanelStep + column * 4, load<uint32_t>(static_cast<const char *>(values) + step * 4));
    }
}

// The same for signed bytes within kLaneLimit, which a panel holds plus kLaneOffset.
inline void put_int8_column(char * panel, int column, int8_t * values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = int8_t(values[i] + kLaneOffset);
    put_column(panel, column, values, count / 4);
}

// Calls body(std::integral_constant<int, count>) for a count from 1 to Most.
template <int Most, class Body>
INLINE void with_constant(int64_t count, Body && body) {
    if constexpr (Most > 1) {
        if (count < Most) return with_constant<Most - 1>(count, body);
    }
    body(std::integral_constant<int, Most>());
}

}  // namespace tuned
