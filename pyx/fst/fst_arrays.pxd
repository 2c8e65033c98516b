# A loglin.kaldi.fst.Fst as plain pointers, and one that is being written.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from arrays cimport copied, float_array
from fst_arc cimport Arc


cdef struct FstView:  # valid for as long as the object lives
    int32_t start
    int32_t states
    const float* finals
    const int64_t* arc_start
    const Arc* arcs


cdef struct NewFst:  # it starts at state 0, and states are written in order
    vector[float] finals
    vector[int64_t] arc_start
    vector[Arc] arcs


cdef inline FstView view_of(fst) except *:
    cdef const float[::1] finals = fst.finals
    cdef const int64_t[::1] arc_start = fst.arc_start
    cdef const uint8_t[::1] arcs = fst.arcs.view("uint8")
    return FstView(fst.start, finals.shape[0], &finals[0], &arc_start[0], <const Arc*> &arcs[0])


cdef inline int add_state(NewFst& fst, float final) except -1 nogil:
    """The arcs added next are its own."""
    fst.finals.push_back(final)
    fst.arc_start.push_back(fst.arcs.size())
    return 0


cdef inline tuple take_arrays(NewFst& fst):
    """The final weights, the arc offsets and the arcs' bytes."""
    cdef NewFst taken
    taken.arcs.swap(fst.arcs)
    taken.arc_start.swap(fst.arc_start)
    taken.arc_start.push_back(taken.arcs.size())
    return (
        float_array(fst.finals),
        copied(taken.arc_start.data(), taken.arc_start.size(), sizeof(int64_t), "int64"),
        copied(taken.arcs.data(), taken.arcs.size(), sizeof(Arc), "uint8"),
    )
