"""Vector access to rows whose length need not be a multiple of the lanes."""

from bits cimport prefetch
from vector cimport LANES, load, load_first, store, store_first, vfloat

cdef enum:
    LINE_FLOATS = 16  # in a cache line


cdef inline vfloat load_part(const float *row, Py_ssize_t at, Py_ssize_t length, float rest) noexcept nogil:
    """The vector at `at`, with `rest` in the lanes beyond the row's end."""
    if at + LANES <= length:
        return load(row + at)
    return load_first(row + at, max(length - at, 0), rest)


cdef inline void store_part(float *row, Py_ssize_t at, Py_ssize_t length, vfloat x) noexcept nogil:
    if at + LANES <= length:
        store(row + at, x)
    else:
        store_first(row + at, x, max(length - at, 0))


cdef inline Py_ssize_t blocks(Py_ssize_t length, Py_ssize_t size) noexcept nogil:
    return (length + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t length, Py_ssize_t size) noexcept nogil:
    return blocks(length, size) * size


cdef inline float *line_aligned(float *memory) noexcept nogil:
    """The first start of a cache line from here on. Loads that straddle two lines take twice as long."""
    return <float *>((<size_t>memory + 63) & ~<size_t>63)


cdef inline void prefetch_row(const float *row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < width + LINE_FLOATS - 1 by LINE_FLOATS:
        prefetch(row + i)
