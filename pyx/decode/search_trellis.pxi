# What the search has visited: a token per frame and state, and a link per arc taken, in two flat arrays.

cdef struct Link:
    int32_t source  # tokens are numbered within their frame
    int32_t target
    uint32_t arc
    float cost  # of the best path that ends with this link


cdef struct Frame:
    size_t first_token
    size_t first_link  # emitting links from the frame before, then epsilon links within this one
    int32_t tokens
    int32_t links[2]
    float offset  # taken off all costs on entering the frame, to keep them small


cdef struct Survivor:
    int32_t token
    float cost
    float excess  # of the best complete path through the token over the best of all


cdef cppclass Survivors:
    # The tokens of one frame that backward pruning has reached, numbered in the order of arrival.
    vector[Survivor] found
    vector[int32_t] number  # by token; -1 if not reached

    int reset(size_t tokens) except -1 nogil:
        cdef size_t i
        for i in range(this.found.size()):
            this.number[this.found[i].token] = -1
        this.found.clear()
        if this.number.size() < tokens:
            this.number.resize(tokens, -1)
        return 0

    int reach(int32_t token, float cost, float excess) except -1 nogil:
        # Returns whether this is the best way to the token so far.
        if this.number[token] < 0:
            this.number[token] = this.found.size()
            this.found.push_back(Survivor(token, cost, excess))
            return True
        if excess < this.found[this.number[token]].excess:
            this.found[this.number[token]].excess = excess
            return True
        return False

    float excess(const Link& link) noexcept nogil:
        cdef Survivor* target = &this.found[this.number[link.target]]
        return target.excess + (link.cost - target.cost)


