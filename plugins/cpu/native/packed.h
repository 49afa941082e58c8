// Weight matrices in the layout that the linear kernel reads: panels of kPanelColumns output channels.
#pragma once

#include <ggml.h>

#include "quantize.h"
#include "tile.h"

namespace tuned {

enum class Packing { Int8, Float };

struct PackedWeight {
    Packing packing;
    int64_t inputs, outputs;
    char * data = nullptr;  // every panel, then one scale for each output

    int64_t padded_inputs() const { return round_up(inputs, kLinearBlock); }
    int64_t steps() const { return packing == Packing::Float ? inputs : padded_inputs() / 4; }
    int64_t panels() const { return ceil_div(outputs, kPanelColumns); }
    size_t panel_size() const { return steps() * kPanelStep; }
    char * panel(int64_t index) const { return data + index * panel_size(); }
    float * scales() const { return reinterpret_cast<float *>(panel(panels())); }
    size_t size() const { return panels() * (panel_size() + kPanelColumns * sizeof(float)); }

    // Reads the whole matrix from rows of any real ggml type.
    void fill(const void * rows, ggml_type type);
};

}  // namespace tuned
