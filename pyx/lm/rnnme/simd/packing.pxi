# Operands laid out for products. Learning narrows them to 16 bits where that is faster: to bfloat16, or else
# to shorts. A lane then pairs index k of the summed dimension with k + LANES, in blocks of 2 * LANES.
#
# For shorts, each vector along the summed dimension is scaled to the norm SHORT_NORM. So every element fits
# 16 bits and, by Cauchy and Schwarz, every sum fits 32.

cdef enum:
    OUTER_DEPTH = 256  # rows that OuterProducts packs at a time
    SHORT_NORM = 32000

cdef float LEAST_NORM = 1e-12


cdef inline Py_ssize_t paired(Py_ssize_t depth) noexcept nogil:
    return round_up(depth, 2 * LANES) // 2


cdef inline vint pair(vfloat first, vfloat second, vfloat scale) noexcept nogil:
    return short_pairs(first * scale, second * scale) if FAST_SHORTS else bfloat_pairs(first, second)


cdef inline void multiply_pairs(
    Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth, float *out,
    bint accumulate,
) noexcept nogil:
    if FAST_SHORTS:
        multiply_as(<short_pair *>NULL, left, right, rows, columns, paired(depth), out, accumulate)
    else:
        multiply_as(<bfloat_pair *>NULL, left, right, rows, columns, paired(depth), out, accumulate)


