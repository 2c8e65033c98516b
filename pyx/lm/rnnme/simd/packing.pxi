# Operands laid out for products. They are narrowed where that is faster: to bytes (quads.pxi), to bfloat16 or
# to shorts. A lane of 16 bits pairs index k of the summed dimension with k + LANES, in blocks of 2 * LANES.
#
# For shorts, each vector along the summed dimension is scaled to the norm SHORT_NORM. So every element fits
# 16 bits and, by Cauchy and Schwarz, every sum fits 32.

cdef enum:
    OUTER_LANES = 128  # the depth that OuterProducts packs at a time
    SHORT_NORM = 32000
    LARGE_MATRIX = 192  # rows and columns, from which a layer's products take most of the time

cdef enum Precision:
    FLOATS
    PAIRS
    QUADS

cdef Precision NARROW = PAIRS if FAST_BFLOAT or FAST_SHORTS else FLOATS
cdef Precision NARROWEST = QUADS if FAST_INT8 else NARROW


cdef inline Py_ssize_t paired(Py_ssize_t depth) noexcept nogil:
    return round_up(depth, 2 * LANES) // 2


cdef inline vint pair(vfloat first, vfloat second, vfloat scale) noexcept nogil:
    return short_pairs(first * scale, second * scale) if FAST_SHORTS else bfloat_pairs(first, second)


cdef inline Py_ssize_t lanes_for(Precision precision, Py_ssize_t depth) noexcept nogil:
    return quartered(depth) if precision == QUADS else paired(depth) if precision == PAIRS else depth


