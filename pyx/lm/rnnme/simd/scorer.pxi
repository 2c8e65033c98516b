# Exact probabilities for batches of histories. Nothing is computed until it is asked for, and nothing twice.

cdef enum:
    SCORER_BATCH = 96
    SCORER_LOOKAHEAD = 4
    TEXT_CHUNK = 4096
    ARENA_BLOCK = 1 << 18

cdef float NO_WORD_SCORE = logf(1e-8)  # as rnnlm charges it in a mixture

cdef struct History:
    int32_t parent
    int32_t wave  # how many steps must be computed to reach it; 0 once it has been
    int order
    float *state
    float *class_scores

cdef struct Request:
    int32_t history
    int group
    float *scores


cdef int sample(const float *scores, int size, const int32_t *starts, double uniform) noexcept nogil:
    """Draws by log probabilities. Given the `starts` of classes, it passes over rnnlm's empty ones."""
    cdef double total = 0
    cdef int i, last = 0
    for i in range(size if starts else 0):
        total += expf(scores[i]) if starts[i] < starts[i + 1] else 0
    uniform *= total if starts else 1
    for i in range(size):
        if not starts or starts[i] < starts[i + 1]:
            last, uniform = i, uniform - expf(scores[i])
            if uniform < 0:
                break
    return last


@cython.final
cdef class ScoringWeights:
    """The dense matrices of a network as they are now, packed once for all its scorers.

    If `rounded`, a large cell has the precision that it was trained in, and serves only one thread.
    """

    cdef Network network
    cdef Packed cell, projection, classes

    def __init__(self, Network network, bint rounded=False):
        cdef Precision precision = NARROWEST if rounded and network.width >= LARGE_MATRIX else FLOATS
        self.network = network
        self.cell = Packed(network.inputs, network.gates, precision, SCORER_BATCH)
        self.projection = Packed(network.hidden, network.width, precision, SCORER_BATCH)
        self.classes = Packed(network.width, network.classes)
        self.refresh()

    def refresh(self):
        cdef Network net = self.network
        self.cell.pack(net.cell_weights, net.inputs, net.gates)
        if net.projection_units:
            self.projection.pack(net.projection, net.hidden, net.width)
        self.classes.pack_transposed(net.output_row(net.words), net.classes, net.width)


@cython.final
cdef class Arena:
    """Rows that never move, freed all at once."""

    cdef vector[vector[float]] blocks
    cdef size_t block, used, block_size

    def __init__(self, size_t largest):
        self.block_size = max(<size_t>ARENA_BLOCK, largest + 2 * PADDING)

    cdef float *take(self, size_t size) except NULL nogil:
        if self.used + size + PADDING > self.block_size:
            self.block, self.used = self.block + 1, 0
        if self.block == self.blocks.size():
            self.blocks.resize(self.block + 1)
            self.blocks[self.block].resize(self.block_size)
        self.used += size
        return line_aligned(self.blocks[self.block].data()) + self.used - size

    cdef inline void clear(self) noexcept nogil:
        self.block = self.used = 0


