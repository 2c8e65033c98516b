# The graph as the search sees it. Arcs stay where they are, usually in a memory-mapped file; only the
# epsilon arcs are copied, so that following them does not mean reading every arc of a state.

cdef enum:
    EMITTING = 0
    EPSILON = 1


cdef struct State:
    uint32_t first_arc[2]  # by kind; the next state's entry ends the range


cdef class SearchGraph:
    """Immutable, and shared by the searches of all threads."""

    cdef const Arc[::1] stored_arcs
    cdef const float[::1] finals
    cdef vector[Arc] epsilon_arcs
    cdef vector[State] states
    cdef const Arc* arcs[2]
    cdef int32_t start
    cdef readonly uint32_t highest_label, highest_target  # a negative one reads as huge

    def __init__(
        self, int32_t start, const float[::1] finals, const int64_t[::1] arc_start, const Arc[::1] arcs
    ):
        cdef int64_t state, arc
        cdef uint32_t label = 0, target = 0
        self.start, self.finals, self.stored_arcs = start, finals, arcs
        self.states.resize(arc_start.shape[0])
        for state in range(finals.shape[0]):
            for arc in range(arc_start[state], arc_start[state + 1]):
                label = max(label, <uint32_t> arcs[arc].ilabel)
                target = max(target, <uint32_t> arcs[arc].target)
                if arcs[arc].ilabel == 0:
                    self.epsilon_arcs.push_back(arcs[arc])
            self.states[state + 1].first_arc[EMITTING] = arc_start[state + 1]
            self.states[state + 1].first_arc[EPSILON] = self.epsilon_arcs.size()
        self.highest_label, self.highest_target = label, target
        self.arcs[<int> EMITTING] = &arcs[0]
        self.arcs[<int> EPSILON] = self.epsilon_arcs.data()

    def has_epsilon_cycle(self):
        """Peel off states that no epsilon arc enters; arcs that are never reached lie on or after a cycle."""
        cdef vector[int32_t] entering = vector[int32_t](self.finals.shape[0])
        cdef vector[int32_t] ready
        cdef const State* states = self.states.data()
        cdef size_t arc, peeled = 0
        cdef int32_t state, target
        for arc in range(self.epsilon_arcs.size()):
            entering[self.epsilon_arcs[arc].target] += 1
        for state in range(self.finals.shape[0]):
            if has_epsilons(states, state) and entering[state] == 0:
                ready.push_back(state)
        while not ready.empty():
            state = ready.back()
            ready.pop_back()
            for arc in range(states[state].first_arc[EPSILON], states[state + 1].first_arc[EPSILON]):
                peeled += 1
                target = self.epsilon_arcs[arc].target
                entering[target] -= 1
                if entering[target] == 0:
                    ready.push_back(target)
        return peeled < self.epsilon_arcs.size()


cdef inline bint has_epsilons(const State* states, int32_t state) noexcept nogil:
    return states[state].first_arc[<int> EPSILON] != states[state + 1].first_arc[<int> EPSILON]
