# Operands rounded to bytes. A lane holds indices k, k + LANES, k + 2 * LANES and k + 3 * LANES of the summed
# dimension, and each vector along that dimension has its own scale.
#
# The instruction takes unsigned bytes on the left. They are stored with BYTE_LIMIT added, and each sum starts
# from an offset that cancels this.
#
# AVX2 sums each half of a lane in 16 bits, over a block of BLOCK_LANES. The scale keeps the elements that
# meet in one such sum within the norm BYTE_NORM. So by Cauchy and Schwarz the sum ends within 16 bits,
# however often it wraps on the way.

cdef extern from "byte_sums.h" nogil:
    vint add_byte_products(vint a, vint b, vint sum)
    vint widen(vint sum)
    ctypedef void uninlined "UNINLINED_VOID"

cdef enum:
    BYTE_LIMIT = 90  # AVX2 saturates a sum of two products, which is at most 2 * 180 * 90
    BLOCK_LANES = 32
    BYTE_NORM = 176  # rounding 64 elements adds at most 4, and 181 ** 2 < 2 ** 15
    STRIPE_VECTORS = 32  # of columns that are packed at a time
    STRIPE = STRIPE_VECTORS * LANES
    EACH_BYTE = 0x01010101
    LOW_ZEROS = 0x808080  # added to the lower three signed bytes, so that none borrows from the next


cdef inline Py_ssize_t quartered(Py_ssize_t depth) noexcept nogil:
    return round_up(depth, 4 * LANES) // 4


cdef inline vint quad(
    const float *source, Py_ssize_t step, Py_ssize_t count, vfloat scale, bint is_right
) noexcept nogil:
    """Joins the first four of `count` vectors that lie `step` apart."""
    cdef vint total = splat_int(LOW_ZEROS if is_right else BYTE_LIMIT * EACH_BYTE)
    cdef int i
    for i in range(4):
        if i < count:
            total = total + (round_to_int(load(source + i * step) * scale) << (8 * i))
    return total ^ splat_int(LOW_ZEROS if is_right else 0)


cdef inline vfloat byte_unit(vfloat largest_square, vfloat largest_sum) noexcept nogil:
    """What 1 stands for, given the largest square of an element and the largest sum of squares."""
    return splat(LEAST_NORM) + maximum(
        square_root(largest_square) * splat(1.0 / <float>BYTE_LIMIT),
        square_root(largest_sum) * splat(1.0 / <float>BYTE_NORM),
    )


