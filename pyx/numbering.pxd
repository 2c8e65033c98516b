# The hash table of the kernels. It numbers keys from 0, in the order in which they are first seen, so the
# values that go with them are plain vectors: a key is new if its number is the size of such a vector.
#
# Keys are 64-bit numbers or, in a StringNumbering, strings of bytes. Both start empty, with no set-up.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector


cdef struct Numbering:
    vector[uint64_t] keys  # by number
    vector[int32_t] slots  # numbers, or -1; linear probing in a power of two, at most half full


cdef inline int32_t* slot_of(Numbering* numbering, uint64_t key) noexcept nogil:
    """The slot that holds the key's number, or the free one where it belongs. There must be slots."""
    cdef uint64_t mask = numbering.slots.size() - 1
    cdef uint64_t place = ((key + (key >> 29)) * 0x9e3779b97f4a7c15ULL >> 32) & mask
    while numbering.slots[place] >= 0 and numbering.keys[numbering.slots[place]] != key:
        place = (place + 1) & mask
    return &numbering.slots[place]


cdef inline int32_t number_of(Numbering* numbering, uint64_t key) except -1 nogil:
    cdef size_t old
    if 2 * numbering.keys.size() >= numbering.slots.size():
        numbering.slots.assign(max(2 * numbering.slots.size(), <size_t>256), -1)
        for old in range(numbering.keys.size()):
            slot_of(numbering, numbering.keys[old])[0] = old
    cdef int32_t* slot = slot_of(numbering, key)
    if slot[0] < 0:
        numbering.keys.push_back(key)
        slot[0] = numbering.keys.size() - 1
    return slot[0]


cdef inline void clear_numbering(Numbering* numbering) noexcept nogil:
    numbering.keys.clear()
    numbering.slots.clear()


cdef struct StringNumbering:
    Numbering hashes  # see `find_string`
    vector[uint8_t] text  # the strings, end to end
    vector[int64_t] starts  # string i is text[starts[i]:starts[i + 1]]


cdef inline const uint8_t* string_data(StringNumbering* strings, int32_t number) noexcept nogil:
    """Valid until a string is added."""
    return strings.text.data() + strings.starts[number]


cdef inline int64_t string_size(StringNumbering* strings, int32_t number) noexcept nogil:
    return strings.starts[number + 1] - strings.starts[number]


cdef inline uint64_t hash_bytes(const uint8_t* data, int64_t size) noexcept nogil:
    """Austin Appleby's MurmurHash64A with seed 0, which KenLM's binary format fixes."""
    cdef uint64_t factor = 0xc6a4a7935bd1e995ULL
    cdef uint64_t value = <uint64_t>size * factor, piece
    cdef int64_t i
    while size >= 8:
        memcpy(&piece, data, 8)
        piece *= factor
        value = (value ^ ((piece ^ (piece >> 47)) * factor)) * factor
        data += 8
        size -= 8
    if size:
        for i in range(size):
            value ^= <uint64_t>data[i] << (8 * i)
        value *= factor
    value = (value ^ (value >> 47)) * factor
    return value ^ (value >> 47)


cdef inline uint64_t short_key(const uint8_t* data, int64_t size) noexcept nogil:
    """Up to seven bytes, with their number above them. Overlapping loads take the place of a loop."""
    cdef uint32_t first, last
    if size >= 4:
        memcpy(&first, data, 4)
        memcpy(&last, data + size - 4, 4)
        return <uint64_t>size << 56 | <uint64_t>last << 8 * (size - 4) | first
    return <uint64_t>size << 56 | data[size - 1] << 16 | data[size >> 1] << 8 | data[0] if size else 0


cdef inline int32_t find_string(
    StringNumbering* strings, const uint8_t* data, int64_t size, uint64_t* key
) noexcept nogil:
    """The string's number, or -1. `key` becomes its key in `hashes`.

    A short string, as most words are, is its own key. A longer one has its hash with the top bit set or,
    if that is another's, the next such value that is not.
    """
    cdef uint64_t top_bit = 1ULL << 63
    cdef int32_t number = -1
    key[0] = short_key(data, size) if size < 8 else hash_bytes(data, size) | top_bit
    while not strings.starts.empty():
        number = slot_of(&strings.hashes, key[0])[0]
        if number < 0 or size < 8:
            break
        if string_size(strings, number) == size and memcmp(string_data(strings, number), data, size) == 0:
            break
        key[0] = (key[0] + 1) | top_bit
    return number


cdef inline int32_t number_of_string(
    StringNumbering* strings, const void* data, int64_t size
) except -1 nogil:
    cdef const uint8_t* start = <const uint8_t*>data
    cdef uint64_t key
    cdef int32_t number = find_string(strings, start, size, &key)
    if number >= 0:
        return number
    if strings.starts.empty():
        strings.starts.push_back(0)
    strings.text.insert(strings.text.end(), start, start + size)
    strings.starts.push_back(strings.text.size())
    return number_of(&strings.hashes, key)
