"""Vectors of 32-bit lanes. `vfloat` and `vint` take the arithmetic operators, lane by lane."""

from libc.stdint cimport int32_t

cdef extern from "vector.h" nogil:
    enum:
        LANES
        TILE_ROWS  # with TILE_VECTORS, the largest block of sums that stays in registers
        TILE_VECTORS
        FAST_BFLOAT  # whether dot_bfloat beats float32 here; it is right everywhere
        FAST_SHORTS
        FAST_INT8
        UINT8_LIMIT  # the largest unsigned byte that dot_int8 takes without saturating

    ctypedef float vfloat
    ctypedef int vint

    vfloat load(const float *source)  # no alignment is needed
    void store(float *target, vfloat x)
    vfloat load_first(const float *source, int count, float rest)  # count is 0 to LANES
    void store_first(float *target, vfloat x, int count)
    vint load_int(const void *source)
    void store_int(void *target, vint x)
    vfloat splat(float x)
    vint splat_int(int32_t x)
    vint splat_lane(const void *source)

    vint as_int(vfloat x)  # the same bits
    vfloat as_float(vint x)
    vfloat to_float(vint x)  # the same value
    vint round_to_int(vfloat x)  # for magnitudes under 2^22
    vint shift_right_unsigned(vint x, int bits)

    vfloat multiply_add(vfloat a, vfloat b, vfloat c)  # a * b + c
    vfloat maximum(vfloat a, vfloat b)
    vfloat minimum(vfloat a, vfloat b)
    vfloat square_root(vfloat x)
    float sum_lanes(vfloat x)
    void store_four_sums(float *target, vfloat a, vfloat b, vfloat c, vfloat d)  # of the lanes of each
    float max_lanes(vfloat x)

    vfloat dot_bfloat(vint a, vint b, vfloat sum)  # adds two bfloat16 products to each lane
    vint dot_shorts(vint a, vint b, vint sum)  # adds two products of 16-bit integers to each lane
    vint dot_int8(vint a, vint b, vint sum)  # adds four products of unsigned a and signed b to each lane


cdef inline vfloat exponential(vfloat x) noexcept nogil:
    """exp(x) within 3e-7, as 2^n * exp(r) with |r| <= ln(2) / 2. x is clamped to [-87, 88]; NaN stays."""
    x = minimum(splat(88), maximum(splat(-87), x))
    cdef vint n = round_to_int(x * splat(1.44269504))
    # ln(2) in two parts, the first short enough for its product with n to be exact
    cdef vfloat r = multiply_add(to_float(n), splat(-0.693359375), x)
    r = multiply_add(to_float(n), splat(2.12194440e-4), r)
    cdef vfloat series = multiply_add(r, splat(1.0 / 720), splat(1.0 / 120))
    series = multiply_add(r, series, splat(1.0 / 24))
    series = multiply_add(r, series, splat(1.0 / 6))
    series = multiply_add(r, series, splat(0.5))
    series = multiply_add(r, series, splat(1))
    series = multiply_add(r, series, splat(1))
    return series * as_float((n + 127) << 23)


cdef inline vint bfloat_pairs(vfloat even, vfloat odd) noexcept nogil:
    """Rounds both to bfloat16 and joins them lane by lane, as dot_bfloat takes them."""
    return shift_right_unsigned(as_int(even) + 0x8000, 16) | ((as_int(odd) + 0x8000) & splat_int(-0x10000))


cdef inline vint short_pairs(vfloat even, vfloat odd) noexcept nogil:
    """Rounds both to 16-bit integers, which they must fit, and joins them as dot_shorts takes them."""
    return (round_to_int(even) & 0xffff) | (round_to_int(odd) << 16)


cdef inline vint next_random(vint *state) noexcept nogil:
    """32 random bits a lane, by xorshift. No lane of the state may be zero."""
    cdef vint x = state[0]
    x = x ^ (x << 13)
    x = x ^ shift_right_unsigned(x, 17)
    state[0] = x ^ (x << 5)
    return state[0]
