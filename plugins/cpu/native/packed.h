// Weight matrices in the layout that the linear kernel reads: panels of kPanelColumns output channels.
#pragma once

#include <ggml.h>

#include "quantize.h"
#include "short_tile.h"

namespace tuned {

// The value is the number of bits for each weight.
enum class Packing { Int4 = 4, Int5 = 5, Int8 = 8, Float = 32 };

constexpr int64_t kLeastVocabulary = 1 << 15;

struct PackedWeight {
    Packing packing;
    int64_t inputs, outputs;
    char * data = nullptr;  // every panel, one scale for each output, then the centre

    int64_t padded_inputs() const { return round_up(inputs, kLinearBlock); }
    int64_t steps() const { return packing == Packing::Float ? inputs : padded_inputs() / 4; }
    int64_t panels() const { return ceil_div(outputs, kPanelColumns); }
    int64_t stored_panels() const { return is_split() ? 2 * panels() : panels(); }
    // A vocabulary keeps the high four bits of each weight apart from the rest, since they alone settle most logits.
    bool is_split() const { return packing == Packing::Int8 && outputs >= kLeastVocabulary; }
    bool is_narrow() const { return packing < Packing::Int8 || is_split(); }
    size_t widened_size() const { return steps() * kPanelStep; }
    size_t panel_size() const {
        return is_narrow() ? widened_size() / 8 * (is_split() ? 4 : int(packing)) : widened_size();
    }
    char * panel(int64_t index) const { return data + index * panel_size(); }
    float * scales() const { return reinterpret_cast<float *>(panel(stored_panels())); }
    // What all rows have in common is kept out of the rounding. In a vocabulary, that is most of each row.
    float * centre() const { return scales() + panels() * kPanelColumns; }
    size_t size() const {
        return stored_panels() * panel_size() + (panels() * kPanelColumns + padded_inputs()) * sizeof(float);
    }

    // Reads the whole matrix from rows of any real ggml type.
    void fill(const void * rows, ggml_type type);

    // Writes one output's weights, as they were rounded.
    void unpack(int64_t output, float * to) const;

    // Writes a narrow panel as the bytes that the tile reads.
    void widen(int64_t index, char * to) const;
};

}  // namespace tuned
