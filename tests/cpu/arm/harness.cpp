// Runs one small graph where there is no Python. Usage: harness GRAPH TYPE_OR_PACKING SHAPE... -- LIBRARY...
// It reads each operand's floats from stdin, writes the result's to stdout, and names the variant on stderr.
#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend-impl.h>

#include <cstdio>
#include <string>
#include <vector>

int main(int count, char ** arguments) {
    const std::string graph_name = arguments[1], storage = arguments[2];
    int at = 3, best = 0;
    std::vector<std::string> shapes;
    while (arguments[at] != std::string("--")) shapes.push_back(arguments[at++]);
    ggml_backend_reg_t registry = nullptr;
    while (++at < count) {
        void * library = dlopen(arguments[at], RTLD_NOW);
        const int score = reinterpret_cast<ggml_backend_score_t>(dlsym(library, "ggml_backend_score"))();
        if (score > best)
            best = score, registry = reinterpret_cast<ggml_backend_init_t>(dlsym(library, "ggml_backend_init"))();
    }
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    std::fputs(ggml_backend_dev_description(device), stderr);
    ggml_backend_t backend = ggml_backend_dev_init(device, nullptr);
    reinterpret_cast<ggml_backend_set_n_threads_t>(
        ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads"))(backend, 3);

    std::vector<ggml_tensor *> t;
    for (const std::string & shape : shapes) {
        int64_t ne[4] = {1, 1, 1, 1};
        std::sscanf(shape.c_str(), "%ld,%ld,%ld,%ld", ne, ne + 1, ne + 2, ne + 3);
        ggml_type type = t.size() == 3 && graph_name == "attention" ? GGML_TYPE_F16 : GGML_TYPE_F32;
        if (t.size() == 1 || t.size() == 2)
            type = storage == "f16" ? GGML_TYPE_F16 : storage == "q8_0" ? GGML_TYPE_Q8_0 : type;
        ggml_backend_buffer_type_t memory = ggml_backend_get_default_buffer_type(backend);
        auto list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
            ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts"));
        for (auto * extra = list(device); *extra && t.size() == 1; ++extra) {
            if (storage == ggml_backend_buft_name(*extra)) memory = *extra;
        }
        ggml_context * own = ggml_init({ggml_tensor_overhead(), nullptr, true});
        ggml_tensor * tensor = t.emplace_back(ggml_new_tensor(own, type, 4, ne));
        ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors_from_buft(own, memory),
                                      GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        std::vector<float> values(ggml_nelements(tensor)), stored(values.size());
        if (std::fread(values.data(), sizeof(float), values.size(), stdin) != values.size()) return 1;
        ggml_quantize_chunk(type, values.data(), stored.data(), 0, ggml_nrows(tensor), ne[0], nullptr);
        ggml_backend_tensor_set(tensor, stored.data(), 0, ggml_nbytes(tensor));
    }

    ggml_context * c = ggml_init({1 << 20, nullptr, true});
    ggml_tensor * out;
    if (graph_name == "attention") {
        out = ggml_flash_attn_ext(c, t[0], t[1], t[2], t[3], 0.1f, 0, 0);
    } else if (graph_name == "block") {
        ggml_tensor * normed = ggml_add(c, ggml_mul(c, ggml_norm(c, t[0], 1e-5f), t[2]), t[2]);
        out = ggml_gelu_erf(c, ggml_mul_mat(c, t[1], normed));
    } else {
        out = ggml_mul_mat(c, t[1], t[0]);
        if (graph_name == "softmax") out = ggml_soft_max(c, out);
    }
    ggml_cgraph * graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, out);
    ggml_backend_alloc_ctx_tensors(c, backend);
    const ggml_status status = ggml_backend_graph_compute(backend, graph);
    std::fwrite(out->data, 1, ggml_nbytes(out), stdout);
    ggml_backend_free(backend);
    return status;
}