@cython.final
cdef class Scorer:
    """Handle 0 is the start of a sentence. Words are the model's, or NO_WORD."""

    cdef Network net
    cdef ScoringWeights weights
    cdef Arena arena
    cdef Scratch scratch
    cdef vector[History] histories
    cdef vector[int32_t] recent_words  # net.history for each history, latest first
    cdef Numbering softmaxes  # (class, history)
    cdef vector[float *] word_scores  # by softmax
    cdef vector[uint64_t] queue
    cdef vector[Request] requests
    cdef vector[Rows] features
    cdef vector[float *] answers
    cdef float *inputs
    cdef float *gates
    cdef float *hidden
    cdef float *outputs
    cdef float *logits

    def __init__(self, ScoringWeights weights):
        self.weights, self.net, self.scratch = weights, weights.network, Scratch()
        self.arena = Arena(max(self.net.state, self.net.largest_group))
        self.inputs = self.scratch.matrix(SCORER_BATCH, self.net.inputs)
        self.gates = self.scratch.matrix(SCORER_BATCH, self.net.gates)
        self.hidden = self.scratch.matrix(SCORER_BATCH, self.net.hidden)
        self.outputs = self.scratch.matrix(SCORER_BATCH, self.net.width)
        self.logits = self.scratch.matrix(SCORER_BATCH, self.net.largest_group)
        self.features.resize(SCORER_LOOKAHEAD + 1)
        self.forget()

    def __len__(self):
        return self.histories.size()

    def clear(self):
        self.forget()

    def advance(self, const int32_t[::1] handles, const int32_t[::1] words, int32_t[::1] out):
        cdef Py_ssize_t i
        with nogil:
            for i in range(handles.shape[0]):
                out[i] = self.extend(handles[i], words[i])

    def score(self, const int32_t[::1] handles, const int32_t[::1] words, float[::1] out):
        with nogil:
            self.score_pairs(&handles[0], &words[0], handles.shape[0], &out[0])

    def draw(self, const int32_t[::1] handles, const double[:, ::1] uniforms, int32_t[::1] words):
        """Draws a class for each history and a word of that class, each by a number from [0, 1)."""
        cdef Py_ssize_t i, count = handles.shape[0]
        cdef vector[float] unused = vector[float](count)
        cdef const int32_t *starts = &self.net.class_start[0]
        cdef const float *scores
        cdef int group
        words[:] = BOUNDARY
        with nogil:
            self.score_pairs(&handles[0], &words[0], count, unused.data())  # for the classes' scores
            for i in range(count):
                scores = self.histories[handles[i]].class_scores
                words[i] = starts[sample(scores, self.net.classes, starts, uniforms[i, 0])]
            self.score_pairs(&handles[0], &words[0], count, unused.data())
            for i in range(count):
                if self.answers[i] != NULL:
                    group = self.net.word_class[words[i]]
                    words[i] += sample(self.answers[i], self.net.group_size(group), NULL, uniforms[i, 1])

    def score_text(self, const int32_t[::1] tokens, float[::1] out):
        """Scores sentences that each end in BOUNDARY, in bounded memory. Forgets all handles."""
        cdef int32_t handles[TEXT_CHUNK]
        cdef Py_ssize_t first, i, count
        cdef int32_t handle = 0
        with nogil:
            self.forget()
            for first from 0 <= first < tokens.shape[0] by TEXT_CHUNK:
                count = min(<Py_ssize_t>TEXT_CHUNK, tokens.shape[0] - first)
                for i in range(count):
                    handles[i] = handle
                    handle = 0 if tokens[first + i] == BOUNDARY else self.extend(handle, tokens[first + i])
                self.score_pairs(handles, &tokens[first], count, &out[first])
                handle = self.keep_only(handle)

    cdef inline int32_t *words_of(self, int32_t handle) noexcept nogil:
        return self.recent_words.data() + handle * self.net.history

    cdef int forget(self) except -1 nogil:
        self.arena.clear()
        clear_numbering(&self.softmaxes)
        self.word_scores.clear()
        self.histories.assign(1, History(-1, 0, 0, NULL, NULL))
        self.recent_words.assign(self.net.history, BOUNDARY)
        return 0

    cdef int32_t extend(self, int32_t handle, int32_t word) except -1 nogil:
        cdef int32_t child = self.histories.size()
        self.histories.push_back(History(handle, 0, 0, NULL, NULL))
        self.recent_words.resize((child + 1) * self.net.history)
        self.words_of(child)[0] = word
        memcpy(self.words_of(child) + 1, self.words_of(handle), (self.net.history - 1) * sizeof(int32_t))
        return child

    cdef int32_t keep_only(self, int32_t handle) except -1 nogil:
        """Forgets every other history, and returns the new handle of this one."""
        cdef int32_t words[MAX_ORDER]
        if handle == 0:
            return self.forget()
        self.compute_states(&handle, 1)
        cdef History kept = self.histories[handle]
        memcpy(words, self.words_of(handle), self.net.history * sizeof(int32_t))
        self.forget()
        handle = self.extend(0, BOUNDARY)
        memcpy(self.words_of(handle), words, self.net.history * sizeof(int32_t))
        self.histories[handle] = History(0, 0, kept.order, self.arena.take(self.net.state), NULL)
        memmove(self.histories[handle].state, kept.state, self.net.state * sizeof(float))
        return handle

    cdef int compute_states(self, const int32_t *handles, Py_ssize_t count) except -1 nogil:
        """Computes these states and their missing ancestors, in waves that each need only the one before."""
        cdef Py_ssize_t i, first = 0
        cdef int32_t handle, wave
        self.queue.clear()
        for i in range(count):
            handle, first = handles[i], self.queue.size()
            while handle >= 0 and self.histories[handle].state == NULL:
                self.histories[handle].state = self.arena.take(self.net.state)
                self.histories[handle].order = usable_order(&self.net.table, self.words_of(handle))
                self.queue.push_back(handle)
                handle = self.histories[handle].parent
            wave = (self.histories[handle].wave if handle >= 0 else 0) + self.queue.size() - first
            while first < <Py_ssize_t>self.queue.size():
                self.histories[self.queue[first]].wave = wave
                self.queue[first] = join(wave, self.queue[first])
                first, wave = first + 1, wave - 1
        sort(self.queue.begin(), self.queue.end())
        first = 0
        while first < <Py_ssize_t>self.queue.size():
            count = run_length(self.queue, first, SCORER_BATCH)
            self.step(self.queue.data() + first, count)
            first += count
        return 0

    cdef void step(self, const uint64_t *entries, Py_ssize_t count) noexcept nogil:
        cdef const float *previous[SCORER_BATCH]
        cdef History *history
        cdef Py_ssize_t i
        cdef int32_t handle
        for i in range(count):
            history = &self.histories[low_half(entries[i])]
            history.wave = 0
            previous[i] = self.histories[history.parent].state if history.parent >= 0 else self.net.start
        if self.net.cell == NO_CELL:
            return
        for i in range(count):
            self.net.gather_inputs(
                self.words_of(low_half(entries[i])), previous[i], self.inputs + i * self.net.inputs
            )
        self.weights.cell.multiply(self.inputs, count, self.gates)
        for i in range(count):
            handle = low_half(entries[i])
            self.net.activate(
                self.words_of(handle)[0], self.gates + i * self.net.gates, previous[i],
                self.histories[handle].state, self.hidden + i * self.net.hidden,
            )
        cdef float *projected = self.outputs if self.net.projection_units else self.hidden
        if self.net.projection_units:
            self.weights.projection.multiply(self.hidden, count, projected)
        for i in range(count):
            history = &self.histories[low_half(entries[i])]
            self.net.finish_state(projected + i * self.net.width, history.state)

    cdef float *request(self, int32_t handle, int group) except NULL nogil:
        cdef float *scores = self.arena.take(round_up(self.net.group_size(group), PADDING))
        self.queue.push_back(join(group + 1, self.requests.size()))
        self.requests.push_back(Request(handle, group, scores))
        return scores

    cdef int score_pairs(
        self, const int32_t *handles, const int32_t *words, Py_ssize_t count, float *out
    ) except -1 nogil:
        cdef Py_ssize_t i
        cdef int group
        cdef size_t number
        self.compute_states(handles, count)
        self.queue.clear()
        self.requests.clear()
        self.answers.assign(count, NULL)
        for i in range(count):
            if words[i] == NO_WORD:
                continue
            if self.histories[handles[i]].class_scores == NULL:
                self.histories[handles[i]].class_scores = self.request(handles[i], CLASS_GROUP)
            group = self.net.word_class[words[i]]
            if self.net.group_size(group) > 1:
                number = number_of(&self.softmaxes, join(group, handles[i]))
                if number == self.word_scores.size():
                    self.word_scores.push_back(self.request(handles[i], group))
                self.answers[i] = self.word_scores[number] + words[i] - self.net.class_start[group]
        self.serve_requests()
        for i in range(count):
            if words[i] == NO_WORD:
                out[i] = NO_WORD_SCORE
                continue
            out[i] = self.histories[handles[i]].class_scores[self.net.word_class[words[i]]]
            if self.answers[i] != NULL:
                out[i] += self.answers[i][0]
        return 0

    cdef inline Request *queued(self, Py_ssize_t place) noexcept nogil:
        return &self.requests[low_half(self.queue[place])]

    cdef inline Rows *features_at(self, Py_ssize_t place) noexcept nogil:
        return &self.features[place % (SCORER_LOOKAHEAD + 1)]

    cdef void look_ahead(self, Py_ssize_t place) noexcept nogil:
        if place >= <Py_ssize_t>self.queue.size():
            return
        cdef Request *request = self.queued(place)
        cdef int order = self.histories[request.history].order
        locate(&self.net.table, self.words_of(request.history), order, request.group, self.features_at(place))
        prefetch_features(&self.net.table, self.features_at(place), self.net.group_size(request.group))

    cdef void serve_requests(self) noexcept nogil:
        """Fills in the log-probabilities that were asked for, a group at a time."""
        cdef Py_ssize_t i, count, size, first = 0, width = self.net.width
        cdef int group
        cdef const float *state
        cdef const float *rows
        cdef float *logits
        sort(self.queue.begin(), self.queue.end())
        for i in range(SCORER_LOOKAHEAD):
            self.look_ahead(i)
        while first < <Py_ssize_t>self.queue.size():
            count, group = run_length(self.queue, first, SCORER_BATCH), self.queued(first).group
            size = self.net.group_size(group)
            for i in range(count):
                state = self.histories[self.queued(first + i).history].state
                copy_row(self.outputs + i * width, state + self.net.hidden, width)
            if group == CLASS_GROUP:
                self.weights.classes.multiply(self.outputs, count, self.logits)
            else:
                rows = self.net.output_row(self.net.first_row(group))
                dot_rows(self.outputs, count, rows, size, width, self.logits)
            for i in range(count):
                self.look_ahead(first + i + SCORER_LOOKAHEAD)
                logits = self.logits + i * round_up(size, PADDING)
                self.net.complete_logits(group, self.features_at(first + i), logits)
                log_softmax(self.queued(first + i).scores, logits, size)
            first += count
