"""Merging the states of an FST that have the same arcs to equivalent states, by Moore's refinement.

A class is named by a 64-bit hash of all that has told its states apart. A state that is alone in its class is
not looked at again, and after a few rounds most are.
"""

from libc.math cimport rintf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from bits cimport mix
from fst_arc cimport Arc
from fst_arrays cimport FstView, NewFst, add_state, take_arrays, view_of
from numbering cimport Numbering, clear_numbering, number_of

cdef float STEPS = 1024  # in a unit of weight; weights of one step count as equal, as in OpenFst


cdef inline uint64_t rounded(float weight) noexcept nogil:
    cdef float steps = rintf(weight * STEPS) + <float> 0  # the sum turns -0 into +0
    cdef uint32_t bits
    memcpy(&bits, &steps, sizeof(bits))
    return bits


cdef inline uint64_t signature(const FstView& fst, const uint64_t* classes, int32_t state) noexcept nogil:
    cdef uint64_t total = 0, labels
    cdef int64_t i
    for i in range(fst.arc_start[state], fst.arc_start[state + 1]):
        labels = <uint64_t> fst.arcs[i].ilabel << 32 | <uint64_t> fst.arcs[i].olabel
        total += mix(mix(mix(0, labels), rounded(fst.arcs[i].weight)), classes[fst.arcs[i].target])
    return mix(classes[state], total)


cdef int refine(const FstView& fst, vector[uint64_t]& classes, vector[int32_t]& standing_for) except -1 nogil:
    cdef vector[int32_t] undecided, numbers, sizes, first
    cdef Numbering found
    cdef size_t i, kept, before = 0
    cdef int32_t state
    undecided.push_back(fst.start)  # so that it stands for its class
    for state in range(fst.states):
        if state != fst.start:
            undecided.push_back(state)
    while True:
        clear_numbering(&found)
        numbers.resize(undecided.size())
        sizes.assign(undecided.size(), 0)
        for i in range(undecided.size()):
            numbers[i] = number_of(&found, signature(fst, classes.data(), undecided[i]))
            sizes[numbers[i]] += 1
        first.clear()
        for i in range(undecided.size()):
            if <size_t> numbers[i] == first.size():
                first.push_back(undecided[i])
            classes[undecided[i]], standing_for[undecided[i]] = found.keys[numbers[i]], first[numbers[i]]
        if found.keys.size() == before:
            return 0
        kept = before = 0
        for i in range(undecided.size()):
            if sizes[numbers[i]] > 1:
                before += standing_for[undecided[i]] == undecided[i]
                undecided[kept] = undecided[i]
                kept += 1
        undecided.resize(kept)


def minimize(fst):
    """States keep their order, but that the start comes first."""
    cdef FstView source = view_of(fst)
    cdef vector[uint64_t] classes = vector[uint64_t](source.states)
    cdef vector[int32_t] standing_for = vector[int32_t](source.states), numbers = standing_for, kept
    cdef NewFst result
    cdef int32_t state
    cdef int64_t i
    cdef Arc arc
    with nogil:
        for state in range(source.states):
            classes[state] = mix(0, rounded(source.finals[state]))
        refine(source, classes, standing_for)
        kept.push_back(source.start)
        for state in range(source.states):
            if standing_for[state] == state != source.start:
                numbers[state] = kept.size()
                kept.push_back(state)
        result.arcs.reserve(source.arc_start[source.states])
        for state in kept:
            add_state(result, source.finals[state])
            for i in range(source.arc_start[state], source.arc_start[state + 1]):
                arc = source.arcs[i]
                arc.target = numbers[standing_for[arc.target]]
                result.arcs.push_back(arc)
    return take_arrays(result)
