"""Dynamic programming over a lattice that has states, with a cost given for each arc."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libcpp.algorithm cimport reverse
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrays cimport int_array
from bits cimport high_half, join, low_half
from lattice_arcs cimport ArcList, add_arc, lattice_arrays
from lattice_view cimport LatticeView, backward_pass, cost_array, forward_pass, view_of
from numbering cimport Numbering, number_of


def backward_costs(lattice, const double[::1] cost):
    """The cost from each state, the end state included, to the end."""
    cdef LatticeView view = view_of(lattice)
    result = np.full(view.states + 1, np.inf)
    cdef double[::1] backward = result
    with nogil:
        backward_pass[cost_array](view, &cost[0], False, &backward[0])
    return result


cdef int fill_excess(LatticeView view, const double* cost, bint summed, double* excess) except -1 nogil:
    cdef vector[double] forward = vector[double](view.states + 1, INFINITY)
    cdef vector[double] backward = forward
    cdef int32_t state, arc
    forward_pass[cost_array](view, cost, summed, forward.data())
    backward_pass[cost_array](view, cost, summed, backward.data())
    for state in range(view.states):
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            excess[arc] = forward[state] + cost[arc] + backward[view.target[arc]] - backward[0]
    return 0


def excess_costs(lattice, const double[::1] cost, bint summed):
    """The cost of the paths through each arc, less that of all paths."""
    cdef LatticeView view = view_of(lattice)
    result = np.empty(view.arcs)
    cdef double[::1] excess = result
    with nogil:
        fill_excess(view, &cost[0], summed, &excess[0])
    return result


def prune(lattice, const double[::1] cost, double beam):
    """The fields of the Lattice of the arcs on a path within `beam` of the best."""
    cdef LatticeView view = view_of(lattice)
    cdef vector[double] excess = vector[double](view.arcs)
    cdef const int32_t* ids = view.transition_ids
    cdef ArcList kept
    cdef int32_t state, arc, target
    with nogil:
        fill_excess(view, &cost[0], False, excess.data())
        for state in range(view.states):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                if excess[arc] <= beam:
                    target = view.target[arc] if view.target[arc] < view.states else -1
                    kept.ids.insert(kept.ids.end(), ids + view.id_start[arc], ids + view.id_start[arc + 1])
                    add_arc(&kept, state, target, view.word[arc], view.graph[arc], view.acoustic[arc])
    return lattice_arrays(&kept, view.states + 1, 0)


def state_times(lattice):
    """The frames before each state, and the most for the end. None if the paths into a state differ."""
    cdef LatticeView view = view_of(lattice)
    cdef vector[int32_t] times = vector[int32_t](view.states + 1, -1)
    cdef int32_t state, arc, target, time
    times[0] = 0
    for state in range(view.states):
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            target, time = view.target[arc], times[state] + (view.id_start[arc + 1] - view.id_start[arc])
            if target < view.states and 0 <= times[target] != time:
                return None
            times[target] = max(times[target], time)
    return int_array(times)


def best_path(lattice, const double[::1] cost):
    """The arcs of the cheapest path. Of equal ways into a state the first wins, as in Kaldi."""
    cdef LatticeView view = view_of(lattice)
    cdef vector[double] forward = vector[double](view.states + 1)
    cdef vector[int32_t] last_arc = vector[int32_t](view.states + 1, -1)
    cdef vector[int32_t] last_state = vector[int32_t](view.states + 1)
    cdef vector[int32_t] path
    cdef int32_t state, arc, target
    with nogil:
        for state in range(view.states):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                target = view.target[arc]
                if last_arc[target] < 0 or forward[state] + cost[arc] < forward[target]:
                    forward[target] = forward[state] + cost[arc]
                    last_arc[target] = arc
                    last_state[target] = state
        state = view.states
        while state:
            path.push_back(last_arc[state])
            state = last_state[state]
        reverse(path.begin(), path.end())
    return int_array(path)


def best_path_tree(lattice, const double[::1] slack, Py_ssize_t count):
    """The cheapest path of each of the `count` cheapest word sequences, as a tree.

    `slack` is what taking an arc loses against the best way on from its source: 0 for some arc of each state.
    Node 0 is the root, and branch i leads to node i + 1. Returns (the parent node of each branch, its arc,
    the last branch of each path from best to worst). Some branches lead to no path.
    """
    cdef LatticeView view = view_of(lattice)
    cdef priority_queue[pair[double, uint64_t]] detours  # (minus the loss, node and arc)
    cdef Numbering prefixes  # (word sequence, word) is the word sequence after its number; 0 is the empty one
    cdef Numbering visited  # (word sequence, state), numbered like the branches
    cdef vector[int32_t] parents, arcs, ends
    cdef vector[int32_t] node_prefix = vector[int32_t](1)
    cdef int32_t node = 0, state = 0, arc, other, prefix
    cdef double loss = 0
    with nogil:
        while <Py_ssize_t>ends.size() < count:
            # Go on along the best arc at once: equal costs would otherwise make the search breadth-first.
            arc = -1
            if state < view.states:
                for other in range(view.arc_start[state], view.arc_start[state + 1]):
                    if arc < 0 and slack[other] <= 0:
                        arc = other
                    else:
                        detours.push(pair[double, uint64_t](-loss - slack[other], join(node, other)))
            if arc < 0:
                if detours.empty():
                    break
                loss = -detours.top().first
                node = high_half(detours.top().second)
                arc = low_half(detours.top().second)
                detours.pop()

            prefix = node_prefix[node]
            if view.word[arc]:
                prefix = 1 + number_of(&prefixes, join(prefix, view.word[arc]))
            state = view.target[arc]
            if <size_t>number_of(&visited, join(prefix, state)) < arcs.size():
                state = view.states  # The same words got here more cheaply.
                continue
            if state == view.states:
                ends.push_back(arcs.size())
            parents.push_back(node)
            arcs.push_back(arc)
            node_prefix.push_back(prefix)
            node = arcs.size()
    return int_array(parents), int_array(arcs), int_array(ends)
