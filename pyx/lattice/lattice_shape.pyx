"""The shape of a lattice: checking, trimming, sorting, and moving transition-ids with their arcs."""

import numpy as np

from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrays cimport int_array
from lattice_layout cimport Layout, lay_out
from lattice_view cimport LatticeView, view_of


def find_fault(lattice):
    """Why arrays of the right types and lengths are not a lattice, or None."""
    cdef LatticeView view = view_of(lattice)
    cdef vector[uint8_t] entered = vector[uint8_t](view.states + 1)
    cdef int32_t state, arc
    for state in range(view.states):
        if view.arc_start[state] >= view.arc_start[state + 1] or view.arc_start[state + 1] > view.arcs:
            return "a state has no arcs"
        if state and not entered[state]:
            return "a state cannot be reached"
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            if not state < view.target[arc] <= view.states:
                return "the states are not in topological order"
            if view.word[arc] < 0:
                return "a word id is negative"
            if view.word[arc] and view.target[arc] == view.states:
                return "a final weight has a word"
            if not (isfinite(view.graph[arc]) and isfinite(view.acoustic[arc])):
                return "a cost is not a finite number"
            if view.id_start[arc] > view.id_start[arc + 1]:
                return "the offsets of the transition-ids decrease"
            entered[view.target[arc]] = True
    return None


def trim_and_sort(int32_t states, int32_t start, const int32_t[::1] source, const int32_t[::1] target):
    """(arc_start, the arcs kept, their new targets) by `lay_out`, or None if there is a cycle."""
    cdef Layout layout
    cdef bint acyclic
    with nogil:
        acyclic = lay_out(states, start, source.shape[0], &source[0], &target[0], &layout)
    if not acyclic:
        return None
    return int_array(layout.arc_start), int_array(layout.kept), int_array(layout.target)


def gather_ids(const int32_t[::1] id_start, const int32_t[::1] ids, const int32_t[::1] arcs):
    """(id_start, transition_ids) of copies of the given arcs, or None if 32-bit offsets cannot hold them."""
    starts = np.zeros(arcs.shape[0] + 1, np.int32)
    cdef int32_t[::1] new_start = starts
    cdef int64_t total = 0
    cdef Py_ssize_t i, count
    for i in range(arcs.shape[0]):
        total += id_start[arcs[i] + 1] - id_start[arcs[i]]
        new_start[i + 1] = <int32_t>total
    if total > INT32_MAX:
        return None
    gathered = np.empty(total, np.int32)
    cdef int32_t[::1] new_ids = gathered
    with nogil:
        for i in range(arcs.shape[0]):
            count = new_start[i + 1] - new_start[i]
            memcpy(&new_ids[new_start[i]], &ids[id_start[arcs[i]]], 4 * count)
    return starts, gathered


def repeated_finals(lattice):
    """The final weights that are not the first of their state."""
    cdef LatticeView view = view_of(lattice)
    cdef int32_t state, arc, finals
    repeated = []
    for state in range(view.states):
        finals = 0
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            if view.target[arc] == view.states:
                if finals:
                    repeated.append(arc)
                finals += 1
    return repeated


def find_chains(lattice):
    """Group the arcs into unbranched chains with no word after their first arc.

    Returns (the arcs, chain after chain; where each chain starts among them).
    """
    cdef LatticeView view = view_of(lattice)
    cdef vector[int32_t] entering = vector[int32_t](view.states + 1)
    cdef vector[uint8_t] inner = vector[uint8_t](view.states + 1)
    cdef vector[int32_t] links, chain_start
    cdef int32_t state, arc
    with nogil:
        for arc in range(view.arcs):
            entering[view.target[arc]] += 1
        for state in range(view.states):
            arc = view.arc_start[state]
            inner[state] = (
                entering[state] == 1
                and view.arc_start[state + 1] == arc + 1
                and view.word[arc] == 0
                and view.target[arc] != view.states
            )
        for state in range(view.states):
            if inner[state]:
                continue
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                chain_start.push_back(links.size())
                links.push_back(arc)
                while inner[view.target[links.back()]]:
                    links.push_back(view.arc_start[view.target[links.back()]])
    return int_array(links), int_array(chain_start)
