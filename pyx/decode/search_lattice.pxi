# A pruned trellis as the arrays of a lattice: a state per token and an arc per link, topologically sorted.

cdef int number_states(const Frame* frame, const Link* links, int32_t first, int32_t* states) except -1 nogil:
    """Number a frame's tokens from `first` on, so that every epsilon link leads to a higher number."""
    cdef vector[int32_t] depth = vector[int32_t](frame.tokens)
    cdef const Link* epsilons = links + frame.first_link + frame.links[<int> EMITTING]
    cdef int32_t i, level, deepest = 0
    cdef bint changed = True
    while changed:
        changed = False
        for i in range(frame.links[<int> EPSILON]):
            if depth[epsilons[i].target] <= depth[epsilons[i].source]:
                depth[epsilons[i].target] = depth[epsilons[i].source] + 1
                deepest = max(deepest, depth[epsilons[i].target])
                changed = True
    for level in range(deepest + 1):
        for i in range(frame.tokens):
            if depth[i] == level:
                states[i] = first
                first += 1
    return 0


cdef inline size_t first_source(const Frame* frame, int kind) noexcept nogil:
    return (frame - 1).first_token if kind == EMITTING else frame.first_token


cdef tuple lattice_arrays(
    Trellis trellis, size_t last, const vector[float]& finals, float acoustic_scale, bint name_tokens
):
    """The arrays of a Lattice up to the frame `last`, whose tokens have the final weights `finals`.

    With `name_tokens`, the word of each final weight is its token's number.
    """
    cdef const Frame* frame = &trellis.frames[last]
    cdef int32_t end = frame.first_token + frame.tokens, token, i, source, place
    cdef int32_t arcs = frame.first_link + frame.links[<int> EMITTING] + frame.links[<int> EPSILON]
    cdef size_t time
    cdef int kind
    cdef const Link* link
    cdef const Arc* arc
    cdef float step
    for token in range(frame.tokens):
        arcs += finals[token] < INFINITY

    cdef int32_t[::1] arc_start = np.zeros(end + 2, np.int32), target = np.zeros(arcs, np.int32)
    cdef int32_t[::1] word = np.zeros(arcs, np.int32), label = np.zeros(arcs, np.int32)
    cdef float[::1] graph = np.zeros(arcs, np.float32), acoustic = np.zeros(arcs, np.float32)
    cdef vector[int32_t] states = vector[int32_t](end)

    with nogil:
        # A counting sort by source. Counts go two places up, so that filling leaves each start in place.
        for time in range(last + 1):
            frame = &trellis.frames[time]
            number_states(frame, trellis.links.data, frame.first_token, &states[frame.first_token])
            link = trellis.links.data + frame.first_link
            for kind in range(2):
                for i in range(frame.links[kind]):
                    arc_start[states[first_source(frame, kind) + link.source] + 2] += 1
                    link += 1
        for token in range(frame.tokens):
            arc_start[states[frame.first_token + token] + 2] += finals[token] < INFINITY
        for source in range(end):
            arc_start[source + 2] += arc_start[source + 1]

        for time in range(last + 1):
            frame = &trellis.frames[time]
            link = trellis.links.data + frame.first_link
            for kind in range(2):
                for i in range(frame.links[kind]):
                    source = first_source(frame, kind) + link.source
                    place = arc_start[states[source] + 1]
                    arc_start[states[source] + 1] += 1
                    arc = &trellis.graph.arcs[kind][link.arc]
                    word[place], label[place], graph[place] = arc.olabel, arc.ilabel, arc.weight
                    target[place] = states[frame.first_token + link.target]
                    if kind == EMITTING:
                        step = link.cost - (trellis.costs.data[source] + arc.weight)
                        acoustic[place] = (<double> step + frame.offset) / acoustic_scale
                    link += 1
        for token in range(frame.tokens):
            if finals[token] < INFINITY:
                source = states[frame.first_token + token]
                target[arc_start[source + 1]], graph[arc_start[source + 1]] = end, finals[token]
                word[arc_start[source + 1]] = token if name_tokens else 0
                arc_start[source + 1] += 1

    cdef int32_t[::1] id_start = np.zeros(arcs + 1, np.int32)
    for i in range(arcs):
        label[id_start[i]] = label[i]
        id_start[i + 1] = id_start[i] + (label[i] != 0)
    return (
        arc_start.base[:end + 1], word.base, target.base, graph.base, acoustic.base, id_start.base,
        label.base[:id_start[arcs]],
    )
