"""Removing the epsilon arcs whose removal adds no arc."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from fst_arc cimport Arc
from fst_arrays cimport FstView, NewFst, add_state, take_arrays, view_of

cdef enum:
    MAX_DEPTH = 16  # of epsilon arcs in a row; it ends the recursion on a cycle


cdef class Remover:
    """Arcs replace the epsilon before them where their state has one way in, or one way out."""

    cdef FstView source
    cdef vector[uint8_t] ways_in  # counted up to two
    cdef vector[uint8_t] has_word
    cdef NewFst result

    def run(self, fst):
        """The states come out in depth-first order, which keeps those of a word together in memory."""
        self.source = view_of(fst)
        cdef vector[int32_t] numbers = vector[int32_t](self.source.states, -1), stack
        cdef int32_t state
        cdef int64_t i
        with nogil:
            self.survey()
            self.result.arcs.reserve(self.source.arc_start[self.source.states])
            stack.push_back(self.source.start)
            while not stack.empty():
                state = stack.back()
                stack.pop_back()
                if numbers[state] >= 0:
                    continue
                numbers[state] = self.result.finals.size()
                add_state(self.result, INFINITY)
                self.copy(state, 0, 0, False, 0)
                for i in range(<int64_t> self.result.arcs.size() - 1, self.result.arc_start.back() - 1, -1):
                    stack.push_back(self.result.arcs[i].target)
            for i in range(<int64_t> self.result.arcs.size()):
                self.result.arcs[i].target = numbers[self.result.arcs[i].target]
        return take_arrays(self.result)

    cdef int survey(self) except -1 nogil:
        cdef int32_t state
        cdef int64_t i
        cdef const Arc* arc
        self.ways_in.resize(self.source.states)
        self.has_word.resize(self.source.states)
        self.ways_in[self.source.start] = 2
        for state in range(self.source.states):
            for i in range(self.source.arc_start[state], self.source.arc_start[state + 1]):
                arc = &self.source.arcs[i]
                self.ways_in[arc.target] += self.ways_in[arc.target] < 2
                self.has_word[state] |= arc.olabel != 0
        return 0

    cdef int copy(self, int32_t state, int32_t word, float weight, bint is_shared, int depth) except -1 nogil:
        """Give the newest state this one's arcs, after a word and a weight. Others may copy a shared one."""
        cdef float* final = &self.result.finals.back()
        cdef int64_t i, arcs_out
        cdef bint is_final, is_private, has_room
        cdef Arc arc
        final[0] = min(final[0], weight + self.source.finals[state])
        for i in range(self.source.arc_start[state], self.source.arc_start[state + 1]):
            arc = self.source.arcs[i]
            arc.olabel += word
            arc.weight += weight
            if arc.ilabel == 0 and depth < MAX_DEPTH:
                is_final = self.source.finals[arc.target] < INFINITY
                arcs_out = self.source.arc_start[arc.target + 1] - self.source.arc_start[arc.target]
                is_private = self.ways_in[arc.target] == 1 and not is_shared
                has_room = arc.olabel == 0 or not (is_final or self.has_word[arc.target])  # for the word
                if has_room and (is_private or arcs_out + is_final <= 1):
                    self.copy(arc.target, arc.olabel, arc.weight, not is_private, depth + 1)
                    continue
            self.result.arcs.push_back(arc)
        return 0
