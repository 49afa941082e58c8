// Ranks this variant: zero if the processor or the system lacks one of NEEDS, otherwise higher for more of them.
#include <ggml-backend.h>

#if defined(__x86_64__)
#include <cpuid.h>

namespace {

enum Register { A, B, C, D };

bool has(unsigned leaf, unsigned subleaf, Register where, unsigned bits) {
    unsigned values[4]{};
    return __get_cpuid_count(leaf, subleaf, values + A, values + B, values + C, values + D) &&
           (values[where] & bits) == bits;
}

// Whether the system saves these groups of registers when it switches tasks.
bool is_saved(unsigned groups) {
    if (!has(1, 0, C, bit_OSXSAVE)) return false;
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & groups) == groups;
}

[[maybe_unused]] bool avx2() { return is_saved(0x06) && has(1, 0, C, bit_FMA | bit_F16C) && has(7, 0, B, bit_AVX2); }
[[maybe_unused]] bool avxvnni() { return has(7, 1, A, 1 << 4); }
[[maybe_unused]] bool avx512() {
    return is_saved(0xe6) && has(7, 0, B, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}
[[maybe_unused]] bool avx512vnni() { return has(7, 0, C, 1 << 11); }

}  // namespace
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>

[[maybe_unused]] static bool dotprod() {
    int present = 0;
    size_t size = sizeof present;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, nullptr, 0) == 0 && present;
}
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>

[[maybe_unused]] static bool dotprod() { return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE); }
#elif defined(__aarch64__)
#include <sys/auxv.h>

[[maybe_unused]] static bool dotprod() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

#define NEED(feature)         \
    if (!feature()) return 0; \
    ++score;

extern "C" {
GGML_BACKEND_API int ggml_backend_score();
}

int ggml_backend_score() {
    int score = 1;
    NEEDS
    return score;
}
