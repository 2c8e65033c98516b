# A lattice that is being written, as the list of arcs that Lattice.from_kernel takes.

from libc.stdint cimport INT32_MAX, int32_t
from libcpp.vector cimport vector

from arrays cimport float_array, int_array


cdef struct ArcList:
    vector[int32_t] source, target, word  # target -1 makes an arc a final weight
    vector[float] graph, acoustic
    vector[int32_t] id_end, ids


cdef inline int add_arc(
    ArcList* arcs, int32_t source, int32_t target, int32_t word, float graph, float acoustic
) except -1 nogil:
    """The arc owns the transition-ids that were appended to `ids` since the last one."""
    if arcs.ids.size() > <size_t>INT32_MAX:
        raise ValueError("it has more than 2^31 transition-ids")
    arcs.source.push_back(source)
    arcs.target.push_back(target)
    arcs.word.push_back(word)
    arcs.graph.push_back(graph)
    arcs.acoustic.push_back(acoustic)
    arcs.id_end.push_back(arcs.ids.size())
    return 0


cdef inline tuple arc_arrays(ArcList* arcs):
    """(source, target, word, graph, acoustic, id_start, transition_ids)"""
    cdef vector[int32_t] id_start = vector[int32_t](1)
    id_start.insert(id_start.end(), arcs.id_end.begin(), arcs.id_end.end())
    return (
        int_array(arcs.source), int_array(arcs.target), int_array(arcs.word), float_array(arcs.graph),
        float_array(arcs.acoustic), int_array(id_start), int_array(arcs.ids),
    )
