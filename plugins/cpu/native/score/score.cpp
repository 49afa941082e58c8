// Ranks this variant: zero if the processor or the system lacks a feature, otherwise higher for more features.
#define NEED(feature)                               \
    if (!__builtin_cpu_supports(feature)) return 0; \
    ++score;

extern "C" __attribute__((visibility("default"))) int ggml_backend_score() {
    int score = 1;
    NEEDS
    return score;
}
