# Trimming a list of arcs and sorting it topologically. A negative target is the end.

from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector


cdef enum Visit:
    UNSEEN
    OPEN
    DEAD  # finished, with no way to the end
    ALIVE


cdef struct Layout:
    vector[int32_t] arc_start
    vector[int32_t] kept, target  # for each arc: its place in the list, and its new target


cdef inline bint order_live_states(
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


cdef inline bint lay_out(
    int32_t states, int32_t start, int32_t arcs, const int32_t* source, const int32_t* target, Layout* layout
) except -1 nogil:
    """Lay out the arcs that lie on complete paths. False if there is a cycle.

    States that are in topological order keep it; others get OpenFst's, so that ties between paths fall as
    they do in Kaldi.
    """
    cdef vector[int32_t] first = vector[int32_t](states + 1)
    cdef vector[int32_t] leaving = vector[int32_t](arcs)
    cdef vector[int32_t] renumbered = vector[int32_t](states, -1)
    cdef vector[int32_t] order
    cdef int32_t arc, state, place, end
    cdef bint is_sorted = True
    for arc in range(arcs):
        first[source[arc]] += 1
        is_sorted &= not 0 <= target[arc] <= source[arc]
    for state in range(states):
        first[state + 1] += first[state]
    for arc in range(arcs - 1, -1, -1):
        first[source[arc]] -= 1
        leaving[first[source[arc]]] = arc

    if not order_live_states(start, first, leaving, target, order):
        return False
    end = order.size()
    for place in range(end):
        renumbered[order[place]] = place
    if is_sorted:
        place = 0
        for state in range(states):
            if renumbered[state] >= 0:
                order[place], renumbered[state] = state, place
                place += 1
    layout.kept.reserve(arcs)
    layout.target.reserve(arcs)
    layout.arc_start.push_back(0)
    for state in order:
        for place in range(first[state], first[state + 1]):
            arc = leaving[place]
            if target[arc] < 0 or renumbered[target[arc]] >= 0:
                layout.kept.push_back(arc)
                layout.target.push_back(end if target[arc] < 0 else renumbered[target[arc]])
        layout.arc_start.push_back(layout.kept.size())
    return True