cdef void quads_along_rows(
    const float *source, Py_ssize_t rows, Py_ssize_t width, float *target, float *units, bint is_right
) noexcept nogil:
    cdef Py_ssize_t row, block, k, i
    cdef vfloat most, square, scale
    cdef vfloat halves[2]
    cdef float largest_sum
    for row in range(rows):
        most, largest_sum = splat(0), 0
        for block from 0 <= block < width by 4 * BLOCK_LANES:
            halves[0] = halves[1] = splat(0)
            for i in range(4 * BLOCK_LANES // LANES):
                if block + i * LANES < width:
                    square = load(source + block + i * LANES) * load(source + block + i * LANES)
                    most, halves[i // 2 % 2] = maximum(most, square), halves[i // 2 % 2] + square
            largest_sum = max(largest_sum, sum_lanes(halves[0]), sum_lanes(halves[1]))
        scale = byte_unit(splat(max_lanes(most)), splat(largest_sum))
        store_first(units + row, scale, 1)
        scale = splat(1) / scale
        for k from 0 <= k < width by 4 * LANES:
            store_int(target + k // 4, quad(source + k, LANES, (width - k) // LANES, scale, is_right))
        source += width
        target += quartered(width)


cdef void units_of_stripe(
    const float *source, Py_ssize_t rows, Py_ssize_t width, Py_ssize_t vectors, float *units
) noexcept nogil:
    cdef vfloat most[STRIPE_VECTORS]
    cdef vfloat largest_sums[STRIPE_VECTORS]
    cdef vfloat halves[2][STRIPE_VECTORS]
    cdef vfloat square, total, largest
    cdef Py_ssize_t block, row, i, j, half
    for j in range(vectors):
        most[j] = largest_sums[j] = splat(0)
    for block from 0 <= block < rows by 4 * BLOCK_LANES:
        memset(halves, 0, sizeof(halves))
        for row from block <= row < min(block + 4 * BLOCK_LANES, rows) by 4:
            half = row // (2 * LANES) % 2
            for j in range(vectors):
                total, largest = halves[half][j], most[j]
                for i in range(4):
                    if row + i < rows:
                        square = load(source + (row + i) * width + j * LANES)
                        square = square * square
                        total, largest = total + square, maximum(largest, square)
                halves[half][j], most[j] = total, largest
        for j in range(vectors):
            largest_sums[j] = maximum(largest_sums[j], maximum(halves[0][j], halves[1][j]))
    for j in range(vectors):
        store(units + j * LANES, byte_unit(most[j], largest_sums[j]))


cdef void quads_along_columns(
    const float *source, Py_ssize_t rows, Py_ssize_t width, Matrix target, bint is_right
) noexcept nogil:
    cdef Py_ssize_t first, vectors, lane, row, j, count
    cdef vfloat scales[STRIPE_VECTORS]
    for first from 0 <= first < width by STRIPE:
        vectors = min(<Py_ssize_t>STRIPE, width - first) // LANES
        units_of_stripe(source + first, rows, width, vectors, target.units + first)
        for j in range(vectors):
            scales[j] = splat(1) / load(target.units + first + j * LANES)
        for lane in range(quartered(rows)):
            row = lane + lane // LANES * 3 * LANES
            count = (rows - row + LANES - 1) // LANES
            for j in range(vectors):
                store_int(
                    place_in_panels(target, lane, first + j * LANES),
                    quad(source + row * width + first + j * LANES, LANES * width, count, scales[j], is_right),
                )


cdef inline Py_ssize_t blocks_of(Py_ssize_t lanes) noexcept nogil:
    return round_up(lanes, BLOCK_LANES) // BLOCK_LANES


cdef void find_offsets(Matrix right, Py_ssize_t lanes, Py_ssize_t columns) noexcept nogil:
    """For each panel, a row for each block. -x is ~(x - 1) in sums of either width."""
    cdef Py_ssize_t column, block, lane, j
    cdef vint totals[TILE_VECTORS]
    cdef float *offsets = right.offsets
    for column from 0 <= column < columns by TILE_COLUMNS:
        for block from 0 <= block < lanes by BLOCK_LANES:
            for j in range(TILE_VECTORS):
                totals[j] = splat_int(-1)
            for lane in range(block, min(block + BLOCK_LANES, lanes)):
                for j in range(TILE_VECTORS):
                    totals[j] = add_byte_products(
                        splat_int(BYTE_LIMIT * EACH_BYTE),
                        load_int(place_in_panels(right, lane, column) + j * LANES), totals[j],
                    )
            for j in range(TILE_VECTORS):
                store_int(offsets + j * LANES, ~totals[j])
            offsets += TILE_COLUMNS


cdef uninlined add_byte_tile(
    const float *left, Py_ssize_t left_row, Py_ssize_t left_step, const float *right, const float *offsets,
    Py_ssize_t lanes, vint *out,
) noexcept nogil:
    """One block of one tile. It is a call, since it has no register to spare for its caller."""
    cdef vint sums[TILE_ROWS][TILE_VECTORS]
    cdef vint columns[TILE_VECTORS]
    cdef vint row
    cdef Py_ssize_t i, j, _k
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            sums[i][j] = load_int(offsets + j * LANES)
    for _k in range(lanes):
        for j in range(TILE_VECTORS):
            columns[j] = load_int(right + j * LANES)
        for i in range(TILE_ROWS):
            row = splat_lane(left + i * left_row)
            for j in range(TILE_VECTORS):
                sums[i][j] = add_byte_products(row, columns[j], sums[i][j])
        left += left_step
        right += TILE_COLUMNS
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            out[i * TILE_VECTORS + j] = out[i * TILE_VECTORS + j] + widen(sums[i][j])


cdef void multiply_bytes(
    Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t lanes, float *out,
    bint accumulate,
) noexcept nogil:
    """As multiply_as."""
    cdef vint sums[TILE_ROWS * TILE_VECTORS]
    cdef Py_ssize_t row, column, block, i, j
    cdef const float *offsets
    cdef vfloat value
    cdef float *place
    for column from 0 <= column < columns by TILE_COLUMNS:
        for row from 0 <= row < rows by TILE_ROWS:
            for i in range(TILE_ROWS * TILE_VECTORS):
                sums[i] = splat_int(0)
            offsets = right.offsets + column * blocks_of(lanes)
            for block from 0 <= block < lanes by BLOCK_LANES:
                add_byte_tile(
                    left.data + row * left.row + block * left.column, left.row, left.column,
                    place_in_panels(right, block, column), offsets,
                    min(<Py_ssize_t>BLOCK_LANES, lanes - block), sums,
                )
                offsets += TILE_COLUMNS
            for i in range(min(<Py_ssize_t>TILE_ROWS, rows - row)):
                for j in range(TILE_VECTORS):
                    if column + j * LANES < columns:
                        place = out + (row + i) * columns + column + j * LANES
                        value = load(right.units + column + j * LANES) * splat(left.units[row + i])
                        value = value * to_float(sums[i * TILE_VECTORS + j])
                        store(place, value + load(place) if accumulate else value)
