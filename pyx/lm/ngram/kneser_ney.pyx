"""Interpolated modified Kneser-Ney. Arithmetic is float32 in lmplz's order, so the results are its own."""

import numpy as np

from libc.math cimport log10f
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cdef enum:
    BEGIN = 1


cdef struct Context:
    int64_t total  # of the adjusted counts of the words that follow it
    int64_t pruned  # the part of the total that belongs to pruned n-grams
    int32_t followers[3]  # kept words with counts of 1, 2, and 3 or more
    float backoff


def count_grams(const int32_t[:, :] rows, const uint8_t[::1] shared, int order):
    """The distinct n-grams of one order, from 2 up, in sorted windows (see `ngram_rows`).

    Returns four arrays: an n-gram's first row; its count; its adjusted count, which is the number of
    distinct words before it where there can be any; and its suffix's index among the next shorter n-grams.
    """
    result = np.empty((4, len(rows) + 1), np.int32)
    cdef int32_t[:, ::1] out = result
    cdef bint is_longest = order == rows.shape[1], new_suffix, new_gram, new_left_word
    cdef int32_t gram = -1, suffix = -1, count = 0, adjusted = 0, first = 0, i
    with nogil:
        for i in range(rows.shape[0]):
            # Which of these differ from the row before is unpredictable, so nothing branches on it.
            new_suffix, new_gram, new_left_word = shared[i] < order - 1, shared[i] < order, shared[i] <= order
            if order == 2:
                suffix = rows[i, 0]
            else:
                suffix += new_suffix & (rows[i, order - 3] != BEGIN)
            if rows[i, order - 2] == BEGIN:  # it would reach back beyond <s>
                continue
            gram += new_gram
            first = i if new_gram else first
            count = count * (1 - new_gram) + 1
            adjusted *= 1 - new_gram
            adjusted += is_longest | (rows[i, order - 1] == BEGIN) | new_left_word
            out[0, gram], out[1, gram], out[2, gram], out[3, gram] = first, count, adjusted, suffix
    return result[:, :gram + 1]


def interpolate(
    const int32_t[::1] adjusted,
    const uint8_t[::1] kept,
    const int32_t[::1] context,
    Py_ssize_t context_count,
    float[::1] probability,
    const float[::1] discount,
):
    """P(w | h) = (a(h w) - D(a)) / sum of a(h .) + backoff(h) * P(w | shorter h).

    `probability` holds P(w | shorter h) and is overwritten. Returns each context's backoff weight,
    which is the share of its total that discounting and pruning took away.
    """
    result = np.empty(context_count, np.float32)
    cdef float[::1] backoffs = result
    cdef vector[Context] contexts = vector[Context](context_count)
    cdef Context* h
    cdef Py_ssize_t i, j
    cdef float taken
    with nogil:
        for i in range(adjusted.shape[0]):
            h = &contexts[context[i]]
            h.total += adjusted[i]
            if not kept[i]:
                h.pruned += adjusted[i]
            elif adjusted[i]:
                h.followers[min(adjusted[i], 3) - 1] += 1
        for i in range(context_count):
            h = &contexts[i]
            taken = 0
            for j in range(3):
                taken += discount[j + 1] * <float>h.followers[j]
            h.backoff = (taken + <float>h.pruned) / <float>h.total
            backoffs[i] = h.backoff
        for i in range(adjusted.shape[0]):
            h = &contexts[context[i]]
            taken = discount[min(adjusted[i], 3)]
            probability[i] = (<float>adjusted[i] - taken) / <float>h.total + h.backoff * probability[i]
    return result


def log10(const float[::1] values):
    """The C library's logarithm, whose last bit may differ from NumPy's."""
    result = np.empty(len(values), np.float32)
    cdef float[::1] logs = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            logs[i] = log10f(values[i])
    return result
