# Matrix products. Most are too small for BLAS, and they reuse one packing of the weights many times.

cdef extern from "rnnme/sums.h" nogil:
    void store_four_sums(float *target, vfloat a, vfloat b, vfloat c, vfloat d)

ctypedef fused operand:
    float
    bfloat_pair

cdef enum:
    OUTER_DEPTH = 256  # rows that add_outer packs at a time

cdef struct Matrix:
    # Element (i, j) is at data[i * row + j * column]; or, on the right of a product, where the columns come
    # in panels of TILE_COLUMNS, at data[i * row + j // TILE_COLUMNS * column + j % TILE_COLUMNS].
    float *data
    Py_ssize_t row, column


cdef inline Matrix plain(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, width, 1)


cdef inline Matrix transposed(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, 1, width)


cdef inline Matrix unpacked(const float *data, Py_ssize_t width) noexcept nogil:
    return Matrix(<float *>data, width, TILE_COLUMNS)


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
    for column from 0 <= column < columns by TILE_COLUMNS:
        panel = <operand *>(right.data + column // TILE_COLUMNS * right.column)
        width = min(<Py_ssize_t>TILE_COLUMNS, columns - column)
        for row from 0 <= row < rows by TILE_ROWS:
            strip = <operand *>(left.data + row * left.row)
            height = min(<Py_ssize_t>TILE_ROWS, rows - row)
            corner = out + row * columns + column
            if height == TILE_ROWS and width == TILE_COLUMNS:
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
                if accumulate:
                    add_scaled(corner + i * columns, edge + i * TILE_COLUMNS, 1, width)
                else:
                    copy_row(corner + i * columns, edge + i * TILE_COLUMNS, width)


cdef inline void multiply(
    Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth, float *out
) noexcept nogil:
    multiply_as(<float *>NULL, left, right, rows, columns, depth, out, False)


cdef void dot_rows(
    const float *left, Py_ssize_t rows, const float *right, Py_ssize_t columns, Py_ssize_t depth, float *out
) noexcept nogil:
    """out[i, j] = left[i] . right[j], with nothing packed. Reads up to three rows past `right`."""
    cdef vfloat sums[TILE_VECTORS][4]
    cdef Py_ssize_t row, column, i, j, k, width = round_up(columns, PADDING)
    cdef Py_ssize_t tiled = rows // TILE_VECTORS * TILE_VECTORS
    for column in range(0, columns, 4):
        prefetch_row(right + 8 * depth, 4 * depth)  # most rows come from main memory
        for row from 0 <= row < tiled by TILE_VECTORS:
            for i in range(TILE_VECTORS):
                for j in range(4):
                    sums[i][j] = splat(0)
            for k from 0 <= k < depth by LANES:
                for i in range(TILE_VECTORS):
                    for j in range(4):
                        sums[i][j] = multiply_add(
                            load(left + (row + i) * depth + k), load(right + j * depth + k), sums[i][j]
                        )
            for i in range(TILE_VECTORS):
                store_four_sums(
                    out + (row + i) * width + column, sums[i][0], sums[i][1], sums[i][2], sums[i][3]
                )
        for row in range(tiled, rows):
            for j in range(4):
                sums[0][j] = splat(0)
            for k from 0 <= k < depth by LANES:
                for j in range(4):
                    sums[0][j] = multiply_add(
                        load(left + row * depth + k), load(right + j * depth + k), sums[0][j]
                    )
            store_four_sums(out + row * width + column, sums[0][0], sums[0][1], sums[0][2], sums[0][3])
        right += 4 * depth


# In bfloat16, a lane pairs index k of the summed dimension with k + LANES, in blocks of 2 * LANES.

cdef inline Py_ssize_t paired(Py_ssize_t depth) noexcept nogil:
    return round_up(depth, 2 * LANES) // 2


cdef void pair_along_rows(
    const float *source, Py_ssize_t rows, Py_ssize_t width, float *target
) noexcept nogil:
    cdef Py_ssize_t _row, k
    cdef vfloat second
    for _row in range(rows):
        for k from 0 <= k < width by 2 * LANES:
            second = load(source + k + LANES) if k + LANES < width else splat(0)
            store_int(target + k // 2, bfloat_pairs(load(source + k), second))
        source += width
        target += paired(width)


cdef void pack_rows(
    const float *source, Py_ssize_t rows, Py_ssize_t width, Matrix target, bint bfloat
) noexcept nogil:
    """Packs a matrix whose rows are summed over."""
    cdef Py_ssize_t lane, row, column
    cdef vfloat first, second
    cdef float *place
    for lane in range(paired(rows) if bfloat else rows):
        row = lane + lane // LANES * LANES if bfloat else lane
        for column from 0 <= column < width by LANES:
            place = target.data + lane * target.row
            place += column // TILE_COLUMNS * target.column + column % TILE_COLUMNS
            first = load(source + row * width + column) if row < rows else splat(0)
            if bfloat:
                second = load(source + (row + LANES) * width + column) if row + LANES < rows else splat(0)
                store_int(place, bfloat_pairs(first, second))
            else:
                store(place, first)


@cython.final
cdef class Packed:
    """The right side of products, in panels. In float32 it can be shared by threads."""

    cdef Scratch scratch
    cdef Matrix panels
    cdef Py_ssize_t depth, columns
    cdef bint bfloat
    cdef float *pairs

    def __cinit__(self, Py_ssize_t depth, Py_ssize_t columns, Py_ssize_t rows=0):
        """The largest sizes to come. Given the left side's rows, it uses bfloat16 if that is faster."""
        self.scratch = Scratch()
        self.bfloat = FAST_BFLOAT and rows > 0
        depth = round_up(depth, 2 * PADDING)
        self.panels = Matrix(self.scratch.matrix(depth, round_up(columns, TILE_COLUMNS)), TILE_COLUMNS, 0)
        self.pairs = self.scratch.matrix(
            max(rows, <Py_ssize_t>TILE_COLUMNS) if self.bfloat else 0, depth // 2
        )

    cdef inline Py_ssize_t resize(self, Py_ssize_t depth, Py_ssize_t columns) noexcept nogil:
        cdef Py_ssize_t lanes = paired(depth) if self.bfloat else depth
        self.depth, self.columns = depth, round_up(columns, PADDING)
        self.panels.column = lanes * TILE_COLUMNS
        return lanes

    cdef void pack(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        self.resize(rows, width)
        pack_rows(source, rows, width, self.panels, self.bfloat)

    cdef void pack_transposed(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t first, count, i, k, lanes = self.resize(width, rows)
        cdef const float *block
        cdef float *panel = self.panels.data
        for first from 0 <= first < rows by TILE_COLUMNS:
            block, count = source + first * width, min(<Py_ssize_t>TILE_COLUMNS, rows - first)
            if self.bfloat:
                pair_along_rows(block, count, width, self.pairs)
                block = self.pairs
            for k from 0 <= k < lanes by LANES:
                for i in range(count):
                    scatter_lanes(panel + k * TILE_COLUMNS + i, block + i * lanes + k)
            panel += self.panels.column

    cdef void multiply(self, const float *left, Py_ssize_t rows, float *out) noexcept nogil:
        """out = left * this, where the rows of `left` are padded."""
        cdef Py_ssize_t width = round_up(self.depth, PADDING)
        if not self.bfloat:
            multiply(plain(left, width), self.panels, rows, self.columns, self.depth, out)
            return
        pair_along_rows(left, rows, width, self.pairs)
        multiply_as(
            <bfloat_pair *>NULL, plain(self.pairs, paired(width)), self.panels, rows, self.columns,
            paired(self.depth), out, False,
        )


cdef inline void scatter_lanes(float *column, const float *row) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        memcpy(column + k * TILE_COLUMNS, row + k, sizeof(float))


@cython.final
cdef class Outer:
    """Sums of outer products, as the gradient of a matrix is."""

    cdef Packed right
    cdef float *left

    def __cinit__(self, Py_ssize_t left_width, Py_ssize_t right_width):
        self.right = Packed(OUTER_DEPTH, right_width, 1)
        self.left = self.right.scratch.matrix(OUTER_DEPTH, left_width + PADDING)

    cdef void compute(
        self, const float *left, Py_ssize_t left_width, const float *right, Py_ssize_t right_width,
        Py_ssize_t rows, float *out,
    ) noexcept nogil:
        """out = transpose(left) * right."""
        cdef Py_ssize_t first, count
        cdef Py_ssize_t stride = left_width | PADDING  # a power of two would crowd a few cache sets
        cdef Matrix strips = transposed(self.left, stride)
        for first from 0 <= first < rows by OUTER_DEPTH:
            count = min(<Py_ssize_t>OUTER_DEPTH, rows - first)
            pack_rows(left + first * left_width, count, left_width, unpacked(self.left, stride), FAST_BFLOAT)
            self.right.pack(right + first * right_width, count, right_width)
            if FAST_BFLOAT:
                multiply_as(
                    <bfloat_pair *>NULL, strips, self.right.panels, left_width, right_width, paired(count),
                    out, first > 0,
                )
            else:
                multiply_as(
                    <float *>NULL, strips, self.right.panels, left_width, right_width, count, out, first > 0
                )
