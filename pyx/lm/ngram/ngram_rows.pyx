"""N-grams as rows of int32: the last word in column 0, the one before it in column 1, and so on.

Columns after the words hold other values, floats by their bits.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    BEGIN = 1
    END = 2


def windows(const int32_t[::1] tokens, int32_t[::1] history):
    """A row for each token: itself and the words before it, with <s> for all before the sentence.

    `history` holds the words before the first token, and is left ready for the next call.
    """
    cdef Py_ssize_t order = history.shape[0] + 1, i, j
    result = np.empty((len(tokens), order), np.int32)
    cdef int32_t[:, ::1] rows = result
    with nogil:
        for i in range(tokens.shape[0]):
            rows[i, 0] = tokens[i]
            for j in range(order - 1):
                rows[i, j + 1] = history[j]
                history[j] = BEGIN if tokens[i] == END else rows[i, j]
    return result


cdef inline void scatter(
    const int32_t* rows, Py_ssize_t size, int width, const int32_t[:] keys, int64_t* places, int32_t* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int32_t* target
    for i in range(size):
        target = out + places[keys[i]] * width
        places[keys[i]] += 1
        for j in range(width):
            target[j] = rows[i * width + j]


def sort_rows(const int32_t[:, ::1] rows, const int32_t[:] keys, Py_ssize_t key_count):
    """A stable counting sort. Returns the rows, and where each key's rows start, followed by their end."""
    cdef Py_ssize_t size = rows.shape[0], width = rows.shape[1], i
    result, bounds = np.empty((size, width), np.int32), np.zeros(key_count + 2, np.int64)
    cdef int32_t[:, ::1] out = result
    cdef int64_t[::1] places = bounds
    with nogil:
        for i in range(size):
            places[keys[i] + 2] += 1
        for i in range(key_count):
            places[i + 2] += places[i + 1]
        # A constant width lets the compiler unroll the copy.
        if width == 3:
            scatter(&rows[0, 0], size, 3, keys, &places[1], &out[0, 0])
        elif width == 4:
            scatter(&rows[0, 0], size, 4, keys, &places[1], &out[0, 0])
        elif width == 5:
            scatter(&rows[0, 0], size, 5, keys, &places[1], &out[0, 0])
        else:
            scatter(&rows[0, 0], size, width, keys, &places[1], &out[0, 0])
    return result, bounds[:key_count + 1]


def shared_words(const int32_t[:, :] rows):
    """How many leading columns each row has in common with the row before it."""
    result = np.zeros(len(rows), np.uint8)
    cdef uint8_t[::1] shared = result
    cdef Py_ssize_t i, j
    cdef int same, count
    with nogil:
        for i in range(1, rows.shape[0]):
            same, count = 1, 0
            for j in range(rows.shape[1]):
                same &= rows[i, j] == rows[i - 1, j]
                count += same
            shared[i] = count
    return result


def gather(const int32_t[:, :] rows, const int32_t[::1] chosen, const int32_t[::1] values):
    """The chosen rows, each with a value after it."""
    cdef Py_ssize_t width = rows.shape[1], i, j
    result = np.empty((len(chosen), width + 1), np.int32)
    cdef int32_t[:, ::1] out = result
    with nogil:
        for i in range(chosen.shape[0]):
            for j in range(width):
                out[i, j] = rows[chosen[i], j]
            out[i, width] = values[i]
    return result


def join_backoffs(const int32_t[:, ::1] grams, const int32_t[:, ::1] contexts, int32_t[::1] backoffs):
    """Copy the last column of `contexts` to the n-grams with the same words; both are sorted alike."""
    cdef Py_ssize_t order = contexts.shape[1] - 1, found = 0, i, j
    cdef int same
    with nogil:
        for i in range(grams.shape[0]):
            if found == contexts.shape[0]:
                break
            same = 1
            for j in range(order):
                same &= grams[i, j] == contexts[found, j]
            if same:
                backoffs[i] = contexts[found, order]
                found += 1
