"""Word costs from a grammar FST, whose arcs with label 0 are its backoff arcs. Word -1 is the sentence end.

A word that cannot follow has an infinite cost.
"""

import numpy as np

from libc.math cimport INFINITY, rint
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort, stable_sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from bits cimport join
from numbering cimport Numbering, StringNumbering, number_of, number_of_string, string_data, string_size

# Subsets whose residual costs agree to this step are one state.
cdef double STEP = 2.0**-16

ctypedef pair[int32_t, float] Element  # a state and its residual cost


cdef struct Arc:
    int32_t label
    int32_t target
    float cost


cdef struct Move:
    int32_t handle
    float cost


cdef struct Reached:
    int32_t state
    int32_t hops
    double cost


cdef bint by_label(const Arc& a, const Arc& b) noexcept nogil:
    return a.label < b.label


cdef class Arcs:
    """The FST, with each state's arcs sorted by label. Shared by threads."""

    cdef vector[Arc] arcs
    cdef const int64_t[::1] arc_start
    cdef const float[::1] finals
    cdef int32_t start

    def __init__(
        self, int32_t start, const float[::1] finals, const int64_t[::1] arc_start, const int32_t[:] label,
        const int32_t[:] target, const float[:] cost,
    ):
        self.start, self.finals, self.arc_start = start, finals, arc_start
        self.arcs.resize(label.shape[0])
        cdef Py_ssize_t i
        for i in range(label.shape[0]):
            self.arcs[i] = Arc(label[i], target[i], cost[i])
        for i in range(finals.shape[0]):
            stable_sort(self.arcs.begin() + arc_start[i], self.arcs.begin() + arc_start[i + 1], by_label)

    cdef inline int64_t find(self, int32_t state, int32_t label) noexcept nogil:
        """The first arc of `state` whose label is not below `label`."""
        cdef int64_t low = self.arc_start[state], count = self.arc_start[state + 1] - low, half
        while count > 1:
            half = count >> 1
            low += half if self.arcs[low + half - 1].label < label else 0
            count -= half
        return low + 1 if count and self.arcs[low].label < label else low

    cdef inline bint matches(self, int64_t arc, int32_t state, int32_t label) noexcept nogil:
        return arc < self.arc_start[state + 1] and self.arcs[arc].label == label


cdef class Walker:
    """One thread's walk through the FST as if it were deterministic."""

    cdef Arcs fst

    def __init__(self, Arcs fst):
        self.fst = fst

    cdef int move(self, int32_t handle, int32_t word, Move* result) except -1 nogil:
        raise NotImplementedError

    def step(self, const int32_t[::1] handles, const int32_t[::1] words):
        """(the cost of each word, the handle after it)"""
        cost_array, handle_array = np.empty(words.shape[0], np.float32), np.empty(words.shape[0], np.int32)
        cdef float[::1] costs = cost_array
        cdef int32_t[::1] following = handle_array
        cdef Move result
        cdef Py_ssize_t i
        with nogil:
            for i in range(words.shape[0]):
                self.move(handles[i], words[i], &result)
                costs[i], following[i] = result.cost, result.handle
        return cost_array, handle_array


cdef class ExactBackoff(Walker):
    """Backs off only where the word has no arc. A handle is a state."""

    def start(self):
        return self.fst.start

    def __len__(self):
        return self.fst.finals.shape[0]

    cdef int move(self, int32_t state, int32_t word, Move* result) except -1 nogil:
        cdef double cost = 0
        cdef int64_t arc
        for _ in range(self.fst.finals.shape[0]):
            if word < 0 and self.fst.finals[state] != INFINITY:
                result[0] = Move(state, cost + self.fst.finals[state])
                return 0
            arc = self.fst.find(state, word)
            if self.fst.matches(arc, state, word):
                result[0] = Move(self.fst.arcs[arc].target, cost + self.fst.arcs[arc].cost)
                return 0
            arc = self.fst.arc_start[state]
            if not self.fst.matches(arc, state, 0):
                break
            cost += self.fst.arcs[arc].cost
            state = self.fst.arcs[arc].target
        result[0] = Move(state, INFINITY)
        return 0