cdef void pair_along_rows(
    const float *source, Py_ssize_t rows, Py_ssize_t width, float *target, float *units
) noexcept nogil:
    cdef Py_ssize_t row, k
    cdef vfloat second, scale = splat(1)
    if FAST_SHORTS:
        for row in range(rows):
            units[row] = (sqrtf(squared_norm(source + row * width, width)) + LEAST_NORM) / <float>SHORT_NORM
    for row in range(rows):
        if FAST_SHORTS:
            scale = splat(1 / units[row])
        for k from 0 <= k < width by 2 * LANES:
            second = load(source + k + LANES) if k + LANES < width else splat(0)
            store_int(target + k // 2, pair(load(source + k), second, scale))
        source += width
        target += paired(width)


cdef void scales_of_columns(
    const float *source, Py_ssize_t rows, Py_ssize_t width, float *out
) noexcept nogil:
    cdef Py_ssize_t row, column, i
    cdef vfloat value, total
    zero_row(out, width)
    for row from 0 <= row < rows by 4:
        for column from 0 <= column < width by LANES:
            total = load(out + column)
            for i in range(4):
                if row + i < rows:
                    value = load(source + (row + i) * width + column)
                    total = multiply_add(value, value, total)
            store(out + column, total)
    for column from 0 <= column < width by LANES:
        store(out + column, splat(SHORT_NORM) / (square_root(load(out + column)) + splat(LEAST_NORM)))


cdef void pack_rows(
    const float *source, Py_ssize_t rows, Py_ssize_t width, Matrix target, bint narrow
) noexcept nogil:
    """Packs a matrix whose rows are summed over."""
    cdef Py_ssize_t lane, row, column
    cdef vfloat first, second
    cdef float *place
    if narrow and FAST_SHORTS:
        scales_of_columns(source, rows, width, target.units)
    for lane in range(paired(rows) if narrow else rows):
        row = lane + lane // LANES * LANES if narrow else lane
        for column from 0 <= column < width by LANES:
            place = target.data + lane * target.row
            place += <size_t>column // TILE_COLUMNS * target.column + <size_t>column % TILE_COLUMNS
            first = load(source + row * width + column) if row < rows else splat(0)
            if narrow:
                second = load(source + (row + LANES) * width + column) if row + LANES < rows else splat(0)
                store_int(place, pair(first, second, load(target.units + column)))
            else:
                store(place, first)
    if narrow and FAST_SHORTS:
        for column from 0 <= column < width by LANES:
            store(target.units + column, splat(1) / load(target.units + column))


@cython.final
cdef class Packed:
    """The right side of products, in panels. In float32 it can be shared by threads."""

    cdef Scratch scratch
    cdef Matrix panels
    cdef Py_ssize_t depth, columns
    cdef bint narrow
    cdef float *pairs
    cdef float *left_units

    def __init__(self, Py_ssize_t depth, Py_ssize_t columns, Py_ssize_t rows=0):
        """The largest sizes to come. Given the left side's rows, it uses 16 bits if that is faster."""
        self.scratch = Scratch()
        self.narrow = (FAST_BFLOAT or FAST_SHORTS) and rows > 0
        depth = round_up(depth, 2 * PADDING)
        columns = round_up(columns, TILE_COLUMNS)
        self.panels = Matrix(
            self.scratch.matrix(depth, columns), TILE_COLUMNS, 0, self.scratch.matrix(columns, 1)
        )
        self.left_units = self.scratch.matrix(rows, 1)
        self.pairs = self.scratch.matrix(
            max(rows, <Py_ssize_t>TILE_COLUMNS) if self.narrow else 0, depth // 2
        )

    cdef inline Py_ssize_t resize(self, Py_ssize_t depth, Py_ssize_t columns) noexcept nogil:
        cdef Py_ssize_t lanes = paired(depth) if self.narrow else depth
        self.depth, self.columns = depth, round_up(columns, PADDING)
        self.panels.column = lanes * TILE_COLUMNS
        return lanes

    cdef void pack(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        self.resize(rows, width)
        pack_rows(source, rows, width, self.panels, self.narrow)

    cdef void pack_transposed(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t first, count, i, k, lanes = self.resize(width, rows)
        cdef const float *block
        cdef float *panel = self.panels.data
        for first from 0 <= first < rows by TILE_COLUMNS:
            block, count = source + first * width, min(<Py_ssize_t>TILE_COLUMNS, rows - first)
            if self.narrow:
                pair_along_rows(block, count, width, self.pairs, self.panels.units + first)
                block = self.pairs
            for k from 0 <= k < lanes by LANES:
                for i in range(count):
                    scatter_lanes(panel + k * TILE_COLUMNS + i, block + i * lanes + k)
            panel += self.panels.column

    cdef void multiply(self, const float *left, Py_ssize_t rows, float *out) noexcept nogil:
        """out = left * this, where the rows of `left` are padded."""
        cdef Py_ssize_t width = round_up(self.depth, PADDING)
        if not self.narrow:
            multiply(plain(left, width), self.panels, rows, self.columns, self.depth, out)
            return
        pair_along_rows(left, rows, width, self.pairs, self.left_units)
        multiply_pairs(
            Matrix(self.pairs, paired(width), 1, self.left_units), self.panels, rows, self.columns,
            self.depth, out, False,
        )


cdef inline void scatter_lanes(float *column, const float *row) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        memcpy(column + k * TILE_COLUMNS, row + k, sizeof(float))


@cython.final
cdef class OuterProducts:
    """Sums of outer products, as the gradient of a matrix is."""

    cdef Packed right
    cdef float *left
    cdef float *left_units

    def __init__(self, Py_ssize_t left_width, Py_ssize_t right_width):
        self.right = Packed(OUTER_DEPTH, right_width, 1)
        self.left = self.right.scratch.matrix(OUTER_DEPTH, left_width + PADDING)
        self.left_units = self.right.scratch.matrix(left_width, 1)

    cdef void compute(
        self, const float *left, Py_ssize_t left_width, const float *right, Py_ssize_t right_width,
        Py_ssize_t rows, float *out,
    ) noexcept nogil:
        """out = transpose(left) * right."""
        cdef Py_ssize_t first, count
        cdef Py_ssize_t stride = left_width | PADDING  # a power of two would crowd a few cache sets
        cdef Matrix packed = Matrix(self.left, stride, TILE_COLUMNS, self.left_units)
        cdef Matrix strips = Matrix(self.left, 1, stride, self.left_units)
        for first from 0 <= first < rows by OUTER_DEPTH:
            count = min(<Py_ssize_t>OUTER_DEPTH, rows - first)
            pack_rows(left + first * left_width, count, left_width, packed, self.right.narrow)
            self.right.pack(right + first * right_width, count, right_width)
            if self.right.narrow:
                multiply_pairs(strips, self.right.panels, left_width, right_width, count, out, first > 0)
            else:
                multiply_as(
                    <float *>NULL, strips, self.right.panels, left_width, right_width, count, out, first > 0
                )
