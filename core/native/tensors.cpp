// Creating tensors, giving them memory and moving their bytes.
#include <ggml-alloc.h>

#include <algorithm>
#include <cstring>

#include "handles.h"

namespace transcribe {
namespace {

constexpr size_t kHostAlignment = 32;

ggml_type checked_type(int type) {
    require(type >= 0 && type < GGML_TYPE_COUNT && ggml_blck_size(ggml_type(type)) > 0, "unknown tensor type");
    return ggml_type(type);
}

std::shared_ptr<Context> new_context(size_t tensors) {
    require(tensors <= 1 << 20, "too many tensors");
    auto context = std::make_shared<Context>();
    context->raw =
        ggml_init({tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(4 * tensors, false), nullptr, true});
    return context;
}

Node new_tensor(const std::shared_ptr<Context> & context, int type, const Extents & extents) {
    double elements = 1;
    for (int64_t extent : extents) {
        require(extent > 0, "every dimension must be positive");
        elements *= extent;
    }
    require(elements < 1e15, "the tensor is too large");
    require(extents[0] % ggml_blck_size(checked_type(type)) == 0, "a row must be whole blocks of its type");
    ++context->references;
    return {context, ggml_new_tensor(alive(context->raw), ggml_type(type), 4, extents.data())};
}

ggml_backend_buffer_type_t find_buffer_type(ggml_backend_t backend, const std::optional<std::string> & name) {
    if (!name) return ggml_backend_get_default_buffer_type(backend);
    ggml_backend_dev_t device = ggml_backend_get_device(backend);
    auto list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
    for (auto * type = list ? list(device) : nullptr; type && *type; ++type) {
        if (*name == ggml_backend_buft_name(*type)) return *type;
    }
    throw std::invalid_argument("the device has no buffer type named " + *name);
}

void allocate(Context & context, const Backend & backend, const std::optional<std::string> & type, bool weights) {
    require(!context.buffer, "already allocated");
    context.buffer =
        ggml_backend_alloc_ctx_tensors_from_buft(alive(context.raw), find_buffer_type(alive(backend.raw), type));
    if (!context.buffer) out_of_memory();
    if (weights) {
        ggml_backend_buffer_set_usage(context.buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    } else {
        ggml_backend_buffer_clear(context.buffer, 0);
    }
}

// Gives every tensor memory of its own, with at least `gap` bytes on each side. Returns all of it as one tensor.
Node allocate_apart(const std::shared_ptr<Context> & context, const Backend & backend, size_t gap) {
    require(!context->buffer && gap <= 1 << 20, "already allocated, or the gap is too large");
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(alive(backend.raw));
    const size_t alignment = ggml_backend_buft_get_alignment(type);
    std::vector<std::pair<ggml_tensor *, size_t>> offsets;
    size_t size = GGML_PAD(gap, alignment);
    for (auto * t = ggml_get_first_tensor(alive(context->raw)); t; t = ggml_get_next_tensor(context->raw, t)) {
        offsets.emplace_back(t, size);
        if (!t->view_src) size += GGML_PAD(ggml_backend_buft_get_alloc_size(type, t) + gap, alignment);
    }
    const Node whole = new_tensor(context, GGML_TYPE_I8, {int64_t(size), 1, 1, 1});
    offsets.emplace_back(whole.raw, 0);
    context->buffer = ggml_backend_buft_alloc_buffer(type, ggml_backend_buft_get_alloc_size(type, whole.raw));
    if (!context->buffer) out_of_memory();
    char * const base = static_cast<char *>(ggml_backend_buffer_get_base(context->buffer));
    for (const auto & [tensor, offset] : offsets) {
        tensor->view_src ? ggml_backend_view_init(tensor)
                         : ggml_backend_tensor_alloc(context->buffer, tensor, base + offset);
    }
    return whole;
}

size_t byte_count(const py::buffer_info & bytes) {
    require(PyBuffer_IsContiguous(bytes.view(), 'C'), "the array must be contiguous");
    return bytes.size * bytes.itemsize;
}

// Makes weights of bytes that are already in host memory, such as a mapped file.
void borrow(Context & context, const py::buffer & memory, const std::vector<std::pair<Node, size_t>> & offsets) {
    require(!context.buffer, "already allocated");
    auto bytes = std::make_unique<py::buffer_info>(memory.request());
    const size_t size = byte_count(*bytes);
    for (const auto & [node, offset] : offsets) {
        require(node.context.get() == &context, "the tensor belongs to another context");
        require(offset % kHostAlignment == 0, "misaligned tensor");
        require(offset <= size && ggml_nbytes(node.get()) <= size - offset, "a tensor lies outside the memory");
    }
    context.buffer = ggml_backend_cpu_buffer_from_ptr(bytes->ptr, size);
    ggml_backend_buffer_set_usage(context.buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    for (const auto & [node, offset] : offsets) {
        ggml_backend_tensor_alloc(context.buffer, node.raw, static_cast<char *>(bytes->ptr) + offset);
    }
    context.borrowed = std::move(bytes);
}

ggml_tensor * with_memory(const Node & node) {
    ggml_tensor * tensor = node.get();
    for (const auto & source : node.context->sources) alive(source->raw);
    require(tensor->buffer && tensor->data, "the tensor has no memory: it is not allocated, or no output uses it");
    require(ggml_is_contiguous(tensor), "the tensor is not contiguous");
    return tensor;
}

void write(const Node & node, const py::buffer & source) {
    const py::buffer_info bytes = source.request();
    ggml_tensor * tensor = with_memory(node);
    require(!node.context->borrowed, "the tensor is read-only");
    require(byte_count(bytes) == ggml_nbytes(tensor), "the array's size is not the tensor's");
    if (auto limit = node.context->limits.find(tensor); limit != node.context->limits.end()) {
        const auto * rows = static_cast<const int32_t *>(bytes.ptr);
        const auto [least, most] = std::minmax_element(rows, rows + ggml_nelements(tensor));
        if (*least < 0 || *most >= limit->second) throw std::out_of_range("a row number is outside its table");
    }
    // Giving up the GIL for a small copy would cost more than the copy.
    std::optional<py::gil_scoped_release> unlocked;
    if (ggml_nbytes(tensor) > 1 << 18) unlocked.emplace();
    ggml_backend_tensor_set(tensor, bytes.ptr, 0, ggml_nbytes(tensor));
}

void read(const Node & node, const py::buffer & target) {
    const py::buffer_info bytes = target.request(true);
    ggml_tensor * tensor = with_memory(node);
    require(byte_count(bytes) == ggml_nbytes(tensor), "the array's size is not the tensor's");
    ggml_backend_tensor_get(tensor, bytes.ptr, 0, ggml_nbytes(tensor));
}

ggml_tensor flat_view(ggml_tensor * tensor, size_t offset, size_t size) {
    require(offset <= ggml_nbytes(tensor) && size <= ggml_nbytes(tensor) - offset, "the copy does not fit");
    ggml_tensor part{};
    part.type = tensor->type;
    std::fill_n(part.ne, 4, 1);
    std::fill_n(part.nb, 4, size);
    part.nb[0] = ggml_type_size(part.type);
    part.ne[0] = size / part.nb[0] * ggml_blck_size(part.type);
    part.view_src = tensor->view_src ? tensor->view_src : tensor;
    part.view_offs = tensor->view_offs + offset;
    ggml_backend_view_init(&part);
    return part;
}

// Copies `source`, on whichever device it is, in equal pieces that go `stride` bytes apart from a byte offset on.
void copy_into(const Node & target, size_t offset, const Node & source, size_t pieces, size_t stride) {
    ggml_tensor * whole = with_memory(target);
    ggml_tensor * from = with_memory(source);
    require(!target.context->borrowed, "the tensor is read-only");
    require(whole->type == from->type && pieces && ggml_nrows(from) % pieces == 0, "cannot copy between these tensors");
    const size_t size = ggml_nbytes(from) / pieces;
    for (size_t piece = 0; piece < pieces; ++piece) {
        ggml_tensor in = flat_view(from, piece * size, size), out = flat_view(whole, offset + piece * stride, size);
        ggml_backend_tensor_copy(&in, &out);
    }
}

// Converts rows of `width` values from one type to another.
void convert(const py::buffer & source, int from, const py::buffer & target, int to, int64_t width) {
    const py::buffer_info in = source.request(), out = target.request(true);
    const ggml_type_traits & reader = *ggml_get_type_traits(checked_type(from));
    require(width > 0 && width % reader.blck_size == 0 && width % ggml_blck_size(checked_type(to)) == 0,
            "a row must be whole blocks of its type");
    require(from == GGML_TYPE_F32 || reader.to_float, "cannot convert from this type");
    const size_t in_row = ggml_row_size(ggml_type(from), width), out_row = ggml_row_size(ggml_type(to), width);
    const size_t rows = byte_count(in) / in_row;
    require(byte_count(in) == rows * in_row && byte_count(out) == rows * out_row, "the arrays' sizes do not match");
    py::gil_scoped_release unlocked;
    std::vector<float> values(width);
    for (size_t row = 0; row < rows; ++row) {
        const char * bytes = static_cast<const char *>(in.ptr) + row * in_row;
        if (from == GGML_TYPE_F32) {
            std::memcpy(values.data(), bytes, in_row);
        } else {
            reader.to_float(bytes, values.data(), width);
        }
        ggml_quantize_chunk(ggml_type(to), values.data(), static_cast<char *>(out.ptr) + row * out_row, 0, 1, width,
                            nullptr);
    }
}

}  // namespace

void bind_tensors(py::module_ & module) {
    py::class_<Node>(module, "Node")
        .def_property_readonly("type", [](const Node & n) { return int(n.get()->type); })
        .def_property_readonly("extents",
                               [](const Node & n) {
        auto e = n.get()->ne;
        return Extents{e[0], e[1], e[2], e[3]};
    })
        .def_property_readonly("strides",
                               [](const Node & n) {
        auto s = n.get()->nb;
        return std::array{s[0], s[1], s[2], s[3]};
    })
        .def_property_readonly("contiguous", [](const Node & n) { return ggml_is_contiguous(n.get()); })
        .def_property_readonly("address", [](const Node & n) { return reinterpret_cast<uintptr_t>(n.get()->data); })
        .def("write", &write, Checked())
        .def("read", &read, Checked())
        .def("copy_from", &copy_into, CheckedWithoutGil());
    py::class_<Context, std::shared_ptr<Context>>(module, "Context")
        .def(py::init(&new_context), Checked())
        .def("new_tensor", &new_tensor, Checked())
        .def("allocate", &allocate, CheckedWithoutGil())
        .def("allocate_apart", &allocate_apart, Checked())
        .def("borrow", &borrow, Checked())
        .def("free", &Context::free, Checked());
    module.def("convert", &convert, Checked());
    module.def("block_layout",
               [](int type) { return std::pair(ggml_blck_size(checked_type(type)), ggml_type_size(ggml_type(type))); });
}

}  // namespace transcribe
