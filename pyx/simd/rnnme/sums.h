// Adding across lanes is slow, so four vectors share the shuffles.
#pragma once
#include "vector.h"

#if defined(__AVX512BF16__)
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(to, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}
#elif defined(__AVX2__)
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    __m256 all = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    _mm_storeu_ps(to, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}
#elif defined(LOGLIN_NEON)
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    store(to, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}
#else
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    store(to, vfloat{sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d)});
}
#endif
