# Matrix products. Most are too small for BLAS, and they reuse one packing of the weights many times.

ctypedef fused operand:
    float
    bfloat_pair
    short_pair

cdef struct Matrix:
    # Element (i, j) is at data[i * row + j * column]; or, on the right of a product, where the columns come
    # in panels of TILE_COLUMNS, at data[i * row + j // TILE_COLUMNS * column + j % TILE_COLUMNS].
    float *data
    Py_ssize_t row, column
    float *units  # of integers: what 1 stands for in each row on the left, or in each column on the right
    float *offsets  # of bytes on the right: what the sums start from

cdef float LEAST_NORM = 1e-12


cdef inline float *place_in_panels(Matrix matrix, Py_ssize_t row, size_t column) noexcept nogil:
    return matrix.data + row * matrix.row + column // TILE_COLUMNS * matrix.column + column % TILE_COLUMNS


cdef inline Matrix plain(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, width, 1, NULL, NULL)


cdef inline Matrix transposed(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, 1, width, NULL, NULL)


cdef inline Matrix unpacked(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, width, TILE_COLUMNS, NULL, NULL)


cdef inline void multiply_row(
    const float *left, Py_ssize_t left_step, const float *right, Py_ssize_t right_step, Py_ssize_t depth,
    float *out,
) noexcept nogil:
    """One row of a tile, summed in the same order, so that a result does not depend on its batch."""
    cdef vfloat sums[TILE_VECTORS]
    cdef Py_ssize_t j, k
    for j in range(TILE_VECTORS):
        sums[j] = splat(0)
    for k in range(depth):
        for j in range(TILE_VECTORS):
            sums[j] = multiply_add(
                splat(left[k * left_step]), load(right + k * right_step + j * LANES), sums[j]
            )
    for j in range(TILE_VECTORS):
        store(out + j * LANES, sums[j])


cdef inline void scale_row(
    float *out, const float *sums, float unit, const float *units, Py_ssize_t width, bint accumulate
) noexcept nogil:
    cdef Py_ssize_t j
    cdef vfloat value
    for j from 0 <= j < width by LANES:
        value = load(sums + j) * (load(units + j) * splat(unit))
        store(out + j, value + load(out + j) if accumulate else value)


cdef void multiply_as(
    const operand *_kind, Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth,
    float *out, bint accumulate,
) noexcept nogil:
    """out[rows, columns] = (or +=) left * right. Tiles at the edges read past both operands."""
    cdef float edge[TILE_ROWS * TILE_COLUMNS]
    cdef Py_ssize_t row, column, i, height, width
    cdef const operand *strip
    cdef const operand *panel
    cdef float *corner
    cdef bint scaled = operand is short_pair
    for column from 0 <= column < columns by TILE_COLUMNS:
        panel = <operand *>(right.data + column // TILE_COLUMNS * right.column)
        width = min(<Py_ssize_t>TILE_COLUMNS, columns - column)
        for row from 0 <= row < rows by TILE_ROWS:
            strip = <operand *>(left.data + row * left.row)
            height = min(<Py_ssize_t>TILE_ROWS, rows - row)
            corner = out + row * columns + column
            if not scaled and height == TILE_ROWS and width == TILE_COLUMNS:
                multiply_tile(
                    strip, left.row, left.column, panel, right.row, depth, corner, columns, accumulate
                )
                continue
            if operand is float and height <= 2:
                for i in range(height):
                    multiply_row(
                        <float *>strip + i * left.row, left.column, <float *>panel, right.row, depth,
                        edge + i * TILE_COLUMNS,
                    )
            else:
                multiply_tile(
                    strip, left.row, left.column, panel, right.row, depth, edge, TILE_COLUMNS, False
                )
            for i in range(height):
                if scaled:
                    scale_row(
                        corner + i * columns, edge + i * TILE_COLUMNS, left.units[row + i],
                        right.units + column, width, accumulate,
                    )
                elif accumulate:
                    add_scaled(corner + i * columns, edge + i * TILE_COLUMNS, 1, width)
                else:
                    copy_row(corner + i * columns, edge + i * TILE_COLUMNS, width)


cdef inline void multiply(
    Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth, float *out
) noexcept nogil:
    multiply_as(<float *>NULL, left, right, rows, columns, depth, out, False)


cdef inline void dot_tile(
    const float *left, Py_ssize_t rows, const float *right, Py_ssize_t depth, float *out, Py_ssize_t width
) noexcept nogil:
    """Up to TILE_VECTORS rows of `left` with four of `right`. `rows` is a constant, so the loops unroll."""
    cdef vfloat sums[TILE_VECTORS][4]
    cdef Py_ssize_t i, j, k
    for i in range(rows):
        for j in range(4):
            sums[i][j] = splat(0)
    for k from 0 <= k < depth by LANES:
        for i in range(rows):
            for j in range(4):
                sums[i][j] = multiply_add(load(left + i * depth + k), load(right + j * depth + k), sums[i][j])
    for i in range(rows):
        store_four_sums(out + i * width, sums[i][0], sums[i][1], sums[i][2], sums[i][3])


cdef void dot_rows(
    const float *left, Py_ssize_t rows, const float *right, Py_ssize_t columns, Py_ssize_t depth, float *out
) noexcept nogil:
    """out[i, j] = left[i] . right[j], with nothing packed. Reads up to three rows past `right`."""
    cdef Py_ssize_t row, column, width = round_up(columns, PADDING)
    cdef Py_ssize_t tiled = rows // TILE_VECTORS * TILE_VECTORS
    for column in range(0, columns, 4):
        prefetch_row(right + 8 * depth, 4 * depth)  # most rows come from main memory
        for row from 0 <= row < tiled by TILE_VECTORS:
            dot_tile(left + row * depth, TILE_VECTORS, right, depth, out + row * width + column, width)
        for row in range(tiled, rows):
            dot_tile(left + row * depth, 1, right, depth, out + row * width + column, width)
        right += 4 * depth
