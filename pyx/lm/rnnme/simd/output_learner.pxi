# The two softmaxes of a batch. Tokens are sorted by group, so that each group's rows are visited once.

cdef enum:
    GROUP_BATCH = 384  # tokens of one group between updates
    MIN_ROWS_TO_PACK = 48
    LOOKAHEAD = 3
    THINNING = 8

cdef float SMALL_ERROR = 0.003  # of a word, summed over a group's tokens

cdef struct Batch:
    Py_ssize_t tokens
    int32_t *targets  # NO_WORD where a stream has ended
    int32_t *histories
    int32_t *orders
    float *outputs  # of the network
    float *errors  # the gradient of the loss by `outputs`


@cython.final
cdef class OutputLearner:
    cdef Network net
    cdef Scratch scratch
    cdef Packed packed_logits, packed_errors
    cdef OuterProducts outer
    cdef vector[uint64_t] queue  # group and token
    cdef vector[Py_ssize_t] places
    cdef vector[int32_t] chosen
    cdef uint64_t random
    cdef float *magnitudes
    cdef float *stands_for
    cdef float *chosen_rows
    cdef Rows features[LOOKAHEAD + 1]
    cdef uint8_t *touched  # a mark for each block of the table that has changed, or NULL
    cdef float *row_squares
    cdef float *bias_squares
    cdef float *outputs
    cdef float *logits
    cdef float *output_errors
    cdef float *gradient
    cdef float *bias_gradient

    def __init__(self, Network net, statistics, Py_ssize_t tokens):
        cdef Py_ssize_t rows = min(tokens, <Py_ssize_t>GROUP_BATCH)
        self.net, self.scratch = net, Scratch()
        self.row_squares = <float *>address(statistics["output"])
        self.bias_squares = <float *>address(statistics["output_bias"])
        # Bytes would round the many small errors of a softmax to zero, and all of those have one sign.
        self.packed_logits = Packed(net.width, net.largest_group, NARROW, rows)
        self.packed_errors = Packed(net.largest_group, net.width, NARROW, rows)
        self.outer = OuterProducts(net.largest_group, net.width, NARROW)
        self.outputs = self.scratch.matrix(rows, net.width)
        self.output_errors = self.scratch.matrix(rows, net.width)
        self.logits = self.scratch.matrix(rows, net.largest_group)
        self.gradient = self.scratch.matrix(net.largest_group, net.width)
        self.bias_gradient = self.scratch.matrix(1, net.largest_group)
        self.magnitudes = self.scratch.matrix(1, net.largest_group)
        self.stands_for = self.scratch.matrix(1, net.largest_group)
        self.chosen_rows = self.scratch.matrix(net.largest_group, net.width)
        self.chosen.resize(net.largest_group)
        self.queue.reserve(2 * tokens)
        self.places.resize(net.classes + 1)

    cdef double learn(self, const Batch *batch, const Rates *rates, uint32_t seed) noexcept nogil:
        """Updates the output rows and the table, fills in the batch's errors, and returns its loss."""
        cdef Py_ssize_t i, count, first = 0
        cdef double loss = 0
        self.random = seed
        self.sort_tokens(batch)
        zero_row(batch.errors, batch.tokens * self.net.width)
        for i in range(LOOKAHEAD):
            self.look_ahead(batch, i)
        while first < <Py_ssize_t>self.queue.size():
            count = run_length(self.queue, first, GROUP_BATCH)
            loss += self.learn_group(batch, first, count, rates)
            first += count
        return loss

    cdef inline bint needs_word_softmax(self, int32_t target) noexcept nogil:
        return target != NO_WORD and self.net.group_size(self.net.word_class[target]) > 1

    cdef void sort_tokens(self, const Batch *batch) noexcept nogil:
        cdef Py_ssize_t token, group
        self.queue.clear()
        self.places.assign(self.net.classes + 1, 0)
        for token in range(batch.tokens):
            if batch.targets[token] != NO_WORD:
                self.queue.push_back(join(CLASS_GROUP, token))
            if self.needs_word_softmax(batch.targets[token]):
                self.places[self.net.word_class[batch.targets[token]] + 1] += 1
        self.places[0] = self.queue.size()
        for group in range(self.net.classes):
            self.places[group + 1] += self.places[group]
        self.queue.resize(self.places.back())
        for token in range(batch.tokens):
            if self.needs_word_softmax(batch.targets[token]):
                group = self.net.word_class[batch.targets[token]]
                self.queue[self.places[group]] = join(group, token)
                self.places[group] += 1

    cdef void look_ahead(self, const Batch *batch, Py_ssize_t place) noexcept nogil:
        if place >= <Py_ssize_t>self.queue.size():
            return
        cdef int group = high_half(self.queue[place])
        cdef Py_ssize_t token = low_half(self.queue[place])
        cdef Rows *features = &self.features[place % (LOOKAHEAD + 1)]
        locate(
            &self.net.table, batch.histories + token * self.net.history, batch.orders[token], group, features
        )
        prefetch_features(&self.net.table, features, self.net.group_size(group))

    cdef double learn_group(
        self, const Batch *batch, Py_ssize_t first, Py_ssize_t count, const Rates *rates
    ) noexcept nogil:
        cdef int group = high_half(self.queue[first])
        cdef Py_ssize_t i, token, width = self.net.width, size = self.net.group_size(group)
        cdef Py_ssize_t first_row = self.net.first_row(group), padded = round_up(size, PADDING)
        cdef float *rows = self.net.output_row(first_row)
        cdef double loss = 0
        for i in range(count):
            token = low_half(self.queue[first + i])
            copy_row(self.outputs + i * width, batch.outputs + token * width, width)
        if count >= MIN_ROWS_TO_PACK:
            self.packed_logits.pack_transposed(rows, size, width)
            self.packed_logits.multiply(self.outputs, count, self.logits)
        else:
            dot_rows(self.outputs, count, rows, size, width, self.logits)

        zero_row(self.bias_gradient, padded)
        for i in range(count):
            loss += self.logits_to_errors(batch, first + i, self.logits + i * padded, rates)
        if self.net.output_bias != NULL:
            adagrad_each(
                self.net.output_bias + first_row, self.bias_gradient, size, self.bias_squares + first_row,
                rates.rows,
            )
        if width == 0:
            return loss

        if count >= MIN_ROWS_TO_PACK:
            self.learn_all_rows(first_row, size, count, rates)
        else:
            self.learn_chosen_rows(first_row, size, count, rates)
        for i in range(count):
            token = low_half(self.queue[first + i])
            add_scaled(batch.errors + token * width, self.output_errors + i * width, 1, width)
        return loss

    cdef void learn_all_rows(
        self, Py_ssize_t first_row, Py_ssize_t size, Py_ssize_t count, const Rates *rates
    ) noexcept nogil:
        cdef Py_ssize_t i, width = self.net.width
        cdef float *rows = self.net.output_row(first_row)
        self.packed_errors.pack(rows, size, width)
        self.packed_errors.multiply(self.logits, count, self.output_errors)
        self.outer.compute(self.logits, round_up(size, PADDING), self.outputs, width, count, self.gradient)
        for i in range(size):
            adagrad(
                rows + i * width, self.gradient + i * width, width, self.row_squares + first_row + i,
                rates.rows, rates.decay,
            )

    cdef Py_ssize_t choose_rows(self, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
        """With few tokens, most words of a class have next to no error. One in THINNING of those stands for
        the rest, so the expected gradient stays the same. Leaves only the chosen columns in the errors."""
        cdef Py_ssize_t i, j, chosen = 0, padded = round_up(size, PADDING)
        cdef float *errors
        cdef vfloat error
        zero_row(self.magnitudes, padded)
        for i in range(count):
            for j from 0 <= j < padded by LANES:
                error = load(self.logits + i * padded + j)
                store(self.magnitudes + j, load(self.magnitudes + j) + maximum(error, -error))
        self.random += 1
        cdef uint64_t drawn = scramble(self.random)
        for j in range(size):
            self.chosen[chosen] = j
            chosen += (self.magnitudes[j] >= SMALL_ERROR) | ((drawn + j) % THINNING == 0)
        for j in range(chosen):
            self.stands_for[j] = 1 if self.magnitudes[self.chosen[j]] >= SMALL_ERROR else THINNING
        for i in range(count):
            errors = self.logits + i * padded
            for j in range(chosen):
                errors[j] = errors[self.chosen[j]] * self.stands_for[j]
        return chosen

    cdef void learn_chosen_rows(
        self, Py_ssize_t first_row, Py_ssize_t size, Py_ssize_t count, const Rates *rates
    ) noexcept nogil:
        cdef Py_ssize_t j, row, width = self.net.width, padded = round_up(size, PADDING)
        cdef Py_ssize_t chosen = self.choose_rows(size, count)
        cdef float thinned_decay = 1 - pow(1 - rates.decay, THINNING)
        for j in range(chosen):
            copy_row(self.chosen_rows + j * width, self.net.output_row(first_row + self.chosen[j]), width)
        multiply(
            plain(self.logits, padded), unpacked(self.chosen_rows, width), count, width, chosen,
            self.output_errors,
        )
        multiply(
            transposed(self.logits, padded), unpacked(self.outputs, width), chosen, width, count,
            self.gradient,
        )
        for j in range(chosen):
            row = first_row + self.chosen[j]
            adagrad(
                self.net.output_row(row), self.gradient + j * width, width, self.row_squares + row,
                rates.rows, rates.decay if self.stands_for[j] == 1 else thinned_decay,
            )

    cdef inline float logits_to_errors(
        self, const Batch *batch, Py_ssize_t place, float *logits, const Rates *rates
    ) noexcept nogil:
        """Returns the token's loss. Its features learn at once, while their rows are in the cache."""
        cdef int group = high_half(self.queue[place])
        cdef int32_t word = batch.targets[low_half(self.queue[place])]
        cdef Py_ssize_t size = self.net.group_size(group)
        cdef Py_ssize_t target = self.net.word_class[word]
        if group != CLASS_GROUP:
            target = word - self.net.first_row(group)
        cdef Rows *features = &self.features[place % (LOOKAHEAD + 1)]
        self.look_ahead(batch, place + LOOKAHEAD)
        self.net.complete_logits(group, features, logits)
        cdef float wanted = logits[target]
        cdef float loss = softmax(logits, logits, size) - wanted
        logits[target] -= 1
        learn_features(&self.net.table, features, logits, size, rates.table)
        if self.touched != NULL:
            mark_features(&self.net.table, features, size, self.touched)
        add_scaled(self.bias_gradient, logits, 1, size)
        return loss
