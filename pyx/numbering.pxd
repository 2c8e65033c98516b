# Numbers 64-bit keys in the order in which they are first seen.

from libc.stdint cimport int32_t, uint64_t
from libcpp.vector cimport vector


cdef struct Numbering:
    vector[uint64_t] keys
    vector[int32_t] slots  # indices into `keys`, or -1; a power of two, at most half full


cdef inline int start_numbering(Numbering* numbering) except -1 nogil:
    numbering.keys.clear()
    numbering.slots.assign(256, -1)
    return 0


cdef inline int32_t* slot_of(Numbering* numbering, uint64_t key) noexcept nogil:
    cdef uint64_t mask = numbering.slots.size() - 1
    cdef uint64_t place = (key * 0x9e3779b97f4a7c15ULL >> 32) & mask
    while numbering.slots[place] >= 0 and numbering.keys[numbering.slots[place]] != key:
        place = (place + 1) & mask
    return &numbering.slots[place]


cdef inline int32_t number_of(Numbering* numbering, uint64_t key) except -1 nogil:
    cdef size_t old
    if 2 * numbering.keys.size() >= numbering.slots.size():
        numbering.slots.assign(2 * numbering.slots.size(), -1)
        for old in range(numbering.keys.size()):
            slot_of(numbering, numbering.keys[old])[0] = old
    cdef int32_t* slot = slot_of(numbering, key)
    if slot[0] < 0:
        numbering.keys.push_back(key)
        slot[0] = numbering.keys.size() - 1
    return slot[0]
