#include "buffers.h"

#include <ggml-backend-impl.h>

#include <deque>
#include <iterator>
#include <stdexcept>

#include "pages.h"

namespace tuned {
namespace {

struct Buffer {
    Pages pages;
    std::deque<PackedWeight> weights;
    size_t used = 0;
};

struct PackedType {
    const char * name;
    Packing packing;
};

constexpr PackedType kPackedTypes[] = {{"packed-int4", Packing::Int4},
                                       {"packed-int5", Packing::Int5},
                                       {"packed-int8", Packing::Int8},
                                       {"packed-float32", Packing::Float}};

Buffer & state(ggml_backend_buffer_t buffer) { return *static_cast<Buffer *>(buffer->context); }
char * bytes(const ggml_tensor * tensor) { return static_cast<char *>(tensor->data); }

PackedWeight describe(ggml_backend_buffer_type_t type, const ggml_tensor * tensor) {
    Packing packing = static_cast<const PackedType *>(type->context)->packing;
    // A vocabulary also gives the tokens' embeddings, and a step reads only four bits of it in any case.
    if (ggml_nrows(tensor) >= kLeastVocabulary) packing = std::max(packing, Packing::Int8);
    return {packing, tensor->ne[0], ggml_nrows(tensor)};
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size, ggml_backend_buffer_i interface) {
    interface.free_buffer = [](ggml_backend_buffer_t buffer) { delete &state(buffer); };
    interface.get_base = [](ggml_backend_buffer_t buffer) -> void * { return state(buffer).pages.data(); };
    interface.clear = [](ggml_backend_buffer_t buffer, uint8_t value) {
        Pages & pages = state(buffer).pages;
        value ? void(std::memset(pages.data(), value, pages.size())) : pages.reset();
    };
    try {
        Pages pages(size);
        auto * buffer = new Buffer;
        buffer->pages = std::move(pages);
        return ggml_backend_buffer_init(type, interface, buffer, size);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

ggml_backend_buffer_t allocate_host(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_i interface{};
    interface.set_tensor = [](ggml_backend_buffer_t, ggml_tensor * tensor, const void * from, size_t offset,
                              size_t count) { std::memcpy(bytes(tensor) + offset, from, count); };
    interface.get_tensor = [](ggml_backend_buffer_t, const ggml_tensor * tensor, void * to, size_t offset,
                              size_t count) { std::memcpy(to, bytes(tensor) + offset, count); };
    return allocate(type, size, interface);
}

// ggml reserves at least a tensor's unpacked size. The packed forms lie side by side at the start of the buffer,
// and the rest of it is never touched.
ggml_backend_buffer_t allocate_packed(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_i interface{};
    interface.init_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor * tensor) {
        if (tensor->view_src) return GGML_STATUS_SUCCESS;
        Buffer & self = state(buffer);
        PackedWeight & weight = self.weights.emplace_back(describe(buffer->buft, tensor));
        weight.data = self.pages.data() + self.used;
        self.used += round_up(weight.size(), kCacheLine);
        tensor->extra = &weight;
        return GGML_STATUS_SUCCESS;
    };
    interface.set_tensor = [](ggml_backend_buffer_t, ggml_tensor * tensor, const void * from, size_t, size_t count) {
        const bool real = tensor->type == GGML_TYPE_F32 || ggml_get_type_traits(tensor->type)->to_float;
        if (!real || tensor->view_src || count != ggml_nbytes(tensor)) {
            throw std::invalid_argument("a packed weight is written whole, as real numbers");
        }
        static_cast<PackedWeight *>(tensor->extra)->fill(from, tensor->type);
    };
    interface.get_tensor = [](ggml_backend_buffer_t, const ggml_tensor *, void *, size_t, size_t) {
        throw std::invalid_argument("a packed weight can only be multiplied by or looked up in, on the CPU");
    };
    return allocate(type, size, interface);
}

size_t alignment(ggml_backend_buffer_type_t) { return kCacheLine; }

}  // namespace

ggml_backend_buffer_type_t host_buffer_type(ggml_backend_dev_t device) {
    static ggml_backend_buffer_type type = [&] {
        ggml_backend_buffer_type host{{}, device, nullptr};
        host.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU"; };
        host.iface.alloc_buffer = allocate_host;
        host.iface.get_alignment = alignment;
        host.iface.is_host = [](ggml_backend_buffer_type_t) { return true; };
        return host;
    }();
    return &type;
}

ggml_backend_buffer_type_t * packed_buffer_types(ggml_backend_dev_t device) {
    constexpr size_t count = std::size(kPackedTypes);
    static ggml_backend_buffer_type types[count];
    static std::array<ggml_backend_buffer_type_t, count + 1> list = [&] {
        std::array<ggml_backend_buffer_type_t, count + 1> pointers{};
        for (size_t i = 0; i < count; ++i) {
            ggml_backend_buffer_type & type = *(pointers[i] = &types[i]);
            type = {{}, device, const_cast<PackedType *>(&kPackedTypes[i])};
            type.iface.get_name = [](ggml_backend_buffer_type_t t) {
                return static_cast<PackedType *>(t->context)->name;
            };
            type.iface.alloc_buffer = allocate_packed;
            type.iface.get_alignment = alignment;
            type.iface.get_alloc_size = [](ggml_backend_buffer_type_t t, const ggml_tensor * tensor) {
                return std::max(ggml_nbytes(tensor), describe(t, tensor).size());
            };
        }
        return pointers;
    }();
    return list.data();
}

bool is_packed(ggml_backend_buffer_type_t type) { return type->iface.alloc_buffer == allocate_packed; }

const PackedWeight * packed_weight(const ggml_tensor * tensor) {
    if (tensor && tensor->view_src) tensor = tensor->view_src;
    return tensor && tensor->buffer && is_packed(tensor->buffer->buft) ? static_cast<PackedWeight *>(tensor->extra)
                                                                       : nullptr;
}

}  // namespace tuned
