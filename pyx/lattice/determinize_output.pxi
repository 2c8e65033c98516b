# The result as it is written. A state gets a name when it is reached, and its place when it is expanded.

cdef enum:
    END = 0  # the name of the end state


cdef struct OutputArc:
    int32_t word
    int32_t target  # a name
    float graph
    float acoustic
    size_t id_end


cdef cppclass Output:
    int32_t names
    vector[int32_t] expanded  # names, in topological order
    vector[size_t] first_arc
    vector[OutputArc] arcs
    vector[int32_t] ids  # an arc's are appended before the arc is

    __init__() nogil:
        this.names = 0

    int32_t new_name() noexcept nogil:
        this.names += 1
        return this.names

    int open_state(int32_t name) except -1 nogil:
        this.expanded.push_back(name)
        this.first_arc.push_back(this.arcs.size())
        return 0

    int add_arc(int32_t word, int32_t target, float graph, float acoustic) except -1 nogil:
        this.arcs.push_back(OutputArc(word, target, graph, acoustic, this.ids.size()))
        return 0


cdef tuple output_arrays(Output& output):
    """The lattice's arrays, without the states from which a narrowed beam has left no way to the end."""
    cdef vector[int32_t] from_end = vector[int32_t](output.names + 1, -1)  # by name: useful states after it
    cdef int32_t state, states = 0, arcs = 0, ids = 0
    cdef size_t arc, i
    if output.ids.size() > INT32_MAX:
        raise OverflowError("the lattice has more than 2**31 transition-ids")
    output.first_arc.push_back(output.arcs.size())
    from_end[END] = 0
    for state in range(<int32_t> output.expanded.size() - 1, -1, -1):
        for arc in range(output.first_arc[state], output.first_arc[state + 1]):
            if from_end[output.arcs[arc].target] >= 0:
                states += 1
                from_end[output.expanded[state]] = states
                break

    cdef int32_t[::1] arc_start = np.zeros(states + 1, np.int32)
    cdef int32_t[::1] word = np.empty(output.arcs.size(), np.int32), target = np.empty_like(word)
    cdef float[::1] graph = np.empty(output.arcs.size(), np.float32), acoustic = np.empty_like(graph)
    cdef int32_t[::1] id_start = np.zeros(output.arcs.size() + 1, np.int32)
    cdef int32_t[::1] labels = np.empty(output.ids.size(), np.int32)
    for state in range(<int32_t> output.expanded.size()):
        if from_end[output.expanded[state]] < 0:
            continue
        for arc in range(output.first_arc[state], output.first_arc[state + 1]):
            if from_end[output.arcs[arc].target] < 0:
                continue
            word[arcs], target[arcs] = output.arcs[arc].word, states - from_end[output.arcs[arc].target]
            graph[arcs], acoustic[arcs] = output.arcs[arc].graph, output.arcs[arc].acoustic
            for i in range(output.arcs[arc - 1].id_end if arc else 0, output.arcs[arc].id_end):
                labels[ids] = output.ids[i]
                ids += 1
            arcs += 1
            id_start[arcs] = ids
        arc_start[states - from_end[output.expanded[state]] + 1] = arcs
    return (arc_start.base, word.base[:arcs], target.base[:arcs], graph.base[:arcs], acoustic.base[:arcs],
            id_start.base[:arcs + 1], labels.base[:ids])
