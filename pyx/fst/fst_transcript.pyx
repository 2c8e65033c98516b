"""The phone sequences that say one transcript: a lexicon composed with its words."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport stable_sort
from libcpp.vector cimport vector

from bits cimport high_half, join, low_half
from fst_arc cimport Arc
from fst_arrays cimport FstView, NewFst, add_state, take_arrays, view_of
from numbering cimport Numbering, number_of


cdef bint by_word(const Arc& a, const Arc& b) noexcept nogil:
    return a.olabel < b.olabel


cdef class Lexicon:
    """Immutable, and shared by threads."""

    cdef object fst
    cdef FstView view
    cdef vector[Arc] arcs  # each state's are sorted by word

    def __init__(self, fst):
        self.fst, self.view = fst, view_of(fst)
        self.arcs.assign(self.view.arcs, self.view.arcs + self.view.arc_start[self.view.states])
        cdef Arc* arcs = self.arcs.data()
        cdef int32_t state
        for state in range(self.view.states):
            stable_sort(arcs + self.view.arc_start[state], arcs + self.view.arc_start[state + 1], by_word)

    def compose(self, vector[int32_t] words):
        """An acceptor of phones, whose states are pairs of the lexicon's state and the words said."""
        cdef Numbering pairs
        cdef NewFst result
        cdef int32_t state
        cdef size_t said
        with nogil:
            number_of(&pairs, join(self.view.start, 0))
            while result.finals.size() < pairs.keys.size():
                state = high_half(pairs.keys[result.finals.size()])
                said = low_half(pairs.keys[result.finals.size()])
                add_state(result, self.view.finals[state] if said == words.size() else INFINITY)
                self.copy_arcs(state, 0, said, &pairs, result.arcs)
                if said < words.size():
                    self.copy_arcs(state, words[said], said + 1, &pairs, result.arcs)
        return take_arrays(result)

    cdef int copy_arcs(
        self, int32_t state, int32_t word, size_t said, Numbering* pairs, vector[Arc]& result
    ) except -1 nogil:
        """Those of the state that have this word and a finite cost. After them, `said` words are said."""
        cdef size_t low = self.view.arc_start[state], end = self.view.arc_start[state + 1], high = end, middle
        cdef Arc arc
        while low < high:
            middle = (low + high) // 2
            if self.arcs[middle].olabel < word:
                low = middle + 1
            else:
                high = middle
        while low < end and self.arcs[low].olabel == word:
            arc = self.arcs[low]
            if arc.weight < INFINITY:
                result.push_back(Arc(arc.ilabel, 0, arc.weight, number_of(pairs, join(arc.target, said))))
            low += 1
        return 0
