"""Which instruction sets this CPU and its operating system support."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #if defined(__aarch64__) && defined(__linux__)
    #include <sys/auxv.h>
    #define HAS_NEON 1
    #define HAS_NEON_DOT (getauxval(AT_HWCAP) >> 20 & 1)  // HWCAP_ASIMDDP
    #define HAS_NEON_BF16 (HAS_NEON_DOT && getauxval(AT_HWCAP2) >> 14 & 1)  // HWCAP2_BF16
    #elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)  // every Mac
    enum { HAS_NEON = 1, HAS_NEON_DOT = 1, HAS_NEON_BF16 = 0 };
    #elif defined(__aarch64__)
    enum { HAS_NEON = 1, HAS_NEON_DOT = 0, HAS_NEON_BF16 = 0 };
    #else
    enum { HAS_NEON = 0, HAS_NEON_DOT = 0, HAS_NEON_BF16 = 0 };
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi2"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") \\
                        && HAS("avx512vl") && HAS("avx512vnni") && HAS("avx512bf16"))
    """
    bint HAS_NEON, HAS_NEON_DOT, HAS_NEON_BF16, HAS_AVX2, HAS_AVX512


def supported():
    return {
        "avx512": HAS_AVX512,
        "avx2": HAS_AVX2,
        "neon_bf16": HAS_NEON_BF16,
        "neon_dot": HAS_NEON_DOT,
        "neon": HAS_NEON,
        "portable": True,
    }
