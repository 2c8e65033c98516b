"""Filling the hash tables of KenLM's probing format."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from numbering cimport hash_bytes
from probing_table cimport Table, home_of, key_of, longer_key, prefetch_window, probe

cdef enum:
    AHEAD = 16


def word_keys(list words):
    cdef bytes word
    return np.array([hash_bytes(word, len(word)) for word in words], np.uint64)


def gram_keys(const int32_t[:, :] grams):
    """The key of each n-gram, whose last word is in column 0."""
    result = np.empty(len(grams), np.uint64)
    cdef uint64_t[::1] keys = result
    cdef Py_ssize_t i, j
    cdef uint64_t key
    with nogil:
        for i in range(grams.shape[0]):
            key = grams[i, 0]
            for j in range(1, grams.shape[1]):
                key = longer_key(key, grams[i, j])
            keys[i] = key
    return result


def make_slots(const uint64_t[::1] keys, list values, uint64_t table_size, int shift):
    """Slots of keys and int32 columns of values; and for each, its home in the table shifted right."""
    slots, homes = np.empty((len(keys), 2 + len(values)), np.int32), np.empty(len(keys), np.int32)
    cdef int32_t[:, ::1] out = slots
    cdef int32_t[::1] home = homes
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            memcpy(&out[i, 0], &keys[i], 8)
            home[i] = (keys[i] % table_size) >> shift
    for i, column in enumerate(values):
        slots[:, 2 + i] = column
    return slots, homes


def insert(
    int32_t[:, ::1] part, int64_t start, uint64_t table_size, const int32_t[:, ::1] slots, bint carried
):
    """Put slots into the part of a table that begins at `start`, and return those that run off its end.

    Slots that were carried from the part before probe from the beginning.
    """
    cdef Py_ssize_t i, j, place, size = part.shape[0], left = 0
    overflow = np.empty(len(slots), np.int64)
    cdef int64_t[::1] rest = overflow
    with nogil:
        for i in range(slots.shape[0]):
            place = 0 if carried else <int64_t>(key_of(&slots[i, 0]) % table_size) - start
            while place < size and key_of(&part[place, 0]):
                place += 1
            if place < size:
                for j in range(slots.shape[1]):
                    part[place, j] = slots[i, j]
            else:
                rest[left] = i
                left += 1
    return np.asarray(slots)[overflow[:left]]


@cython.final
cdef class KeyIndex:
    """Finds keys in an array of them. A slot holds key + 1 and index + 1, since both may be 0."""

    cdef uint64_t[:, ::1] slots
    cdef Table table

    def __init__(self, const uint64_t[::1] keys):
        self.slots = np.zeros((len(keys) * 3 // 2 + 1, 2), np.uint64)
        self.table = Table(<int32_t*>&self.slots[0, 0], self.slots.shape[0], 4)
        cdef Py_ssize_t i
        cdef uint64_t* slot
        with nogil:
            for i in range(keys.shape[0]):
                slot = self.slot_of(&keys[i], keys.shape[0] - i)
                slot[0], slot[1] = keys[i] + 1, i + 1

    cdef inline uint64_t* slot_of(self, const uint64_t* keys, Py_ssize_t count) noexcept nogil:
        """The slot of the first of `count` keys, or a free one. That of a later key is prefetched."""
        if AHEAD < count:
            prefetch_window(&self.table, home_of(&self.table, keys[<int>AHEAD] + 1))
        cdef const int32_t* slot = home_of(&self.table, keys[0] + 1)
        probe(&self.table, keys[0] + 1, &slot)
        return <uint64_t*>slot

    def find(self, const uint64_t[::1] keys):
        """The index of each key, or -1."""
        result = np.empty(len(keys), np.int64)
        cdef int64_t[::1] found = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(keys.shape[0]):
                found[i] = self.slot_of(&keys[i], keys.shape[0] - i)[1] - 1
        return result
