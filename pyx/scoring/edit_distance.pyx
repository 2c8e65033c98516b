"""Levenshtein alignment, 64 cells at a time (Myers's bit vectors, in Hyyrö's blocks).

D(i, j) is the distance between i reference words and j hypothesis words. Column j is kept as
two bit sets: where D rises from row i to row i + 1, and where it falls.

A long text keeps only one segment of its columns, and the first column of each. The way back computes each
segment again, so memory grows with rows * sqrt(columns).
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from bits cimport popcount


cdef enum:
    WHOLE_TABLE = 1 << 18  # blocks in all columns; up to this there is one segment


cdef struct Occurrences:  # of a word in a block of the reference
    uint64_t rows
    int32_t block
    int32_t earlier  # those in an earlier block, or -1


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


@cython.final
cdef class Table:
    cdef vector[int32_t] reference, hypothesis
    cdef vector[int32_t] latest  # by word: its last occurrences, or -1
    cdef vector[Occurrences] occurrences
    cdef vector[uint64_t] matches  # of the column being computed
    cdef vector[Steps] segment, checkpoints
    cdef Py_ssize_t blocks, span, first  # the segment has the columns from `first` to `first + span`

    cdef int index_reference(self, Py_ssize_t words) except -1 nogil:
        cdef size_t row
        cdef int32_t* latest
        self.latest.resize(words, -1)
        for row in range(self.reference.size()):
            latest = &self.latest[self.reference[row]]
            if latest[0] < 0 or <size_t>self.occurrences[latest[0]].block != row // 64:
                self.occurrences.push_back(Occurrences(0, row // 64, latest[0]))
                latest[0] = self.occurrences.size() - 1
            self.occurrences[latest[0]].rows |= <uint64_t>1 << (row % 64)
        return 0

    cdef int fill(self) except -1 nogil:
        """Leaves the last segment in place."""
        cdef Py_ssize_t columns = self.hypothesis.size(), first = 0
        cdef Steps* last
        self.blocks = self.reference.size() // 64 + 1
        self.span = min(columns, max(<Py_ssize_t>sqrt(columns), WHOLE_TABLE // self.blocks))
        self.matches.resize(self.blocks)
        self.segment.resize((self.span + 1) * self.blocks)
        self.checkpoints.assign(self.blocks, Steps(~<uint64_t>0, 0))
        while first < columns:
            self.compute_segment(first)
            first += self.span
            last = &self.segment[self.span * self.blocks]
            self.checkpoints.insert(self.checkpoints.end(), last, last + self.blocks)
        return 0

    cdef void compute_segment(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t j
        self.first = first
        cdef Steps* checkpoint = &self.checkpoints[first // self.span * self.blocks]
        memcpy(self.column(first), checkpoint, self.blocks * sizeof(Steps))
        for j in range(first, min(first + self.span, <Py_ssize_t>self.hypothesis.size())):
            self.toggle_matches(self.hypothesis[j])
            next_column(self.column(j), self.matches.data(), self.blocks, self.column(j + 1))
            self.toggle_matches(self.hypothesis[j])

    cdef inline void toggle_matches(self, int32_t word) noexcept nogil:
        cdef int32_t at = self.latest[word]
        while at >= 0:
            self.matches[self.occurrences[at].block] ^= self.occurrences[at].rows
            at = self.occurrences[at].earlier

    cdef inline Steps* column(self, Py_ssize_t j) noexcept nogil:
        return &self.segment[(j - self.first) * self.blocks]

    cdef Py_ssize_t distance(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef const Steps* column = self.column(j)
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
    cdef Table table = Table()
    for word in reference_words:
        table.reference.push_back(numbers.setdefault(word, len(numbers)))
    cdef Py_ssize_t other = len(numbers)  # stands for every word that the reference lacks
    for word in hypothesis_words:
        table.hypothesis.push_back(numbers.get(word, other))

    cdef Py_ssize_t i = table.reference.size(), j = table.hypothesis.size(), here
    cdef string edits
    cdef bint differ, diagonal, deletion, insertion
    with nogil:
        table.index_reference(other + 1)
        table.fill()
        here = table.distance(i, j)
        while i > 0 and j > 0:
            if j == table.first:
                table.compute_segment(j - table.span)
            differ = table.reference[i - 1] != table.hypothesis[j - 1]
            diagonal = table.distance(i - 1, j - 1) + differ == here
            deletion = (table.column(j)[(i - 1) // 64].rises >> ((i - 1) % 64)) & 1
            if diagonal_first:
                insertion = not diagonal and not deletion
            else:
                insertion = table.distance(i, j - 1) + 1 == here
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
