# A loglin.lattice.lattice.Lattice as plain pointers, valid for as long as that object lives.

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


cdef inline const int32_t* int_data(const int32_t[::1] values) noexcept:
    return &values[0]


cdef inline const float* float_data(const float[::1] values) noexcept:
    return &values[0]


cdef inline LatticeView view_of(lattice) except *:
    cdef LatticeView view
    view.states = len(lattice.arc_start) - 1
    view.arcs = len(lattice.word)
    view.arc_start = int_data(lattice.arc_start)
    view.word = int_data(lattice.word)
    view.target = int_data(lattice.target)
    view.graph = float_data(lattice.graph)
    view.acoustic = float_data(lattice.acoustic)
    view.id_start = int_data(lattice.id_start)
    view.transition_ids = int_data(lattice.transition_ids)
    return view