cdef class CheapestPath(Walker):
    """Backs off wherever that makes the whole sentence cheaper.

    A handle is the set of all states that the words so far can reach, each with what it costs beyond the
    cheapest. The costs of a sentence's words and of its end add up to the cost of its cheapest path.
    """

    cdef StringNumbering subsets  # each is the bytes of its sorted elements
    cdef Numbering queries  # (handle, word)
    cdef vector[Move] moves  # by query
    cdef vector[Reached] reached
    cdef vector[int32_t] place, pending  # where a state is in `reached`; the places whose backoffs are due
    cdef vector[Element] subset

    def __init__(self, Arcs fst):
        super().__init__(fst)
        self.place.resize(fst.finals.shape[0])

    def start(self):
        self.reached.clear()
        self.relax(self.fst.start, 0, 0)
        self.close()
        return self.handle_of_reached(0)

    def __len__(self):
        return self.subsets.hashes.keys.size()

    cdef int move(self, int32_t handle, int32_t word, Move* result) except -1 nogil:
        cdef size_t query = number_of(&self.queries, join(handle, word))
        if query >= self.moves.size():
            self.moves.resize(query + 1, Move(-1, 0))
        if self.moves[query].handle < 0:  # new, or its search ended in an error
            self.find_move(handle, word, &self.moves[query])
        result[0] = self.moves[query]
        return 0

    cdef int find_move(self, int32_t handle, int32_t word, Move* result) except -1 nogil:
        cdef double cheapest = INFINITY, cost
        cdef const Element* subset = <const Element*>string_data(&self.subsets, handle)
        cdef Element element
        cdef int64_t arc
        self.reached.clear()
        for element in subset[:string_size(&self.subsets, handle) // sizeof(Element)]:
            if word < 0:
                cheapest = min(cheapest, <double>element.second + self.fst.finals[element.first])
                continue
            arc = self.fst.find(element.first, word)
            while self.fst.matches(arc, element.first, word):
                cost = <double>element.second + self.fst.arcs[arc].cost
                cheapest = min(cheapest, cost)
                self.relax(self.fst.arcs[arc].target, cost, 0)
                arc += 1
        self.close()
        result[0] = Move(handle if self.reached.empty() else self.handle_of_reached(cheapest), cheapest)
        return 0

    cdef int relax(self, int32_t state, double cost, int32_t hops) except -1 nogil:
        cdef size_t place = self.place[state]
        if cost == INFINITY:
            return 0
        if place >= self.reached.size() or self.reached[place].state != state:
            place = self.place[state] = self.reached.size()
            self.reached.push_back(Reached(state, hops, cost))
        elif cost < self.reached[place].cost:
            self.reached[place] = Reached(state, hops, cost)
        else:
            return 0
        if <size_t>hops >= self.reached.size():
            raise ValueError("has a cycle of epsilon arcs with a negative cost")
        self.pending.push_back(place)
        return 0

    cdef int close(self) except -1 nogil:
        """Follow the backoff arcs of all that is reached."""
        cdef size_t done = 0
        cdef Reached source
        cdef int64_t arc
        while done < self.pending.size():
            source = self.reached[self.pending[done]]
            done += 1
            arc = self.fst.arc_start[source.state]
            while self.fst.matches(arc, source.state, 0):
                self.relax(self.fst.arcs[arc].target, source.cost + self.fst.arcs[arc].cost, source.hops + 1)
                arc += 1
        self.pending.clear()
        return 0

    cdef int32_t handle_of_reached(self, double cheapest) except -1 nogil:
        cdef Reached reached
        self.subset.clear()
        for reached in self.reached:
            self.subset.push_back(Element(reached.state, rint((reached.cost - cheapest) / STEP) * STEP))
        sort(self.subset.begin(), self.subset.end())
        return number_of_string(&self.subsets, self.subset.data(), self.subset.size() * sizeof(Element))
