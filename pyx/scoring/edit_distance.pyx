"""Levenshtein alignment, 64 cells at a time (Myers's bit vectors, in Hyyrö's blocks).

D(i, j) is the distance between i reference words and j hypothesis words. Column j is kept as
two bit sets: where D rises from row i to row i + 1, and where it falls.
"""

from libc.stdint cimport int32_t, uint64_t
from libcpp.string cimport string
from libcpp.vector cimport vector

from bits cimport popcount


cdef struct Steps:
    uint64_t rises
    uint64_t falls


cdef void next_column(
    const Steps* previous, const uint64_t* matches, Py_ssize_t blocks, Steps* column
) noexcept nogil:
    cdef uint64_t rise_in = 1, fall_in = 0  # row 0 rises by one a column
    cdef uint64_t rises, equal, level, rises_across, falls_across, rise_out, fall_out
    cdef Py_ssize_t block
    for block in range(blocks):
        rises = previous[block].rises
        equal = matches[block] | fall_in
        level = (((equal & rises) + rises) ^ rises) | equal | previous[block].falls  # D(i, j) = D(i-1, j-1)
        rises_across = previous[block].falls | ~(level | rises)
        falls_across = rises & level
        rise_out, fall_out = rises_across >> 63, falls_across >> 63
        rises_across = (rises_across << 1) | rise_in
        falls_across = (falls_across << 1) | fall_in
        column[block].rises = falls_across | ~(level | rises_across)
        column[block].falls = rises_across & level
        rise_in, fall_in = rise_out, fall_out


cdef Py_ssize_t distance(const Steps* table, Py_ssize_t blocks, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const Steps* column = table + j * blocks
    cdef Py_ssize_t block, total = j, whole = i // 64
    cdef uint64_t rest = (<uint64_t>1 << (i % 64)) - 1
    for block in range(whole):
        total += popcount(column[block].rises) - popcount(column[block].falls)
    return total + popcount(column[whole].rises & rest) - popcount(column[whole].falls & rest)


def align(reference_words, hypothesis_words, bint diagonal_first):
    """The cheapest edits between two sequences of hashable words, as a string of C, S, I and D.

    Ties go to a match or substitution, then a deletion, then an insertion; without
    `diagonal_first`, the other way round.
    """
    cdef dict numbers = {}
    cdef vector[int32_t] reference, hypothesis
    for word in reference_words:
        reference.push_back(numbers.setdefault(word, len(numbers)))
    cdef Py_ssize_t other = len(numbers)  # stands for every word that the reference lacks
    for word in hypothesis_words:
        hypothesis.push_back(numbers.get(word, other))

    cdef Py_ssize_t rows = reference.size(), columns = hypothesis.size(), blocks = rows // 64 + 1, i, j, here
    cdef vector[uint64_t] matches
    cdef vector[Steps] table
    cdef string edits
    cdef bint differ, diagonal, deletion, insertion
    with nogil:
        matches.resize((other + 1) * blocks)
        table.resize((columns + 1) * blocks)
        for i in range(rows):
            matches[reference[i] * blocks + i // 64] |= <uint64_t>1 << (i % 64)
        for i in range(blocks):
            table[i].rises = ~(<uint64_t>0)
        for j in range(columns):
            i = j * blocks
            next_column(&table[i], &matches[hypothesis[j] * blocks], blocks, &table[i + blocks])

        i, j = rows, columns
        here = distance(table.data(), blocks, i, j)
        while i > 0 and j > 0:
            differ = reference[i - 1] != hypothesis[j - 1]
            diagonal = distance(table.data(), blocks, i - 1, j - 1) + differ == here
            deletion = (table[j * blocks + (i - 1) // 64].rises >> ((i - 1) % 64)) & 1
            if diagonal_first:
                insertion = not diagonal and not deletion
            else:
                insertion = distance(table.data(), blocks, i, j - 1) + 1 == here
            if insertion:
                edits.push_back(c"I")
                j, here = j - 1, here - 1
            elif deletion and not (diagonal and diagonal_first):
                edits.push_back(c"D")
                i, here = i - 1, here - 1
            else:
                edits.push_back(c"S" if differ else c"C")
                i, j, here = i - 1, j - 1, here - differ
    return "D" * i + "I" * j + edits.decode("ascii")[::-1]
