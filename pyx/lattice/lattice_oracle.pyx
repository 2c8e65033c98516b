"""The path of a lattice that is nearest to a reference in edit distance.

D(s, j), the fewest errors from state s to the end against the last j reference words, is the least of
D(s, j - 1) + 1 (a deletion) and, over the arcs from s to any t, of D(t, j) + [the arc has a word] (an
insertion) and D(t, j - 1) + [its word is not the j-th from the end].
"""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libcpp.vector cimport vector

from arrays cimport int_array
from lattice_view cimport LatticeView, view_of


cdef class Distances:
    """Row s holds the fewest errors from state s to the end, against the last 0, 1, 2... reference words.

    Neighbours in a row differ by one at most, so a row is kept as its first value and two bits a step.
    """

    cdef vector[int32_t] first, row
    cdef vector[uint8_t] steps
    cdef size_t length, stride

    def __init__(self, size_t rows, size_t length):
        self.length, self.stride = length, length // 4 + 1
        self.first.resize(rows)
        self.steps.resize(rows * self.stride)
        self.row.resize(length + 1)

    cdef void store(self, int32_t state, const int32_t* row) noexcept nogil:
        cdef uint8_t* steps = &self.steps[state * self.stride]
        cdef size_t j
        self.first[state] = row[0]
        for j in range(self.length):
            steps[j // 4] |= (row[j + 1] - row[j] + 1) << 2 * (j % 4)

    cdef const int32_t* load(self, int32_t state, size_t last) noexcept nogil:
        """A row up to its place `last`, valid until the next call."""
        cdef const uint8_t* steps = &self.steps[state * self.stride]
        cdef int32_t* row = self.row.data()
        cdef int32_t value = self.first[state]
        cdef size_t j
        row[0] = value
        for j in range(last):
            value += (steps[j // 4] >> 2 * (j % 4) & 3) - 1
            row[j + 1] = value
        return row


def nearest_path(lattice, const int32_t[::1] word, const int32_t[::1] backwards):
    """(errors, arcs), given the word that counts on each arc, or 0, and the reference in reverse."""
    cdef LatticeView view = view_of(lattice)
    cdef Py_ssize_t j, length = backwards.shape[0]
    cdef Distances distances = Distances(view.states + 1, length)
    cdef vector[int32_t] values = range(length + 1)
    cdef vector[int32_t] path
    cdef int32_t* row = values.data()
    cdef const int32_t* after
    cdef int32_t state, arc, errors, label
    with nogil:
        distances.store(view.states, row)
        for state in range(view.states - 1, -1, -1):
            values.assign(length + 1, INT32_MAX)
            row = values.data()
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                after = distances.load(view.target[arc], length)
                label = word[arc]
                for j in range(length + 1):
                    row[j] = min(row[j], after[j] + (label != 0))
                for j in range(length if label else 0):
                    row[j + 1] = min(row[j + 1], after[j] + (label != backwards[j]))
            for j in range(length):
                row[j + 1] = min(row[j + 1], row[j] + 1)
            distances.store(state, row)

        state, j, errors = 0, length, row[length]
        while state < view.states:
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                after = distances.load(view.target[arc], j)
                if j and word[arc] and after[j - 1] + (word[arc] != backwards[j - 1]) == errors:
                    j -= 1
                    break
                if after[j] + (word[arc] != 0) == errors:
                    break
            else:  # a deletion
                j, errors = j - 1, errors - 1
                continue
            path.push_back(arc)
            state, errors = view.target[arc], after[j]
    return row[length], int_array(path)
