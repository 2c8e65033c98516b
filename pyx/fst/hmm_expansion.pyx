"""Replacing the arcs of an FST by the HMMs that their labels name.

The HMMs that leave a state are determinized together, so they share their beginnings. A state of the result
is a subset of the arcs, each at some place in its HMM; equal subsets are one state, so HMMs share their ends.
No subset reaches past the end of a phone, which keeps the work linear.
"""

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.algorithm cimport sort, swap
from libcpp.vector cimport vector

from bits cimport mix
from fst_arc cimport Arc
from fst_arrays cimport FstView, NewFst, add_state, take_arrays, view_of
from numbering cimport Numbering, number_of

cdef enum:
    EXIT = 0  # the place at the end of every HMM
    JUNCTION = -1  # in the stead of a self-loop: the subset is a state of the input


cdef struct Element:
    int32_t place
    int32_t target  # the rest is the arc's, as far as it has not been written
    int32_t word
    float weight  # above the subset's least


cdef struct Move:
    int32_t label
    float cost
    Element element


cdef struct Subset:
    int64_t first
    int32_t size
    int32_t self_loop  # the label, or 0
    float pushed  # the weight that arcs into it carry in advance


cdef bint precedes(const Move& a, const Move& b) noexcept nogil:
    if a.label != b.label:
        return a.label < b.label
    return memcmp(&a.element, &b.element, sizeof(Element)) < 0


cdef class Expander:
    """An odd input label is twice a place, plus one; an even one is no HMM, and becomes epsilon."""

    cdef FstView source, hmms
    cdef const int32_t[::1] self_loops  # by transition-id: that of the state which it leaves
    cdef const float[::1] costs
    cdef Numbering hashes
    cdef vector[Subset] subsets
    cdef vector[Element] elements
    cdef vector[Move] moves
    cdef NewFst result

    def run(self, fst, hmms, const int32_t[::1] self_loops, const float[::1] costs):
        """The states of `hmms` are the places. Call it once."""
        self.source, self.hmms, self.self_loops, self.costs = view_of(fst), view_of(hmms), self_loops, costs
        with nogil:
            # Untouched room costs nothing, and growing would hold two copies.
            self.result.arcs.reserve(4 * self.source.arc_start[self.source.states])
            self.elements.reserve(4 * self.source.arc_start[self.source.states])
            self.junction(self.source.start)
            while self.result.finals.size() < self.subsets.size():
                self.expand(self.result.finals.size())
            self.release()
        return take_arrays(self.result)

    cdef void release(self) noexcept nogil:
        cdef Numbering hashes
        cdef vector[Subset] subsets
        cdef vector[Element] elements
        swap(hashes, self.hashes)
        swap(subsets, self.subsets)
        swap(elements, self.elements)

    cdef int expand(self, int32_t state) except -1 nogil:
        cdef Subset subset = self.subsets[state]
        cdef int32_t origin = self.elements[subset.first].target, place
        cdef const Arc* arc
        cdef int64_t i
        self.moves.clear()
        if subset.self_loop == JUNCTION:
            add_state(self.result, self.source.finals[origin])
            for i in range(self.source.arc_start[origin], self.source.arc_start[origin + 1]):
                arc = &self.source.arcs[i]
                place = arc.ilabel >> 1 if arc.ilabel & 1 else EXIT
                if arc.weight < INFINITY:
                    self.move_on(Element(place, arc.target, arc.olabel, arc.weight), 0)
        else:
            add_state(self.result, INFINITY)
            for i in range(subset.first, subset.first + subset.size):
                self.move_on(self.elements[i], subset.pushed)

        sort(self.moves.begin(), self.moves.end(), precedes)
        cdef size_t first = 0, last
        while first < self.moves.size():
            last = first + 1
            # Transitions without a label cannot be told apart, so they are not merged.
            while last < self.moves.size() and self.moves[last].label == self.moves[first].label != 0:
                last += 1
            self.add_arc(first, last, subset.pushed)
            first = last
        if subset.self_loop > 0:
            self.result.arcs.push_back(Arc(subset.self_loop, 0, self.costs[subset.self_loop], state))
        return 0

    cdef int move_on(self, Element element, float pushed) except -1 nogil:
        cdef int64_t i, place = element.place
        cdef int32_t target
        if place == EXIT:
            target = self.junction(element.target)
            self.result.arcs.push_back(Arc(0, element.word, element.weight - pushed, target))
        for i in range(self.hmms.arc_start[place], self.hmms.arc_start[place + 1]):
            element.place = self.hmms.arcs[i].target
            self.moves.push_back(Move(self.hmms.arcs[i].ilabel, self.hmms.arcs[i].weight, element))
        return 0

    cdef int add_arc(self, size_t first, size_t last, float pushed) except -1 nogil:
        """One arc for these moves. It takes their word if they agree, and the sum of their probabilities."""
        cdef int32_t label = self.moves[first].label, word = self.moves[first].element.word
        cdef float least = INFINITY
        cdef double total = 0
        cdef Element element
        cdef size_t i
        for i in range(first, last):
            least = min(least, self.moves[i].element.weight)
            if self.moves[i].element.word != word:
                word = 0
        for i in range(first, last):
            element = self.moves[i].element
            element.word -= word
            element.weight -= least
            total += exp(-element.weight) if element.weight else 1
            self.elements.push_back(element)
        cdef float ahead = -log(total) if last - first > 1 else 0
        cdef int32_t target = self.state_of(last - first, self.self_loops[label], ahead)
        cdef float weight = self.moves[first].cost + (least + ahead - pushed)
        self.result.arcs.push_back(Arc(label, word, weight, target))
        return 0

    cdef int32_t junction(self, int32_t origin) except -1 nogil:
        self.elements.push_back(Element(EXIT, origin, 0, 0))
        return self.state_of(1, JUNCTION, 0)

    cdef int32_t state_of(self, int32_t size, int32_t self_loop, float pushed) except -1 nogil:
        """The number of the subset that the last `size` elements form."""
        cdef int64_t first = self.elements.size() - size, i
        cdef const Element* new = &self.elements[first]
        cdef uint64_t key = mix(0, self_loop)
        cdef uint64_t halves[2]
        cdef size_t state
        cdef Subset* known
        for i in range(size):
            memcpy(halves, &new[i], sizeof(Element))
            key = mix(mix(key, halves[0]), halves[1])
        while True:
            state = number_of(&self.hashes, key)
            if state == self.subsets.size():
                self.subsets.push_back(Subset(first, size, self_loop, pushed))
                return state
            known = &self.subsets[state]
            if (known.size == size and known.self_loop == self_loop
                    and memcmp(&self.elements[known.first], new, size * sizeof(Element)) == 0):
                self.elements.resize(first)
                return state
            key += 1
