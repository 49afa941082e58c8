// What the plugin's Python gives the backend before it starts. bridge.py has the same structures.
#pragma once

#include <ggml-backend.h>

#include <cstdint>
#include <string>

namespace qnn {

struct OpRule {
    const char * name;        // as ggml_op_desc gives it
    int32_t sources;          // at most
    int32_t rank;             // at most
    int32_t takes_views;      // whether a source may be strided
    int32_t broadcasts_from;  // from this axis on, each source's length is 1 or the longest
    uint32_t zero_params;     // a bit for each op parameter that must be zero
    int64_t elements;         // at most, in any source and in the result
};

struct DeviceRow {
    const char * description;
    int32_t type;
};

// Returns zero and writes a message if it fails.
using Callback = int (*)(const char * verb, void * backend, const char * text, char * message, size_t room);

struct Setup {
    const OpRule * ops;
    size_t op_count;
    const DeviceRow * devices;
    size_t device_count;
    Callback call;
};

// Null if the table covers this node.
const char * why_declined(const Setup & setup, const ggml_tensor * node);

// A split as JSON, for split.py.
std::string describe(const ggml_cgraph * graph);

// Changes each time that a weight is written. Zero for anything but a weight in our own buffers.
uintptr_t weight_version(const ggml_tensor * tensor);

inline const ggml_tensor * root_of(const ggml_tensor * tensor) { return tensor->view_src ? tensor->view_src : tensor; }

}  // namespace qnn
