# A lattice that is being written, as a list of arcs in any order.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrays cimport float_array, int_array
from lattice_layout cimport Layout, lay_out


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
    """The arguments of Lattice.from_arcs."""
    cdef vector[int32_t] id_start = vector[int32_t](1)
    id_start.insert(id_start.end(), arcs.id_end.begin(), arcs.id_end.end())
    return (
        int_array(arcs.source), int_array(arcs.target), int_array(arcs.word), float_array(arcs.graph),
        float_array(arcs.acoustic), int_array(id_start), int_array(arcs.ids),
    )


cdef inline tuple lattice_arrays(ArcList* arcs, int32_t states, int32_t start):
    """The fields of the Lattice, trimmed and sorted. All state numbers must be below `states`."""
    import numpy
    cdef Layout layout
    cdef bint acyclic
    with nogil:
        acyclic = lay_out(states, start, arcs.source.size(), arcs.source.data(), arcs.target.data(), &layout)
    if not acyclic:
        raise ValueError("the lattice has a cycle")
    cdef size_t count = layout.kept.size(), i
    cdef vector[int32_t] word = vector[int32_t](count), id_start = vector[int32_t](count + 1)
    cdef vector[float] graph = vector[float](count), acoustic = vector[float](count)
    memory = PyByteArray_FromStringAndSize(NULL, 4 * arcs.ids.size())
    cdef int32_t* ids = <int32_t*>PyByteArray_AS_STRING(memory)
    cdef int32_t arc, first
    with nogil:
        for i in range(count):
            arc = layout.kept[i]
            word[i], graph[i], acoustic[i] = arcs.word[arc], arcs.graph[arc], arcs.acoustic[arc]
            first = arcs.id_end[arc - 1] if arc else 0
            id_start[i + 1] = id_start[i] + (arcs.id_end[arc] - first)
            if first < arcs.id_end[arc]:
                memcpy(ids + id_start[i], &arcs.ids[first], 4 * <size_t>(arcs.id_end[arc] - first))
    return (
        int_array(layout.arc_start), int_array(word), int_array(layout.target), float_array(graph),
        float_array(acoustic), int_array(id_start), numpy.frombuffer(memory, "int32", id_start[count]),
    )
