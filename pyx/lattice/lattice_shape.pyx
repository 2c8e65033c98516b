"""The shape of a lattice: checking, trimming, sorting, and moving transition-ids with their arcs."""

import numpy as np

from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.algorithm cimport reverse, sort
from libcpp.vector cimport vector

from arrays cimport int_array
from lattice_view cimport LatticeView, view_of


cdef enum Visit:
    UNSEEN
    OPEN
    DEAD  # finished, with no way to the end
    ALIVE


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


cdef bint order_live_states(
    int32_t start, const vector[int32_t]& first, const vector[int32_t]& leaving, const int32_t* target,
    vector[int32_t]& order,
) except -1 nogil:
    """The states on complete paths, by falling time of finishing in a depth-first walk. False on a cycle."""
    cdef vector[uint8_t] visit = vector[uint8_t](first.size())
    cdef vector[uint8_t] reaches_end = vector[uint8_t](first.size())
    cdef vector[int32_t] cursor = first
    cdef vector[int32_t] stack
    cdef int32_t state, following
    stack.push_back(start)
    visit[start] = OPEN
    while not stack.empty():
        state = stack.back()
        if cursor[state] == first[state + 1]:
            stack.pop_back()
            visit[state] = ALIVE if reaches_end[state] else DEAD
            if reaches_end[state]:
                order.push_back(state)
            continue
        following = target[leaving[cursor[state]]]
        if following < 0 or visit[following] == ALIVE:
            reaches_end[state] = True
        elif visit[following] == OPEN:
            return False
        elif visit[following] == UNSEEN:
            visit[following] = OPEN
            stack.push_back(following)
            continue  # This arc is looked at again once its target is finished.
        cursor[state] += 1
    reverse(order.begin(), order.end())
    return True


def trim_and_sort(int32_t states, int32_t start, const int32_t[::1] source, const int32_t[::1] target):
    """Lay out the arcs that lie on complete paths; a negative target is the end.

    Returns (arc_start, the arcs kept, their new targets), or None if there is a cycle. States that are in
    topological order keep it; others get OpenFst's, so that ties between paths fall as they do in Kaldi.
    """
    cdef vector[int32_t] first = vector[int32_t](states + 1)
    cdef vector[int32_t] leaving = vector[int32_t](source.shape[0])
    cdef vector[int32_t] renumbered = vector[int32_t](states, -1)
    cdef vector[int32_t] order, arc_start, kept, new_target
    cdef int32_t arc, state, place, end
    cdef bint acyclic, is_sorted = True
    with nogil:
        for arc in range(source.shape[0]):
            first[source[arc]] += 1
            if 0 <= target[arc] <= source[arc]:
                is_sorted = False
        for state in range(states):
            first[state + 1] += first[state]
        for arc in range(source.shape[0] - 1, -1, -1):
            first[source[arc]] -= 1
            leaving[first[source[arc]]] = arc

        acyclic = order_live_states(start, first, leaving, &target[0], order)
        if is_sorted:
            sort(order.begin(), order.end())
        for place in range(<int32_t>order.size()):
            renumbered[order[place]] = place
        end = order.size()
        arc_start.push_back(0)
        for state in order:
            for place in range(first[state], first[state + 1]):
                arc = leaving[place]
                if target[arc] < 0 or renumbered[target[arc]] >= 0:
                    kept.push_back(arc)
                    new_target.push_back(end if target[arc] < 0 else renumbered[target[arc]])
            arc_start.push_back(kept.size())
    return (int_array(arc_start), int_array(kept), int_array(new_target)) if acyclic else None


def layout_as_is(const int32_t[::1] source, const int32_t[::1] target):
    """(arc_start, targets) if `trim_and_sort` from state 0 would move and drop nothing, or else None."""
    cdef int32_t arcs = source.shape[0], arc, end = source[arcs - 1] + 1 if arcs else 0
    if not 0 < end <= arcs:
        return None
    cdef vector[uint8_t] entered = vector[uint8_t](end + 1)
    cdef vector[int32_t] arc_start, new_target = vector[int32_t](arcs)
    entered[0] = True
    for arc in range(arcs):
        if arc == 0 or source[arc] != source[arc - 1]:
            if source[arc] != <int32_t>arc_start.size() or not entered[source[arc]]:
                return None
            arc_start.push_back(arc)
        if source[arc] >= end or not (target[arc] == -1 or source[arc] < target[arc] < end):
            return None
        new_target[arc] = end if target[arc] == -1 else target[arc]
        entered[new_target[arc]] = True
    arc_start.push_back(arcs)
    return int_array(arc_start), int_array(new_target)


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
