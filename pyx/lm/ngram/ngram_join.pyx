"""Finding the words behind the keys of a probing table, by trying every n-gram whose halves exist."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from arrays cimport int_array
from probing_table cimport longer_key

import numpy as np

cdef enum:
    FILTER_BITS = 24  # for each key, at least; few enough for the cache, and under 1 % pass in error


cdef inline uint64_t bits_of(uint64_t key) noexcept nogil:
    cdef uint64_t one = 1
    return one << (key >> 8 & 63) | one << (key >> 14 & 63) | one << (key >> 20 & 63)


cdef class Joiner:
    """A Bloom filter of the keys. A word of it is chosen by a key's highest bits."""

    cdef vector[uint64_t] filter
    cdef int shift

    def __init__(self, const uint64_t[::1] keys):
        cdef Py_ssize_t i
        self.shift = 64 - (len(keys) * FILTER_BITS // 64 + 1).bit_length()
        self.filter.resize(<uint64_t> 1 << (64 - self.shift))
        for i in range(keys.shape[0]):
            self.filter[keys[i] >> self.shift] |= bits_of(keys[i])

    def candidates(self, const uint64_t[::1] suffixes, const int64_t[::1] first, const int64_t[::1] last,
                   const int32_t[::1] words):
        """The (i, j), with j from `first[i]` up to `last[i]`, for which word j before suffix i passes."""
        cdef vector[int32_t] rows, columns
        cdef const uint64_t* filter = self.filter.data()
        cdef uint64_t key
        cdef int64_t i, j
        cdef int shift = self.shift
        with nogil:
            for i in range(suffixes.shape[0]):
                for j in range(first[i], last[i]):
                    key = longer_key(suffixes[i], words[j])
                    if filter[key >> shift] & bits_of(key) == bits_of(key):
                        rows.push_back(i)
                        columns.push_back(j)
        return int_array(rows), int_array(columns)


def word_order(const int32_t[::1] words):
    """Words tried in the order of these values walk through the filter, and do not jump about in it."""
    values = np.empty(len(words), np.uint64)
    cdef uint64_t[::1] out = values
    cdef Py_ssize_t i
    for i in range(words.shape[0]):
        out[i] = longer_key(0, words[i])
    return values
