// The device's buffer types: plain host memory, and one type for each packing of weights.
#pragma once

#include <ggml-backend.h>

#include "packed.h"

namespace tuned {

ggml_backend_buffer_type_t host_buffer_type(ggml_backend_dev_t device);

// Ends with a null pointer.
ggml_backend_buffer_type_t * packed_buffer_types(ggml_backend_dev_t device);

bool is_packed(ggml_backend_buffer_type_t type);

// Null unless the tensor, or the one that it views, is in a packed buffer.
const PackedWeight * packed_weight(const ggml_tensor * tensor);

}  // namespace tuned
