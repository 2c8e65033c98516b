"""One register tile of a matrix product, in four precisions.

Operands are arrays of 32-bit lanes. A lane holds one float, two bfloat16, two shorts or four bytes, which
are neighbours along the summed dimension. Strides and the depth count lanes.
"""

from libc.stdint cimport int16_t, int32_t, uint32_t
from vector cimport (
    LANES, TILE_ROWS, TILE_VECTORS, as_float, as_int, dot_bfloat, dot_int8, dot_shorts, load, load_int,
    multiply_add, splat, splat_lane, store, to_float, vfloat, vint
)

ctypedef uint32_t bfloat_pair
ctypedef int32_t byte_quad  # unsigned bytes up to UINT8_LIMIT on the left, signed bytes on the right

ctypedef struct short_pair:
    int16_t even, odd

ctypedef fused lane:
    float
    bfloat_pair
    short_pair
    byte_quad

cdef enum:
    TILE_COLUMNS = TILE_VECTORS * LANES


cdef inline void multiply_tile(
    const lane *left, Py_ssize_t left_row, Py_ssize_t left_step,
    const lane *right, Py_ssize_t right_step,
    Py_ssize_t depth, float *out, Py_ssize_t out_row, bint accumulate,
) noexcept nogil:
    """out[i, j] = (or +=) sum over k of left[i * left_row + k * left_step] * right[k * right_step + j].

    i runs over TILE_ROWS and j over TILE_COLUMNS. Either operand may be packed or a plain matrix.
    """
    cdef vfloat sums[TILE_ROWS][TILE_VECTORS]
    cdef vint whole_sums[TILE_ROWS][TILE_VECTORS]
    cdef vint columns[TILE_VECTORS]
    cdef vint row
    cdef vfloat total
    cdef Py_ssize_t i, j, _k
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            sums[i][j] = splat(0)
            whole_sums[i][j] = as_int(splat(0))
    for _k in range(depth):
        for j in range(TILE_VECTORS):
            columns[j] = load_int(right + j * LANES)
        for i in range(TILE_ROWS):
            row = splat_lane(left + i * left_row)
            for j in range(TILE_VECTORS):
                if lane is float:
                    sums[i][j] = multiply_add(as_float(row), as_float(columns[j]), sums[i][j])
                elif lane is bfloat_pair:
                    sums[i][j] = dot_bfloat(row, columns[j], sums[i][j])
                elif lane is short_pair:
                    whole_sums[i][j] = dot_shorts(row, columns[j], whole_sums[i][j])
                else:
                    whole_sums[i][j] = dot_int8(row, columns[j], whole_sums[i][j])
        left += left_step
        right += right_step
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            total = sums[i][j] if lane is float or lane is bfloat_pair else to_float(whole_sums[i][j])
            if accumulate:
                total = total + load(out + i * out_row + j * LANES)
            store(out + i * out_row + j * LANES, total)
