"""Word classes by exchange: each word in turn moves to the class where a class bigram fits the text best.

The log-likelihood is, but for a constant, the sum of f(N(c, d)) over pairs of classes less that of f(N(c))
over the classes on each side of a pair, where N counts and f(x) = x ln x.
"""

from libc.math cimport M_LN2, M_SQRT1_2
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector
from vector cimport LANES, as_float, as_int, load, multiply_add, splat, store, to_float, vfloat, vint

import numpy as np


cdef inline vfloat logarithm(vfloat x) noexcept nogil:
    """Within 1e-6, as n ln(2) + 2 atanh((m - 1) / (m + 1)) for x = m 2^n with m near 1."""
    cdef vint exponent = (as_int(x) - as_int(splat(M_SQRT1_2))) >> 23
    cdef vfloat mantissa = as_float(as_int(x) - (exponent << 23))
    cdef vfloat ratio = (mantissa - splat(1)) / (mantissa + splat(1))
    cdef vfloat series = multiply_add(ratio * ratio, splat(2.0 / 5), splat(2.0 / 3))
    series = multiply_add(ratio * ratio, series, splat(2))
    return multiply_add(to_float(exponent), splat(M_LN2), ratio * series)


cdef inline void add_gains(
    float *gains, const float *counts, float added, float weight, Py_ssize_t width
) noexcept nogil:
    """f(N + n) - f(N) for f(x) = x ln x, less n, as n ln(N + n / e): exact for N = 0 and for large N."""
    cdef double inverse_e = 0.36787944
    cdef vfloat growth
    cdef Py_ssize_t i
    for i from 0 <= i < width by LANES:
        growth = logarithm(load(counts + i) + splat(added * inverse_e))
        store(gains + i, multiply_add(splat(weight * added), growth, load(gains + i)))


cdef class Side:
    """For each word, the words that follow it (or those that precede it) and how often."""

    cdef const int64_t[::1] start
    cdef const int32_t[::1] neighbours
    cdef const float[::1] counts
    cdef float[:, ::1] pairs  # [class of the neighbour, class of the word]
    cdef vector[float] by_class
    cdef vector[int32_t] found

    def __init__(self, start, neighbours, counts, pairs):
        self.start, self.neighbours, self.counts, self.pairs = start, neighbours, counts, pairs
        self.by_class.resize(len(pairs))
        self.found.reserve(len(pairs))

    cdef float gather(self, int32_t word, const int32_t *word_class) noexcept nogil:
        """Sums the word's neighbours by class."""
        cdef float total = 0
        cdef int32_t group
        cdef int64_t i
        for group in self.found:
            self.by_class[group] = 0
        self.found.clear()
        for i in range(self.start[word], self.start[word + 1]):
            group = word_class[self.neighbours[i]]
            if self.by_class[group] == 0:
                self.found.push_back(group)
            self.by_class[group] += self.counts[i]
            total += self.counts[i]
        return total

    cdef void add_counts(self, Side other, int32_t own, float sign) noexcept nogil:
        cdef int32_t group
        for group in self.found:
            self.pairs[group, own] += sign * self.by_class[group]
            other.pairs[own, group] += sign * self.by_class[group]

    cdef void add_pair_gains(self, float *gains) noexcept nogil:
        cdef int32_t group
        for group in self.found:
            add_gains(gains, &self.pairs[group, 0], self.by_class[group], 1, self.pairs.shape[1])


def exchange(
    Side following, Side preceding, float[::1] totals, int32_t[::1] word_class, int32_t[::1] sizes,
    int largest,
):
    """One pass, which returns how many words moved. Word 0 keeps class 0 to itself, and no class empties.

    No word is its own neighbour. `totals`, padded like `pairs`, counts each class on both sides of a pair.
    """
    cdef float[::1] gains = np.zeros(totals.shape[0], np.float32)
    cdef int32_t word, group, best, moved = 0
    cdef float occurrences
    with nogil:
        for word in range(1, word_class.shape[0]):
            best = word_class[word]
            occurrences = following.gather(word, &word_class[0]) + preceding.gather(word, &word_class[0])
            if sizes[best] == 1 or occurrences == 0:
                continue
            following.add_counts(preceding, best, -1)
            preceding.add_counts(following, best, -1)
            totals[best] -= occurrences
            sizes[best] -= 1
            gains[:] = 0
            following.add_pair_gains(&gains[0])
            preceding.add_pair_gains(&gains[0])
            add_gains(&gains[0], &totals[0], occurrences, -1, totals.shape[0])
            for group in range(1, sizes.shape[0]):
                if gains[group] > gains[best] and sizes[group] < largest:
                    best = group
            following.add_counts(preceding, best, 1)
            preceding.add_counts(following, best, 1)
            totals[best] += occurrences
            sizes[best] += 1
            moved += best != word_class[word]
            word_class[word] = best
    return moved
