// One vector of 32-bit lanes, as wide as the instruction set being built. Only what differs between
// instruction sets is here; the arithmetic is in the .pxd and .pyx files.
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512BF16__)
#include <immintrin.h>
enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4, FAST_BFLOAT = 1, FAST_INT8 = 1, UINT8_LIMIT = 255 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2, FAST_BFLOAT = 0, FAST_INT8 = 1, UINT8_LIMIT = 127 };
#elif defined(LOGLIN_NEON)
#include <arm_neon.h>
enum { LANES = 4, TILE_ROWS = 6, TILE_VECTORS = 4, UINT8_LIMIT = 127 };
enum { FAST_INT8 = LOGLIN_NEON >= 2, FAST_BFLOAT = LOGLIN_NEON >= 3 };  // 2 adds SDOT, and 3 BFDOT
#else
enum { LANES = 4, TILE_ROWS = 6, TILE_VECTORS = 2, FAST_BFLOAT = 0, FAST_INT8 = 0, UINT8_LIMIT = 255 };
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vfloat __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

#define THIN static inline __attribute__((always_inline))

THIN vfloat load(const float *from) { return *(const unaligned_vfloat *)from; }
THIN void store(float *to, vfloat x) { *(unaligned_vfloat *)to = x; }
THIN vint load_int(const void *from) { return (vint)load((const float *)from); }
THIN void store_int(void *to, vint x) { store((float *)to, (vfloat)x); }
THIN vfloat splat(float x) { return x - vfloat{}; }
THIN vint splat_int(int32_t x) { return x - vint{}; }
THIN vint splat_lane(const void *from) { int32_t x; memcpy(&x, from, 4); return splat_int(x); }
THIN vint as_int(vfloat x) { return (vint)x; }
THIN vfloat as_float(vint x) { return (vfloat)x; }
THIN vfloat to_float(vint x) { return __builtin_convertvector(x, vfloat); }
THIN vint shift_right_unsigned(vint x, int bits) { return (vint)((vuint)x >> bits); }

#if defined(__AVX512BF16__)

THIN vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
THIN vfloat maximum(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
THIN vfloat minimum(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
THIN vfloat square_root(vfloat x) { return _mm512_sqrt_ps(x); }
THIN vint round_to_int(vfloat x) { return (vint)_mm512_cvtps_epi32(x); }
THIN float sum_lanes(vfloat x) { return _mm512_reduce_add_ps(x); }
THIN float max_lanes(vfloat x) { return _mm512_reduce_max_ps(x); }
THIN vfloat load_first(const float *from, int count, float rest) {
    return _mm512_mask_loadu_ps(splat(rest), _bzhi_u32(0xffff, count), from);
}
THIN void store_first(float *to, vfloat x, int count) { _mm512_mask_storeu_ps(to, _bzhi_u32(0xffff, count), x); }
// Adding across lanes is slow, so four vectors share the shuffles.
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(to, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}
THIN vfloat dot_bfloat(vint a, vint b, vfloat sum) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }
THIN vint dot_int8(vint a, vint b, vint sum) {
    return (vint)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#else

#if defined(__AVX2__)

THIN vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
THIN vfloat maximum(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
THIN vfloat minimum(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
THIN vfloat square_root(vfloat x) { return _mm256_sqrt_ps(x); }
THIN vint round_to_int(vfloat x) { return (vint)_mm256_cvtps_epi32(x); }
THIN __m256i first_lanes(int count) { return (__m256i)(vint{0, 1, 2, 3, 4, 5, 6, 7} < count); }
THIN vfloat load_first(const float *from, int count, float rest) {
    return (vint)first_lanes(count) ? (vfloat)_mm256_maskload_ps(from, first_lanes(count)) : splat(rest);
}
THIN void store_first(float *to, vfloat x, int count) { _mm256_maskstore_ps(to, first_lanes(count), x); }
THIN vint dot_int8(vint a, vint b, vint sum) {
    return sum + (vint)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)a, (__m256i)b), _mm256_set1_epi16(1));
}
THIN float sum_lanes(vfloat x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    return (half[0] + half[2]) + (half[1] + half[3]);
}
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    __m256 all = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    _mm_storeu_ps(to, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

#else

THIN float sum_lanes(vfloat x) { return (x[0] + x[2]) + (x[1] + x[3]); }

#if defined(LOGLIN_NEON)
THIN vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
THIN vfloat maximum(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
THIN vfloat minimum(vfloat a, vfloat b) { return vminq_f32(a, b); }
THIN vfloat square_root(vfloat x) { return vsqrtq_f32(x); }
THIN vint round_to_int(vfloat x) { return vcvtnq_s32_f32(x); }
THIN vint dot_int8(vint a, vint b, vint sum) {  // unsigned bytes up to UINT8_LIMIT are signed ones too
#if LOGLIN_NEON >= 2
    return vdotq_s32(sum, (int8x16_t)a, (int8x16_t)b);
#else
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8((int8x16_t)a, (int8x16_t)b)));
#endif
}
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    store(to, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}
#else
THIN vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }
THIN vfloat maximum(vfloat a, vfloat b) { return a > b ? a : b; }
THIN vfloat minimum(vfloat a, vfloat b) { return a < b ? a : b; }
THIN vfloat square_root(vfloat x) { for (int i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]); return x; }
THIN vint round_to_int(vfloat x) {  // adding 1.5 * 2^23 pushes the fraction out of the mantissa
    return (vint)(x + 12582912.0f) - 0x4b400000;
}
THIN vint dot_int8(vint a, vint b, vint sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (a >> bit & 255) * ((vint)((vuint)b << (24 - bit)) >> 24);
    return sum;
}
THIN void store_four_sums(float *to, vfloat a, vfloat b, vfloat c, vfloat d) {
    store(to, vfloat{sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d)});
}
#endif

THIN vfloat load_first(const float *from, int count, float rest) {
    vfloat x = splat(rest);
    for (int i = 0; i < LANES; i++) if (i < count) x[i] = from[i];
    return x;
}
THIN void store_first(float *to, vfloat x, int count) { for (int i = 0; i < LANES; i++) if (i < count) to[i] = x[i]; }

#endif

THIN float max_lanes(vfloat x) {
    float most = x[0];
    for (int i = 1; i < LANES; i++) most = x[i] > most ? x[i] : most;
    return most;
}
THIN vfloat dot_bfloat(vint a, vint b, vfloat sum) {
#if LOGLIN_NEON >= 3
    return vbfdotq_f32(sum, (bfloat16x8_t)a, (bfloat16x8_t)b);
#else
    sum = multiply_add((vfloat)((vuint)a << 16), (vfloat)((vuint)b << 16), sum);
    return multiply_add((vfloat)(a & -65536), (vfloat)(b & -65536), sum);
#endif
}

#endif

#if defined(__AVX2__) && !defined(__AVX512BF16__)
enum { FAST_SHORTS = 1 };
THIN vint dot_shorts(vint a, vint b, vint sum) { return sum + (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#else
enum { FAST_SHORTS = 0 };
THIN vint dot_shorts(vint a, vint b, vint sum) {
    return sum + (a >> 16) * (b >> 16) + ((vint)((vuint)a << 16) >> 16) * ((vint)((vuint)b << 16) >> 16);
}
#endif