cdef inline void multiply_packed(
    Precision precision, Matrix left, Matrix right, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth,
    float *out, bint accumulate,
) noexcept nogil:
    cdef Py_ssize_t lanes = lanes_for(precision, depth)
    if precision == FLOATS:
        multiply_as(<float *>NULL, left, right, rows, columns, lanes, out, accumulate)
    elif precision == QUADS:
        multiply_bytes(left, right, rows, columns, lanes, out, accumulate)
    elif FAST_SHORTS:
        multiply_as(<short_pair *>NULL, left, right, rows, columns, lanes, out, accumulate)
    else:
        multiply_as(<bfloat_pair *>NULL, left, right, rows, columns, lanes, out, accumulate)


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
    const float *source, Py_ssize_t rows, Py_ssize_t width, Matrix target, Precision precision, bint is_right
) noexcept nogil:
    """Packs a matrix whose rows are summed over."""
    cdef Py_ssize_t lane, row, column
    cdef vfloat first, second
    cdef float *place
    cdef bint narrow = precision == PAIRS
    if precision == QUADS:
        quads_along_columns(source, rows, width, target, is_right)
        return
    if narrow and FAST_SHORTS:
        scales_of_columns(source, rows, width, target.units)
    for lane in range(paired(rows) if narrow else rows):
        row = lane + lane // LANES * LANES if narrow else lane
        for column from 0 <= column < width by LANES:
            place = place_in_panels(target, lane, column)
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
    cdef Precision precision
    cdef float *narrowed
    cdef float *left_units

    def __init__(self, Py_ssize_t depth, Py_ssize_t columns, Precision precision=FLOATS, Py_ssize_t rows=0):
        """The largest sizes to come. Any precision but FLOATS needs the left side's rows."""
        self.scratch, self.precision = Scratch(), precision
        depth = lanes_for(precision, round_up(depth, PADDING))
        columns = round_up(columns, TILE_COLUMNS)
        self.panels = Matrix(
            self.scratch.matrix(depth, columns), TILE_COLUMNS, 0, self.scratch.matrix(columns, 1),
            self.scratch.matrix(blocks_of(depth), columns),
        )
        self.left_units = self.scratch.matrix(rows, 1)
        self.narrowed = self.scratch.matrix(
            0 if precision == FLOATS else max(rows, <Py_ssize_t>TILE_COLUMNS), depth
        )

    cdef inline Py_ssize_t resize(self, Py_ssize_t depth, Py_ssize_t columns) noexcept nogil:
        cdef Py_ssize_t lanes = lanes_for(self.precision, depth)
        self.depth, self.columns = depth, round_up(columns, PADDING)
        self.panels.column = lanes * TILE_COLUMNS
        return lanes

    cdef inline void narrow(
        self, const float *source, Py_ssize_t rows, Py_ssize_t width, float *units, bint is_right
    ) noexcept nogil:
        if self.precision == QUADS:
            quads_along_rows(source, rows, width, self.narrowed, units, is_right)
        else:
            pair_along_rows(source, rows, width, self.narrowed, units)

    cdef void pack(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t lanes = self.resize(rows, width)
        pack_rows(source, rows, width, self.panels, self.precision, True)
        if self.precision == QUADS:
            find_offsets(self.panels, lanes, self.columns)

    cdef void pack_transposed(self, const float *source, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t first, count, i, k, lanes = self.resize(width, rows)
        cdef const float *block
        cdef float *panel = self.panels.data
        for first from 0 <= first < rows by TILE_COLUMNS:
            block, count = source + first * width, min(<Py_ssize_t>TILE_COLUMNS, rows - first)
            if self.precision != FLOATS:
                self.narrow(block, count, width, self.panels.units + first, True)
                block = self.narrowed
            for k from 0 <= k < lanes by LANES:
                for i in range(count):
                    scatter_lanes(panel + k * TILE_COLUMNS + i, block + i * lanes + k)
            panel += self.panels.column
        if self.precision == QUADS:
            find_offsets(self.panels, lanes, self.columns)

    cdef void multiply(self, const float *left, Py_ssize_t rows, float *out) noexcept nogil:
        """out = left * this, where the rows of `left` are padded."""
        cdef Py_ssize_t width = round_up(self.depth, PADDING)
        cdef Matrix strips = plain(left, width)
        if self.precision != FLOATS:
            self.narrow(left, rows, width, self.left_units, False)
            strips = Matrix(self.narrowed, lanes_for(self.precision, width), 1, self.left_units, NULL)
        multiply_packed(self.precision, strips, self.panels, rows, self.columns, self.depth, out, False)


cdef inline void scatter_lanes(float *column, const float *row) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        memcpy(column + k * TILE_COLUMNS, row + k, sizeof(float))


@cython.final
cdef class OuterProducts:
    """Sums of outer products, as the gradient of a matrix is."""

    cdef Packed right
    cdef Py_ssize_t depth
    cdef float *left
    cdef float *left_units

    def __init__(self, Py_ssize_t left_width, Py_ssize_t right_width, Precision precision):
        self.depth = OUTER_LANES * (4 if precision == QUADS else 2 if precision == PAIRS else 1)
        self.right = Packed(self.depth, right_width, precision)
        self.left = self.right.scratch.matrix(OUTER_LANES, left_width + PADDING)
        self.left_units = self.right.scratch.matrix(left_width, 1)

    cdef void compute(
        self, const float *left, Py_ssize_t left_width, const float *right, Py_ssize_t right_width,
        Py_ssize_t rows, float *out,
    ) noexcept nogil:
        """out = transpose(left) * right."""
        cdef Py_ssize_t first, count
        cdef Py_ssize_t stride = left_width | PADDING  # a power of two would crowd a few cache sets
        cdef Matrix packed = Matrix(self.left, stride, TILE_COLUMNS, self.left_units, NULL)
        cdef Matrix strips = Matrix(self.left, 1, stride, self.left_units, NULL)
        cdef Precision precision = self.right.precision
        for first from 0 <= first < rows by self.depth:
            count = min(self.depth, rows - first)
            pack_rows(left + first * left_width, count, left_width, packed, precision, False)
            self.right.pack(right + first * right_width, count, right_width)
            multiply_packed(
                precision, strips, self.right.panels, left_width, right_width, count, out, first > 0
            )
