"""Text to word ids."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from numbering cimport StringNumbering, number_of_string
from word_table cimport count_newlines, is_space, skip_printing, spell_words

cdef enum:
    END = 0
    BEGIN = 1
    NEWLINE = 10


def count_lines(bytes block):
    return count_newlines(block, len(block))


cdef class Tokenizer:
    """Numbers words as they first appear, after </s> (0) and <s> (1)."""

    cdef StringNumbering table

    def __cinit__(self):
        number_of_string(&self.table, <const char*>b"</s>", 4)
        number_of_string(&self.table, <const char*>b"<s>", 3)

    def __len__(self):
        return self.table.hashes.keys.size()

    def words(self):
        return spell_words(&self.table)

    def encode(self, bytes block):
        """Return the ids of whole lines, with 0 after each sentence, and the offset of a fault or -1.

        A line without words gives nothing. The fault is a sentence marker between two words.
        """
        cdef int64_t size = len(block), place = 0, count = 0, start, first, marker, fault = -1
        ids = np.empty(size + 2, np.int32)
        cdef int32_t[::1] out = ids
        cdef const uint8_t* text = block
        cdef int32_t word
        with nogil:
            while place < size and fault < 0:
                first = count
                marker = -1
                while place < size and text[place] != NEWLINE:
                    if is_space(text[place]):
                        place += 1
                        continue
                    start = place
                    place = skip_printing(text + start, text + size) - text
                    while place < size and not is_space(text[place]):
                        place += 1
                    word = number_of_string(&self.table, text + start, place - start)
                    if word > BEGIN:
                        fault = marker
                        out[count] = word
                        count += 1
                    elif count > first:
                        marker = start
                if count > first:
                    out[count] = END
                    count += 1
                place += 1
        return ids[:count], fault
