# Words as byte strings, for the readers of text and of ARPA files.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from bits cimport lowest_bit
from numbering cimport StringNumbering, string_data, string_size


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == 32 or 9 <= byte <= 13


cdef inline const uint8_t* skip_printing(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """Skips bytes above the blank, eight at a time, so a word's end costs no mispredicted branch.

    It stops short within eight bytes of `end`, and at control characters that may belong to a word.
    """
    cdef uint64_t piece, below, ones = 0x0101010101010101ULL
    while end - text >= 8:
        memcpy(&piece, text, 8)
        below = (piece - 33 * ones) & ~piece & 128 * ones  # its lowest bit is in the first byte below 33
        if below:
            return text + lowest_bit(below) // 8
        text += 8
    return text


cdef inline int64_t count_newlines(const uint8_t* text, int64_t length) noexcept nogil:
    """The compiler vectorises this; `bytes.count` takes ten times as long."""
    cdef int64_t count = 0, first, i
    cdef uint8_t in_piece  # a sum of bytes fills its vectors
    for first in range(0, length, 240):
        in_piece = 0
        for i in range(first, min(first + 240, length)):
            in_piece += text[i] == 10
        count += in_piece
    return count


cdef inline list spell_words(StringNumbering* words):
    return [string_data(words, i)[:string_size(words, i)] for i in range(words.hashes.keys.size())]