cdef class Trellis:
    cdef SearchGraph graph
    cdef vector[Frame] frames
    cdef GrowingArray[float] costs
    cdef GrowingArray[Link] links
    cdef Survivors even_survivors, odd_survivors
    cdef vector[int32_t] origins  # by token of the first frame: its number when earlier frames were dropped

    # The last traceback, so that the next need only go back to where it meets this one.
    cdef vector[int32_t] traceback_tokens  # by frame: the token by which the path leaves it
    cdef vector[size_t] traceback_lengths  # by frame: the number of arcs up to that token
    cdef vector[Arc] traceback

    cdef void clear(self) noexcept nogil:
        self.frames.clear()
        self.costs.size = self.links.size = 0
        self.traceback_tokens.clear()
        self.origins.clear()

    cdef void drop_frames(self, int64_t count) noexcept nogil:
        """The next frame becomes the first, and keeps its tokens but not its links."""
        cdef Frame* first = &self.frames[count]
        cdef size_t tokens = first.first_token, links = (first + 1).first_link
        cdef int64_t i
        memmove(self.costs.data, self.costs.data + tokens, (self.costs.size - tokens) * sizeof(float))
        memmove(self.links.data, self.links.data + links, (self.links.size - links) * sizeof(Link))
        self.costs.size -= tokens
        self.links.size -= links
        first.first_link, first.links[0], first.links[1] = links, 0, 0
        self.frames.erase(self.frames.begin(), self.frames.begin() + count)
        for i in range(<int64_t> self.frames.size()):
            self.frames[i].first_token -= tokens
            self.frames[i].first_link -= links
        self.traceback_tokens.clear()

    cdef Survivors* prune(self, int64_t first, const float* last_excess, float beam) except NULL nogil:
        """Keep, in frames from `first` on, what lies on a path within `beam` of the best.

        Returns the survivors of frame `first`.
        The last frame's tokens start with `last_excess`; if that is NULL they start with 0 and keep their
        numbers. Survivors are packed towards the end of the arrays, and moved down together at last.
        """
        cdef Survivors* here = &self.even_survivors
        cdef Survivors* before = &self.odd_survivors
        cdef Frame* frame = &self.frames.back()
        cdef size_t token_base = self.frames[first].first_token, token_top = self.costs.size
        cdef size_t link_base = self.frames[first].first_link, link_top = self.links.size
        cdef int64_t time, token
        cdef float excess
        cdef vector[int32_t] origins

        here.reset(frame.tokens)
        for token in range(frame.tokens):
            excess = 0 if last_excess == NULL else last_excess[token]
            if excess <= beam:
                here.reach(token, self.costs.data[frame.first_token + token], excess)

        for time in range(<int64_t> self.frames.size() - 1, first - 1, -1):
            frame = &self.frames[time]
            link_top = self.keep_epsilon_links(frame, here, beam, link_top)
            if time > 0:
                before.reset((frame - 1).tokens)
                if time == first:  # outside the window, so its tokens must keep their numbers
                    for token in range((frame - 1).tokens):
                        before.reach(token, 0, 0)
                link_top = self.keep_emitting_links(frame, here, before, beam, link_top)
            frame.tokens = here.found.size()
            token_top -= frame.tokens
            for token in range(frame.tokens):
                self.costs.data[token_top + token] = here.found[token].cost
            frame.first_token, frame.first_link = token_top, link_top
            here, before = before, here

        memmove(self.costs.data + token_base, self.costs.data + token_top,
                (self.costs.size - token_top) * sizeof(float))
        if self.links.size:  # otherwise the data may be NULL
            memmove(self.links.data + link_base, self.links.data + link_top,
                    (self.links.size - link_top) * sizeof(Link))
        self.costs.size -= token_top - token_base
        self.links.size -= link_top - link_base
        for time in range(first, <int64_t> self.frames.size()):
            self.frames[time].first_token -= token_top - token_base
            self.frames[time].first_link -= link_top - link_base
        self.traceback_tokens.resize(min(self.traceback_tokens.size(), <size_t> first))
        if first == 0 and not self.origins.empty():
            origins.swap(self.origins)
            for token in range(<int64_t> before.found.size()):
                self.origins.push_back(origins[before.found[token].token])
        return before

    cdef int64_t keep_epsilon_links(
        self, Frame* frame, Survivors* here, float beam, int64_t top
    ) except -1 nogil:
        cdef const Link* links = self.links.data + frame.first_link + frame.links[<int> EMITTING]
        cdef const float* costs = self.costs.data + frame.first_token
        cdef const int32_t* number = here.number.data()
        cdef int64_t i, old_top = top
        cdef float excess
        cdef bint changed = True
        cdef Link link
        while changed:  # the links are nearly, but not quite, in topological order
            changed = False
            for i in range(frame.links[<int> EPSILON] - 1, -1, -1):
                if number[links[i].target] >= 0:
                    excess = here.excess(links[i])
                    if excess <= beam:
                        changed |= here.reach(links[i].source, costs[links[i].source], excess)
        for i in range(frame.links[<int> EPSILON] - 1, -1, -1):
            if number[links[i].target] >= 0 and here.excess(links[i]) <= beam:
                link = links[i]
                top -= 1
                link.source, link.target = number[link.source], number[link.target]
                self.links.data[top] = link
        frame.links[<int> EPSILON] = old_top - top
        return top

    cdef int64_t keep_emitting_links(
        self, Frame* frame, Survivors* here, Survivors* before, float beam, int64_t top
    ) except -1 nogil:
        cdef const Link* links = self.links.data + frame.first_link
        cdef const float* costs = self.costs.data + (frame - 1).first_token
        cdef const int32_t* number = here.number.data()
        cdef int64_t i, old_top = top
        cdef float excess
        cdef Link link
        for i in range(frame.links[<int> EMITTING] - 1, -1, -1):
            if number[links[i].target] < 0:
                continue
            link = links[i]
            excess = here.excess(link)
            if excess <= beam:
                before.reach(link.source, costs[link.source], excess)
                top -= 1
                link.source, link.target = before.number[link.source], number[link.target]
                self.links.data[top] = link
        frame.links[<int> EMITTING] = old_top - top
        return top

    cdef int trace_back(self, int64_t last, int32_t token) except -1 nogil:
        """Make `traceback` the arcs of the best path to this token of the frame `last`."""
        cdef int64_t time = last, i
        cdef vector[Arc] backwards
        cdef const Frame* frame
        cdef const Link* links
        cdef int kind
        self.traceback_tokens.resize(time + 1, -1)
        self.traceback_lengths.resize(time + 1)
        while time >= 0 and self.traceback_tokens[time] != token:
            frame = &self.frames[time]
            links = self.links.data + frame.first_link
            self.traceback_tokens[time], self.traceback_lengths[time] = token, backwards.size()
            kind = EPSILON
            while kind == EPSILON:
                i = best_link(frame, links, token, self.costs.data[frame.first_token + token])
                if i < 0:  # the start token
                    break
                kind = EMITTING if i < frame.links[<int> EMITTING] else EPSILON
                backwards.push_back(self.graph.arcs[kind][links[i].arc])
                token = links[i].source
            time -= 1
        self.traceback.resize(self.traceback_lengths[time] if time >= 0 else 0)
        for i in range(<int64_t> backwards.size() - 1, -1, -1):
            self.traceback.push_back(backwards[i])
        for i in range(time + 1, last + 1):
            self.traceback_lengths[i] = self.traceback.size() - self.traceback_lengths[i]
        return 0


cdef int64_t best_link(const Frame* frame, const Link* links, int32_t token, float cost) noexcept nogil:
    cdef int64_t i
    for i in range(frame.links[<int> EMITTING] + frame.links[<int> EPSILON]):
        if links[i].target == token and links[i].cost == cost:
            return i
    return -1
