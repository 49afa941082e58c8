#include "packed.h"

#include <ggml-cpu.h>

#include <vector>

namespace tuned {
namespace {

constexpr int64_t kRowsSampled = 256;  // for the centre

void read_row(const char * row, ggml_type type, float * to, int64_t count) {
    if (type == GGML_TYPE_F32) {
        std::memcpy(to, row, count * sizeof(float));
    } else if (type == GGML_TYPE_F16) {
        ggml_cpu_fp16_to_fp32(reinterpret_cast<const ggml_fp16_t *>(row), to, count);
    } else {
        ggml_get_type_traits(type)->to_float(row, to, count);
    }
}

// Rotated weights are close to normal, so few rows have a run that is too heavy, and those by little.
float quantize_int8(const float * values, float * work, int8_t * levels, int64_t count) {
    for (int limit = kLaneLimit;;) {
        const float scale = quantize<kLinearBlock>(values, work, levels, count, limit).scale;
        const int heaviest = kSumsInShorts ? heaviest_run(levels, count) : kRunLimit;
        if (heaviest <= kRunLimit || limit <= kAlwaysLight) return scale;  // a NaN stays heavy at any limit
        limit = limit * kRunLimit / heaviest;
    }
}

// A narrow weight is a level from 0 to 2^bits - 1, which stands for the odd number 2 * level - (2^bits - 1).
// Rotated weights are close to normal, so a row needs one scale, and the best one clips the tails.
float quantize_narrow(const float * values, float * work, int8_t * levels, int64_t count, int bits) {
    const int top = (1 << bits) - 1;
    const float largest = rotate<kLinearBlock>(values, work, count);
    auto level = [&](Floats x, float unit) {
        const Floats clipped = -max(splat(float(-top)), -max(Floats{}, x * (0.5f / unit) + 0.5f * top));
        return nearest(clipped);
    };
    float best_unit = 1e-30f, least_error = INFINITY;
    for (float share : {0.6f, 0.7f, 0.8f, 0.9f, 1.f}) {
        const float unit = std::max(share * largest / (top + 1), 1e-30f);
        Floats error{};
        for (int64_t i = 0; i < count; i += kLanes) {
            const Floats x = load<Floats>(work + i), miss = to_floats(2 * level(x, unit) - top) * unit - x;
            error += miss * miss;
        }
        if (sum_of(error) < least_error) least_error = sum_of(error), best_unit = unit;
    }
    for (int64_t i = 0; i < count; i += kLanes) store_bytes(levels + i, level(load<Floats>(work + i), best_unit));
    return best_unit / std::sqrt(float(kLinearBlock));
}

// Each eight vectors of levels become four of paired low nibbles and, for five bits, one of their high bits.
void narrow(const char * from, size_t size, char * to, int bits) {
    for (const char * end = from + size; from != end; from += 8 * sizeof(Words), to += bits * sizeof(Words)) {
        Words packed[5]{};
        for (int i = 0; i < 8; ++i) {
            const Words levels = load<Words>(from + i * sizeof(Words));
            packed[i / 2] |= (levels & 0x0f0f0f0f) << i % 2 * 4;
            packed[4] |= (levels >> 4 & 0x01010101) << i;
        }
        std::memcpy(to, packed, bits * sizeof(Words));
    }
}

template <int Bits>
void widen_bits(const char * from, char * to, size_t size) {
    static_assert((1 << Bits) - 1 <= kAlwaysLight);
    constexpr uint8_t lowest = uint8_t(kLaneOffset - ((1 << Bits) - 1));
    for (const char * end = to + size; to != end; to += 8 * sizeof(Words), from += Bits * sizeof(Words)) {
        UNROLLED_FOR (int i = 0; i < 8; ++i) {
            Words levels = load<Words>(from + i / 2 * sizeof(Words)) >> i % 2 * 4 & 0x0f0f0f0f;
            if constexpr (Bits == 5) levels |= (load<Words>(from + 4 * sizeof(Words)) >> i & 0x01010101) << 4;
            store(to + i * sizeof(Words), Octets(levels + levels) + lowest);
        }
    }
}

using High = HighBitsPanel;

// Each two vectors of bytes become one of their high bits and one of their low bits.
void split(const char * from, size_t size, char * high, char * low) {
    for (size_t at = 0; at < size / 2; at += sizeof(Words)) {
        const Words a = load<Words>(from + 2 * at), b = load<Words>(from + 2 * at + sizeof(Words));
        store(high + at, (a & High::mask) >> High::low_bits | (b & High::mask) << (4 - High::low_bits));
        store(low + at, (a & High::low_mask) | (b & High::low_mask) << 4);
    }
}

void join(const char * high, const char * low, char * to, size_t size) {
    for (size_t at = 0; at < size / 2; at += sizeof(Words)) {
        UNROLLED_FOR (int c = 0; c < 2; ++c) {
            const Words lows = load<Words>(low + at) >> 4 * c & High::low_mask;
            store(to + 2 * at + c * sizeof(Words), (High::columns<Words>(high + at, c) & High::mask) | lows);
        }
    }
}

}  // namespace

void PackedWeight::fill(const void * rows, ggml_type type) {
    const int64_t width = padded_inputs();
    const size_t row_size = ggml_row_size(type, inputs);
    std::vector<float> values(width), work(width);
    std::vector<int8_t> levels(width);
    std::vector<char> wide(is_narrow() ? widened_size() : 0);
    auto read = [&](int64_t output) {
        read_row(static_cast<const char *>(rows) + output * row_size, type, values.data(), inputs);
    };

    float * const mean = centre();
    const int64_t step = ceil_div(outputs, kRowsSampled);
    std::fill_n(mean, width, 0.f);
    for (int64_t output = 0; output < outputs && packing != Packing::Float; output += step) {
        read(output);
        for (int64_t i = 0; i < inputs; ++i) mean[i] += values[i] * (1.f / ceil_div(outputs, step));
    }

    for (int64_t output = 0; output < outputs; ++output) {
        read(output);
        for (int64_t i = 0; i < inputs; ++i) values[i] -= mean[i];
        char * to = panel(output / kPanelColumns);
        const int column = output % kPanelColumns;
        const bool ends_panel = column == kPanelColumns - 1 || output == outputs - 1;
        if (packing == Packing::Float) {
            put_column(to, column, values.data(), inputs);
        } else if (packing == Packing::Int8) {
            scales()[output] = quantize_int8(values.data(), work.data(), levels.data(), width);
            put_int8_column(is_split() ? wide.data() : to, column, levels.data(), width);
            if (is_split() && ends_panel) split(wide.data(), wide.size(), to, to + panels() * panel_size());
        } else {
            scales()[output] = quantize_narrow(values.data(), work.data(), levels.data(), width, int(packing));
            put_column(wide.data(), column, levels.data(), steps());
            if (ends_panel) narrow(wide.data(), wide.size(), to, int(packing));
        }
    }
}

void PackedWeight::unpack(int64_t output, float * to) const {
    const int64_t index = output / kPanelColumns, width = padded_inputs();
    std::vector<char> wide(is_narrow() ? widened_size() : 0);
    if (is_narrow()) widen(index, wide.data());
    const char * column = (is_narrow() ? wide.data() : panel(index)) + output % kPanelColumns * 4;
    if (packing == Packing::Float) {
        for (int64_t i = 0; i < inputs; ++i) to[i] = load<float>(column + i * kPanelStep);
        return;
    }
    // The Hadamard transform is its own inverse. The signs, which `rotate` applies first, here belong after it.
    const float scale = scales()[output] / std::sqrt(float(kLinearBlock));
    std::vector<float> values(width);
    for (int64_t i = 0; i < width; ++i) {
        const int8_t level = int8_t(column[i / 4 * kPanelStep + i % 4] - kLaneOffset);
        values[i] = level * scale * kSigns[i % kLinearBlock];
    }
    rotate<kLinearBlock>(values.data(), values.data(), width);
    for (int64_t i = 0; i < inputs; ++i) to[i] = values[i] * kSigns[i % kLinearBlock] + centre()[i];
}

void PackedWeight::widen(int64_t index, char * to) const {
    if (is_split()) return join(panel(index), panel(panels() + index), to, widened_size());
    (packing == Packing::Int4 ? widen_bits<4> : widen_bits<5>)(panel(index), to, widened_size());
}

}  // namespace tuned
