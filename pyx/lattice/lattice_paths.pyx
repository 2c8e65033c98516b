"""Dynamic programming over a lattice that has states, with a cost given for each arc."""

import numpy as np

from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libcpp.algorithm cimport reverse
from libcpp.queue cimport priority_queue
from libcpp.unordered_map cimport unordered_map
from libcpp.unordered_set cimport unordered_set
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from lattice_arrays cimport int_array
from lattice_view cimport LatticeView, view_of


cdef inline double combine(double a, double b, bint summed) noexcept nogil:
    """The cheaper cost, or the cost of the summed probabilities."""
    if summed and a != INFINITY:
        return min(a, b) - log1p(exp(-fabs(a - b)))
    return min(a, b)


def forward_costs(lattice, const double[::1] cost, bint summed=False):
    """The cost from the start to each state, the end state included."""
    cdef LatticeView view = view_of(lattice)
    result = np.full(view.states + 1, np.inf)
    cdef double[::1] forward = result
    cdef int32_t state, arc, target
    with nogil:
        forward[0] = 0
        for state in range(view.states):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                target = view.target[arc]
                forward[target] = combine(forward[target], forward[state] + cost[arc], summed)
    return result


def backward_costs(lattice, const double[::1] cost, bint summed=False):
    """The cost from each state, the end state included, to the end."""
    cdef LatticeView view = view_of(lattice)
    result = np.full(view.states + 1, np.inf)
    cdef double[::1] backward = result
    cdef int32_t state, arc
    with nogil:
        backward[view.states] = 0
        for state in range(view.states - 1, -1, -1):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                backward[state] = combine(backward[state], cost[arc] + backward[view.target[arc]], summed)
    return result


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


cdef inline int64_t joined(int64_t high, int32_t low) noexcept nogil:
    return high << 32 | low


def best_path_tree(lattice, const double[::1] slack, Py_ssize_t count):
    """The cheapest path of each of the `count` cheapest word sequences, as a tree.

    `slack` is what taking an arc loses against the best way on from its source: 0 for some arc of each state.
    Node 0 is the root, and branch i leads to node i + 1. Returns (the parent node of each branch, its arc,
    the last branch of each path from best to worst). Some branches lead to no path.
    """
    cdef LatticeView view = view_of(lattice)
    cdef priority_queue[pair[double, int64_t]] detours  # (minus the loss, node and arc)
    cdef unordered_map[int64_t, int32_t] prefixes  # (word sequence, word) -> word sequence
    cdef unordered_set[int64_t] visited  # (word sequence, state)
    cdef vector[int32_t] parents, arcs, ends
    cdef vector[int32_t] node_prefix = vector[int32_t](1)
    cdef pair[int64_t, int32_t] extension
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
                        detours.push(pair[double, int64_t](-loss - slack[other], joined(node, other)))
            if arc < 0:
                if detours.empty():
                    break
                loss = -detours.top().first
                node = detours.top().second >> 32
                arc = detours.top().second & INT32_MAX
                detours.pop()

            prefix = node_prefix[node]
            if view.word[arc]:
                extension.first = joined(prefix, view.word[arc])
                extension.second = prefixes.size() + 1
                prefixes.insert(extension)
                prefix = prefixes[extension.first]
            state = view.target[arc]
            if not visited.insert(joined(prefix, state)).second:
                state = view.states  # The same words got here more cheaply.
                continue
            if state == view.states:
                ends.push_back(arcs.size())
            parents.push_back(node)
            arcs.push_back(arc)
            node_prefix.push_back(prefix)
            node = arcs.size()
    return int_array(parents), int_array(arcs), int_array(ends)
