// Reading the header of a GGUF file.
#include <algorithm>
#include <tuple>

#include "handles.h"
#include "teardown.h"

namespace transcribe {
namespace {

// Returns the string fields, and each tensor's name, type, extents and offset in the file.
auto read_header(const std::string & path) {
    take_log();
    const std::unique_ptr<gguf_context, FreeGguf> file(gguf_init_from_file(path.c_str(), {true, nullptr}));
    if (!file) throw std::invalid_argument("it has no valid GGUF header");
    std::map<std::string, std::string> fields;
    for (int64_t index = 0; index < gguf_get_n_kv(file.get()); ++index) {
        if (gguf_get_kv_type(file.get(), index) == GGUF_TYPE_STRING) {
            fields[gguf_get_key(file.get(), index)] = gguf_get_val_str(file.get(), index);
        }
    }
    std::vector<std::tuple<std::string, int, Extents, size_t>> tensors;
    for (int64_t index = 0; index < gguf_get_n_tensors(file.get()); ++index) {
        Extents extents;
        std::copy_n(gguf_get_tensor_ne(file.get(), index), 4, extents.begin());
        tensors.emplace_back(gguf_get_tensor_name(file.get(), index), gguf_get_tensor_type(file.get(), index), extents,
                             gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), index));
    }
    return std::pair(fields, tensors);
}

}  // namespace

void bind_gguf(py::module_ & module) { module.def("read_gguf_header", &read_header, CheckedWithoutGil()); }

}  // namespace transcribe
