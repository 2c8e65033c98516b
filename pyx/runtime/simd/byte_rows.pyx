"""Rows of floats as a step and a signed byte each, for sending between ranks.

A packed row is its step, its last `exact` columns as they are, and then round(x / step) for the others.
Rounding goes up or down with the odds that make its mean exact, so small changes are not lost. Its random
number is a hash of x, so a run repeats, and of its column, since sums of levels take only a few values.
No instruction set changes the layout or the unpacked values.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector


def row_bytes(Py_ssize_t columns, Py_ssize_t exact):
    return 4 + 3 * exact + columns


cdef inline uint32_t bits_of(float x) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    return bits


cdef inline void pack_row(const float* row, Py_ssize_t rough, Py_ssize_t exact, uint8_t* out) noexcept nogil:
    cdef int32_t most = bits_of(1e-30)  # magnitudes are ordered as their bits are, with NaN above all
    cdef Py_ssize_t i
    cdef uint32_t golden = 0x9e3779b1U
    cdef float step, inverse, chance
    for i in range(rough):
        most = max(most, <int32_t>(bits_of(row[i]) & 0x7fffffff))
    memcpy(&step, &most, 4)
    step /= 127
    inverse = 1 / step
    memcpy(out, &step, 4)
    for i in range(exact):
        memcpy(out + 4 + 4 * i, row + rough + i, 4)
    out += 4 + 4 * exact
    for i in range(rough):
        chance = <int32_t>((bits_of(row[i]) + <uint32_t>i) * golden >> 20) * <float>(1.0 / 4096)
        out[i] = <int32_t>(row[i] * inverse + chance + <float>128) - 128


cdef inline void unpack_row(
    const uint8_t* packed, Py_ssize_t rough, Py_ssize_t exact, bint add, float* row
) noexcept nogil:
    cdef const int8_t* levels = <const int8_t*>packed + 4 + 4 * exact
    cdef float step, value
    cdef Py_ssize_t i
    memcpy(&step, packed, 4)
    for i in range(rough):
        row[i] = row[i] + step * levels[i] if add else step * levels[i]
    for i in range(exact):
        memcpy(&value, packed + 4 + 4 * i, 4)
        row[rough + i] = row[rough + i] + value if add else value


def pack(const float[:, ::1] rows, Py_ssize_t exact, uint8_t[:, ::1] packed):
    cdef Py_ssize_t row
    with nogil:
        for row in range(rows.shape[0]):
            pack_row(&rows[row, 0], rows.shape[1] - exact, exact, &packed[row, 0])


def unpack(const uint8_t[:, ::1] packed, Py_ssize_t exact, float[:, ::1] rows):
    cdef Py_ssize_t row
    with nogil:
        for row in range(rows.shape[0]):
            unpack_row(&packed[row, 0], rows.shape[1] - exact, exact, False, &rows[row, 0])


def add_up(const uint8_t[:, :, ::1] terms, Py_ssize_t exact, uint8_t[:, ::1] sums):
    """sums[row] = the sum of terms[:, row], all of them packed."""
    cdef Py_ssize_t rough = terms.shape[2] - 4 - 4 * exact, row, term
    cdef vector[float] total = vector[float](rough + exact)
    with nogil:
        for row in range(terms.shape[1]):
            unpack_row(&terms[0, row, 0], rough, exact, False, total.data())
            for term in range(1, terms.shape[0]):
                unpack_row(&terms[term, row, 0], rough, exact, True, total.data())
            pack_row(total.data(), rough, exact, &sums[row, 0])
