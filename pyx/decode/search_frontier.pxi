# The inner loops: arcs out of some tokens become links and tokens of the newest frame.

cdef enum:
    BLOCK = 512  # arcs listed before they are scored
    GROUP = 4  # arcs listed at once; most states have no more


cdef class Frontier(Trellis):
    cdef const int32_t[::1] pdfs  # by input label
    cdef vector[float] pdf_costs  # this frame's, and one more for epsilon
    cdef GrowingArray[int32_t] states  # by token of the newest frame
    cdef GrowingArray[int32_t] source_states
    cdef GrowingArray[int32_t] sources  # the tokens to expand
    cdef float cutoff, adaptive_beam

    # A state has a token in the newest frame if its slot, less `first_slot`, is a token's number. Raising
    # `first_slot` therefore empties the table.
    cdef uint32_t[::1] slots
    cdef uint32_t first_slot

    cdef uint32_t listed_arcs[BLOCK + GROUP]
    cdef int32_t listed_sources[BLOCK + GROUP]

    cdef inline int clear_sources(self, size_t capacity) except -1 nogil:
        self.sources.size = self.source_states.size = 0
        self.sources.reserve_more(capacity)
        return self.source_states.reserve_more(capacity)

    cdef int expand(self, int kind, int32_t count, size_t first_source) except -1 nogil:
        """Take the arcs of this kind out of the first `count` of `sources` into the newest frame."""
        cdef const State* states = self.graph.states.data()
        cdef const Arc* arcs = self.graph.arcs[kind]
        cdef const int32_t* sources = self.sources.data
        cdef const int32_t* source_states = self.source_states.data
        cdef uint32_t arc, end, lane, listed = 0
        cdef int32_t i, source
        for i in range(count):
            source = sources[i]
            arc, end = states[source_states[i]].first_arc[kind], states[source_states[i] + 1].first_arc[kind]
            while True:
                prefetch(arcs + arc)
                for lane in range(<uint32_t> GROUP):
                    self.listed_arcs[listed + lane] = arc + lane
                for lane in range(<uint32_t> GROUP):
                    self.listed_sources[listed + lane] = source
                lane = min(end - arc, <uint32_t> GROUP)
                listed += lane
                arc += lane
                if listed >= BLOCK:
                    self.merge(kind, self.score(arcs, listed, first_source))
                    listed = 0
                if arc == end:
                    break
        return self.merge(kind, self.score(arcs, listed, first_source))

    cdef int64_t score(self, const Arc* arcs, uint32_t listed, size_t first_source) except -1 nogil:
        """Write a link, with a state as its target, for each listed arc inside the beam. Returns how many."""
        self.links.reserve_more(listed)
        cdef Link* links = self.links.data + self.links.size
        cdef const float* costs = self.costs.data + first_source
        cdef const float* pdf_costs = self.pdf_costs.data()
        cdef const int32_t* pdfs = &self.pdfs[0]
        cdef const uint32_t* slots = &self.slots[0]
        cdef float cost, cutoff = self.cutoff, beam = self.adaptive_beam
        cdef const Arc* arc
        cdef int64_t i, count = 0
        for i in range(listed):
            arc = arcs + self.listed_arcs[i]
            cost = costs[self.listed_sources[i]] + arc.weight + pdf_costs[pdfs[arc.ilabel]]
            prefetch(slots + arc.target)
            links[count] = Link(self.listed_sources[i], arc.target, self.listed_arcs[i], cost)
            count += cost < cutoff
            cutoff = min(cutoff, cost + beam)
        self.cutoff = cutoff
        return count

    cdef int merge(self, int kind, int64_t count) except -1 nogil:
        """Find or make the token of each new link's target, and give it the lower cost."""
        self.states.reserve_more(count)
        self.costs.reserve_more(count)
        cdef Frame* frame = &self.frames.back()
        cdef Link* links = self.links.data + self.links.size
        cdef float* costs = self.costs.data + frame.first_token
        cdef int32_t* states = self.states.data
        cdef uint32_t* slots = &self.slots[0]
        cdef const State* graph_states = self.graph.states.data()
        cdef uint32_t token, tokens = frame.tokens, first_slot = self.first_slot
        cdef int32_t state
        cdef int64_t i
        for i in range(count):
            costs[tokens + i] = INFINITY
        for i in range(count):
            state = links[i].target
            prefetch(graph_states + state)
            token = min(slots[state] - first_slot, tokens)  # an old slot wraps round to a huge number
            tokens += token == tokens
            slots[state] = first_slot + token
            states[token] = state
            costs[token] = min(costs[token], links[i].cost)
            links[i].target = token
        frame.tokens = self.states.size = tokens
        frame.links[kind] += count
        self.costs.size = frame.first_token + tokens
        self.links.size += count
        return 0
