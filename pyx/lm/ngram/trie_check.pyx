"""Testing the numbers in a KenLM trie, which KenLM turns into addresses as they are.

An entry of a level is packed bits: a word first, and last the place of its first child in the next level.
Eight spare bytes follow a level.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t bits_at(const uint8_t* entries, uint64_t place, int bits) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, entries + (place >> 3), 8)
    return (value >> (place & 7)) & ((1ULL << bits) - 1)


def highest_word(const uint8_t[::1] entries, uint64_t size, int width, int word_bits):
    cdef uint64_t entry, highest = 0
    with nogil:
        for entry in range(size):
            highest = max(highest, bits_at(&entries[0], entry * width, word_bits))
    return highest


def last_child(
    const uint8_t[::1] entries, uint64_t size, int width, int child_bits, const uint64_t[::1] steps
):
    """Where the children of the last entry end, or -1 if the places ever fall.

    The high bits of a place are not in its entry: they are the number of `steps` up to it, less one.
    """
    cdef uint64_t entry, place, before = 0, high = 0, most = steps.shape[0] - 1
    cdef bint falls = False
    with nogil:
        for entry in range(size + 1):
            while high < most and steps[high + 1] <= entry:
                high += 1
            place = high << child_bits | bits_at(&entries[0], (entry + 1) * width - child_bits, child_bits)
            falls |= place < before
            before = place
    return -1 if falls else int(before)
