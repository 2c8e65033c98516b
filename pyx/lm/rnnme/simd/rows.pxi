# Arithmetic on single rows, and the memory that holds them.

cdef enum:
    PADDING = 16


@cython.final
cdef class Scratch:
    """Hands out zeroed, aligned memory that lives as long as this object."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef float *matrix(self, Py_ssize_t rows, Py_ssize_t columns) except NULL:
        """With space for the edge tile of a product to read past the end."""
        cdef float[::1] array = np.zeros(
            (rows + TILE_ROWS) * columns + 2 * TILE_COLUMNS + PADDING, np.float32
        )
        self.arrays.append(array)
        return line_aligned(&array[0])


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ULL
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL
    return x ^ x >> 32


cdef inline vfloat sigmoid(vfloat x) noexcept nogil:
    return splat(1) / (splat(1) + exponential(splat(0) - x))


cdef inline vfloat hyperbolic_tangent(vfloat x) noexcept nogil:
    return multiply_add(sigmoid(x + x), splat(2), splat(-1))


cdef inline void copy_row(float *target, const float *source, Py_ssize_t width) noexcept nogil:
    memcpy(target, source, width * sizeof(float))


cdef inline void zero_row(float *row, Py_ssize_t width) noexcept nogil:
    memset(row, 0, width * sizeof(float))


cdef inline void add_scaled(float *target, const float *source, float scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        store(target + i, multiply_add(splat(scale), load(source + i), load(target + i)))


cdef inline void multiply_rows(
    float *target, const float *a, const float *b, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        store(target + i, load(a + i) * load(b + i))


cdef inline void clip_row(float *row, float limit, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        store(row + i, minimum(splat(limit), maximum(splat(-limit), load(row + i))))


cdef inline float squared_norm(const float *row, Py_ssize_t width) noexcept nogil:
    cdef vfloat total = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        total = multiply_add(load(row + i), load(row + i), total)
    return sum_lanes(total)


cdef inline void sigmoid_row(float *target, const float *source, Py_ssize_t units) noexcept nogil:
    """The sigmoid of each unit. The padding stays zero."""
    cdef Py_ssize_t i, width = round_up(units, PADDING)
    for i from 0 <= i < width by LANES:
        store(target + i, sigmoid(load(source + i)))
    zero_row(target + units, width - units)


cdef inline void sigmoid_backward(float *errors, const float *values, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        store(errors + i, load(errors + i) * load(values + i) * (splat(1) - load(values + i)))


cdef inline float softmax(float *probabilities, const float *logits, Py_ssize_t size) noexcept nogil:
    """Returns the logarithm of the normaliser. May work in place. The padding becomes zero."""
    cdef Py_ssize_t i, whole = size // LANES * LANES
    cdef vfloat tail = load_first(logits + whole, size - whole, -INFINITY)
    cdef vfloat most = tail, total = splat(0), value
    for i from 0 <= i < whole by LANES:
        most = maximum(most, load(logits + i))
    cdef float shift = max_lanes(most)
    for i from 0 <= i < whole by LANES:
        value = exponential(load(logits + i) - splat(shift))
        store(probabilities + i, value)
        total = total + value
    if whole < size:
        value = exponential(tail - splat(shift))
        store(probabilities + whole, value)
        total = total + value
    cdef float normaliser = sum_lanes(total)
    for i from 0 <= i < size by LANES:
        store(probabilities + i, load(probabilities + i) * splat(1 / normaliser))
    zero_row(probabilities + size, round_up(size, PADDING) - size)
    return shift + logf(normaliser)


cdef inline void log_softmax(float *scores, const float *logits, Py_ssize_t size) noexcept nogil:
    cdef vfloat normaliser = splat(softmax(scores, logits, size))
    cdef Py_ssize_t i
    for i from 0 <= i < size by LANES:
        store(scores + i, load(logits + i) - normaliser)


cdef inline Py_ssize_t run_length(
    const vector[uint64_t] &pairs, Py_ssize_t first, Py_ssize_t most
) noexcept nogil:
    """How many joined pairs, from `first` on, share their high half."""
    cdef Py_ssize_t count = 1
    most = min(most, <Py_ssize_t>pairs.size() - first)
    while count < most and high_half(pairs[first + count]) == high_half(pairs[first]):
        count += 1
    return count
