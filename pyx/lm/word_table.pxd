# Words as byte strings, for the readers of text and of ARPA files.

from libc.stdint cimport int64_t, uint8_t

from numbering cimport StringNumbering, string_data, string_size


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == 32 or 9 <= byte <= 13


cdef inline int64_t count_newlines(const uint8_t* text, int64_t length) noexcept nogil:
    """The compiler vectorises this; `bytes.count` takes ten times as long."""
    cdef int64_t count = 0, i
    for i in range(length):
        count += text[i] == 10
    return count


cdef inline list spell_words(StringNumbering* words):
    return [string_data(words, i)[:string_size(words, i)] for i in range(words.hashes.keys.size())]
