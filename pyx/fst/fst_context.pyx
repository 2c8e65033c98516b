"""Rewriting the input labels of an FST by what came before them."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from bits cimport high_half, join, low_half
from fst_arc cimport Arc
from fst_arrays cimport FstView, NewFst, add_state, take_arrays, view_of
from numbering cimport Numbering, number_of

cdef enum:
    END = -1  # as a label, the end of the input; as a state, what comes after it


cdef struct Step:
    int32_t label
    int32_t history


cdef class _Steps:
    cdef object function
    cdef Numbering asked
    cdef vector[Step] answers

    cdef Step take(self, int32_t history, int32_t label) except *:
        cdef size_t number = number_of(&self.asked, join(history, label))
        if number == self.answers.size():
            label, history = self.function(history, label)
            self.answers.push_back(Step(label, history))
        return self.answers[number]


def compose(fst, step):
    """`step(history, label)` gives the new label and the next history; the first history is 0.

    After a final state it gets the label -1, for as long as it answers with a label other than -1.
    """
    cdef FstView source = view_of(fst)
    cdef _Steps steps = _Steps()
    cdef Numbering pairs
    cdef NewFst result
    cdef Step taken
    cdef Arc arc
    cdef int32_t state, history
    cdef int64_t index
    cdef float final
    steps.function = step
    number_of(&pairs, join(source.start, 0))
    while result.finals.size() < pairs.keys.size():
        state = high_half(pairs.keys[result.finals.size()])
        history = low_half(pairs.keys[result.finals.size()])
        final = 0 if state == END else source.finals[state]
        add_state(result, final)
        if final < INFINITY:
            taken = steps.take(history, END)
            if taken.label != END:
                result.finals[result.finals.size() - 1] = INFINITY
                arc = Arc(taken.label, 0, final, number_of(&pairs, join(END, taken.history)))
                result.arcs.push_back(arc)
        if state != END:
            for index in range(source.arc_start[state], source.arc_start[state + 1]):
                arc = source.arcs[index]
                taken = steps.take(history, arc.ilabel)
                arc.ilabel, arc.target = taken.label, number_of(&pairs, join(arc.target, taken.history))
                result.arcs.push_back(arc)
    return take_arrays(result)
