# A loglin.lattice.lattice.Lattice as plain pointers, valid for as long as that object lives.
#
# States are in topological order, from the start at 0. A final weight is an arc to one virtual end state.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport int32_t


cdef struct LatticeView:
    int32_t states  # also the number of the virtual end state
    int32_t arcs
    const int32_t* arc_start
    const int32_t* word
    const int32_t* target
    const float* graph
    const float* acoustic
    const int32_t* id_start
    const int32_t* transition_ids


cdef inline const void* data_of(array) except? NULL:
    """A Lattice has seen to the types. Memoryviews would take as long as a pass over a usual lattice."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
    cdef const void* data = buffer.buf
    PyBuffer_Release(&buffer)
    return data


cdef inline LatticeView view_of(lattice) except *:
    cdef LatticeView view
    view.states = len(lattice.arc_start) - 1
    view.arcs = len(lattice.word)
    view.arc_start = <const int32_t*>data_of(lattice.arc_start)
    view.word = <const int32_t*>data_of(lattice.word)
    view.target = <const int32_t*>data_of(lattice.target)
    view.graph = <const float*>data_of(lattice.graph)
    view.acoustic = <const float*>data_of(lattice.acoustic)
    view.id_start = <const int32_t*>data_of(lattice.id_start)
    view.transition_ids = <const int32_t*>data_of(lattice.transition_ids)
    return view


ctypedef const double* cost_array

ctypedef fused arc_costs:
    cost_array  # a cost for each arc
    double  # an acoustic scale


cdef inline double arc_cost(const LatticeView& view, arc_costs costs, int32_t arc) noexcept nogil:
    if arc_costs is double:
        return view.graph[arc] + costs * view.acoustic[arc]
    else:
        return costs[arc]


cdef inline double add_costs(double a, double b, bint summed) noexcept nogil:
    """The plus of the tropical semiring, min(a, b), or if `summed` of the log one, -log(e^-a + e^-b)."""
    if summed and a != INFINITY:
        return min(a, b) - log1p(exp(-fabs(a - b)))
    return min(a, b)


cdef inline void forward_pass(LatticeView view, arc_costs costs, bint summed, double* alpha) noexcept nogil:
    """alpha[t] = plus over the arcs a from any s to t of alpha[s] + cost[a]. All must come in infinite."""
    cdef int32_t state, arc, target
    alpha[0] = 0
    for state in range(view.states):
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            target = view.target[arc]
            alpha[target] = add_costs(alpha[target], alpha[state] + arc_cost(view, costs, arc), summed)


cdef inline void backward_pass(LatticeView view, arc_costs costs, bint summed, double* beta) noexcept nogil:
    """beta[s] = plus over the arcs a from s to any t of cost[a] + beta[t]. All must come in infinite."""
    cdef int32_t state, arc
    beta[view.states] = 0
    for state in range(view.states - 1, -1, -1):
        for arc in range(view.arc_start[state], view.arc_start[state + 1]):
            beta[state] = add_costs(beta[state], arc_cost(view, costs, arc) + beta[view.target[arc]], summed)
