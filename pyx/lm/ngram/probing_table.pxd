# The hash tables of KenLM's probing format: linear probing from key mod size. A slot is a row of int32 that
# starts with its 64-bit key, and key 0 marks a free slot.

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from bits cimport lowest_bit, prefetch

cdef enum:
    WINDOW = 4  # slots that are compared at once


cdef struct Table:
    const int32_t* slots
    uint64_t size
    int width


cdef inline uint64_t key_of(const int32_t* slot) noexcept nogil:
    cdef uint64_t key
    memcpy(&key, slot, 8)
    return key


cdef inline uint64_t longer_key(uint64_t key, int32_t earlier_word) noexcept nogil:
    """The key of an n-gram with one more word on its left. That of a unigram is its id."""
    return key * 8978948897894561157ULL ^ <uint64_t>(earlier_word + 1) * 17894857484156487943ULL


cdef inline const int32_t* home_of(const Table* table, uint64_t key) noexcept nogil:
    return table.slots + key % table.size * table.width


cdef inline void prefetch_window(const Table* table, const int32_t* home) noexcept nogil:
    prefetch(home)
    prefetch(home + WINDOW * table.width - 1)


cdef inline int probe(const Table* table, uint64_t key, const int32_t** slot) noexcept nogil:
    """Moves `slot` from the key's home to the key: 1 if it is there, 0 if not, and -1 in a full table."""
    cdef const int32_t* home = slot[0]
    cdef uint64_t found, stops = 0
    cdef int i
    # The length of a search cannot be predicted, so its first slots are compared without a branch.
    if home + WINDOW * table.width <= table.slots + table.size * table.width:
        for i in range(WINDOW):
            found = key_of(home + i * table.width)
            stops |= ((found == key) | (found == 0)) << i
        if stops:
            slot[0] = home + lowest_bit(stops) * table.width
            return key_of(slot[0]) == key
    while key_of(slot[0]) != key:
        if not key_of(slot[0]):
            return 0
        slot[0] += table.width
        if slot[0] == table.slots + table.size * table.width:
            slot[0] = table.slots
        if slot[0] == home:
            return -1
    return 1
