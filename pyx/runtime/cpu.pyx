"""Which instruction sets this CPU and its operating system support."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #if defined(__aarch64__)
    #define HAS_NEON 1
    #else
    #define HAS_NEON 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi2"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") \\
                        && HAS("avx512vl") && HAS("avx512vnni") && HAS("avx512bf16"))
    """
    bint HAS_NEON, HAS_AVX2, HAS_AVX512


def supported():
    return {"avx512": HAS_AVX512, "avx2": HAS_AVX2, "neon": HAS_NEON, "portable": True}
