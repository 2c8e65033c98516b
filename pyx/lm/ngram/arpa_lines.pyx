"""The n-gram lines of ARPA files. In memory an n-gram's last word comes first (see `ngram_rows`)."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from numbering cimport StringNumbering, find_string, number_of_string
from word_table cimport count_newlines, skip_printing, spell_words


cdef extern from "<charconv>" namespace "std" nogil:
    cdef cppclass chars_format:
        pass
    cdef struct to_chars_result:
        char* ptr
    const chars_format FIXED "std::chars_format::fixed"
    to_chars_result to_chars(char* first, char* last, float value, chars_format style)
    to_chars_result to_chars(char* first, char* last, double value, chars_format style, int precision)

cdef extern from * nogil:
    """
    #ifdef __cpp_lib_to_chars
    #define parse_float(first, last, value) std::from_chars(first, last, *(value)).ptr
    #else  // Apple's C++ library reads no floats before macOS 26.
    #include <cstdlib>
    static inline const char* parse_float(const char* first, const char*, float* value) {
        char* end;
        *value = std::strtof(first, &end);
        return end;
    }
    #endif
    """
    const char* parse_float(const char* first, const char* last, float* value)

cdef enum:
    NUMBER_BYTES = 64  # the longest float in fixed notation, and a separator
    SHORT_WORD = 16


cpdef enum Stop:
    END_OF_BLOCK
    HEADING
    BAD_NUMBER
    BAD_FIELD_COUNT
    UNLISTED_WORD


cdef inline char* put_number(char* out, float value) noexcept nogil:
    """The fewest digits that read back as the same float."""
    return to_chars(out, out + NUMBER_BYTES, value if value else 0, FIXED).ptr


@cython.final
cdef class Printer:
    cdef bytes spellings
    cdef const int64_t[::1] starts

    def __init__(self, list words):
        self.spellings = b"".join(words) + bytes(SHORT_WORD)
        self.starts = np.cumsum(np.fromiter(map(len, [b"", *words]), np.int64))

    cdef inline char* put_word(self, char* out, const char* spellings, int32_t word) noexcept nogil:
        """May write SHORT_WORD bytes past the word."""
        cdef int64_t start = self.starts[word], length = self.starts[word + 1] - start
        memcpy(out, spellings + start, SHORT_WORD)  # a fixed size compiles to one move
        if length > SHORT_WORD:
            memcpy(out, spellings + start, length)
        return out + length

    def sentences(self, const int32_t[::1] tokens, const double[::1] scores):
        """For each sentence, which -1 ends: its score to six places, a tab, and its words."""
        cdef Py_ssize_t i, sentence = 0, size = NUMBER_BYTES * scores.shape[0] + SHORT_WORD
        cdef const char* spellings = self.spellings
        for i in range(tokens.shape[0]):
            size += self.starts[tokens[i] + 1] - self.starts[tokens[i]] + 1 if tokens[i] >= 0 else 0
        text = np.empty(size, np.uint8)
        cdef uint8_t[::1] buffer = text
        cdef char* out = <char*>&buffer[0]
        cdef char separator
        with nogil:
            for i in range(tokens.shape[0]):
                if i == 0 or tokens[i - 1] < 0:
                    out = to_chars(out, out + NUMBER_BYTES - 1, scores[sentence], FIXED, 6).ptr
                    sentence, separator = sentence + 1, b"\t"
                out[0] = separator if tokens[i] >= 0 else c"\n"
                out += 1
                if tokens[i] >= 0:
                    out, separator = self.put_word(out, spellings, tokens[i]), b" "
        return text[:out - <char*>&buffer[0]]

    def lines(self, const int32_t[:, :] grams, const float[:] scores, const float[:] backoffs):
        """The text of these n-grams, as bytes in an array. `backoffs` is None for the highest order."""
        cdef Py_ssize_t i, j, size = 2 * NUMBER_BYTES * grams.shape[0] + SHORT_WORD
        cdef const char* spellings = self.spellings
        cdef char separator
        cdef bint has_backoffs = backoffs is not None
        with nogil:
            for i in range(grams.shape[0]):
                for j in range(grams.shape[1]):
                    size += self.starts[grams[i, j] + 1] - self.starts[grams[i, j]] + 1
        text = np.empty(size, np.uint8)
        cdef uint8_t[::1] buffer = text
        cdef char* out = <char*>&buffer[0]
        with nogil:
            for i in range(grams.shape[0]):
                out = put_number(out, -fabsf(scores[i]))
                separator = b"\t"
                for j in reversed(range(grams.shape[1])):
                    out[0] = separator
                    out, separator = self.put_word(out + 1, spellings, grams[i, j]), b" "
                if has_backoffs:
                    out[0] = b"\t"
                    out = put_number(out + 1, backoffs[i])
                out[0] = b"\n"
                out += 1
        return text[:out - <char*>&buffer[0]]


cdef struct Field:
    const uint8_t* start
    const uint8_t* end
    const uint8_t* block_end


cdef inline bint is_separator(uint8_t byte) noexcept nogil:
    """As in KenLM and Kaldi, a vertical tab or a form feed is part of a word."""
    return byte == b" " or byte == b"\t"


cdef inline bint next_field(Field* field) noexcept nogil:
    """Move to the next field of the line, if it has one."""
    field.start = field.end
    while is_separator(field.start[0]):
        field.start += 1
    field.end = skip_printing(field.start, field.block_end)
    while not is_separator(field.end[0]) and field.end[0] != b"\n":
        field.end += 1
    return field.end > field.start


cdef inline bint read_number(Field field, float* value) noexcept nogil:
    """A log10 value. Minus infinity becomes -99, which is how ARPA files usually write it."""
    cdef const char* start = <const char*>field.start + (field.start[0] == b"+")
    value[0] = INFINITY  # stays so if the number is out of range
    if parse_float(start, <const char*>field.end, value) != <const char*>field.end:
        return False
    if value[0] == -INFINITY:
        value[0] = -99
    return value[0] < INFINITY


@cython.final
cdef class Parser:
    """Numbers the words of the unigram lines in their order, after <unk>, which <UNK> also spells."""

    cdef StringNumbering table

    def __cinit__(self):
        number_of_string(&self.table, <const char*>b"<UNK>", 5)
        number_of_string(&self.table, <const char*>b"<unk>", 5)

    def words(self):
        return spell_words(&self.table)[1:]

    cdef int parse_line(self, Field* field, int order, int32_t* gram, float* values) except -1 nogil:
        """Returns 0, or the Stop that says what is wrong with the line."""
        cdef int j
        cdef int32_t word
        cdef uint64_t key
        if not read_number(field[0], &values[0]):
            return HEADING if field.start[0] == b"\\" else BAD_NUMBER
        for j in reversed(range(order)):
            if not next_field(field):
                return BAD_FIELD_COUNT
            if order == 1:
                word = number_of_string(&self.table, field.start, field.end - field.start)
            else:
                word = find_string(&self.table, field.start, field.end - field.start, &key)
            if word < 0:
                return UNLISTED_WORD
            gram[j] = max(word - 1, 0)
        values[1] = 0
        if next_field(field) and (not read_number(field[0], &values[1]) or next_field(field)):
            return BAD_FIELD_COUNT
        return 0

    def parse(self, bytes block, Py_ssize_t offset, int order):
        """Read n-grams from lines that end in LF, until the block ends or a line is not one.

        Returns their words, their scores and backoffs, the offset of the next line, and why it stopped.
        """
        cdef const uint8_t* text = block
        cdef Py_ssize_t size = count_newlines(text + offset, len(block) - offset), count = 0
        gram_array, value_array = np.empty((size, order), np.int32), np.empty((size, 2), np.float32)
        cdef int32_t[:, ::1] grams = gram_array
        cdef float[:, ::1] values = value_array
        cdef int stop = END_OF_BLOCK
        cdef Field field = Field(text, text, text + len(block))
        with nogil:
            for _ in range(size):
                field.end = text + offset
                if next_field(&field):
                    stop = self.parse_line(&field, order, &grams[count, 0], &values[count, 0])
                    if stop:
                        break
                    count += 1
                offset = field.end + 1 - text
        return gram_array[:count], value_array[:count], offset, Stop(stop)
