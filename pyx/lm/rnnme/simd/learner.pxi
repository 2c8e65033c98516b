# Truncated backpropagation through time, over several streams of text at once.

cdef enum:
    MASK_CHOICES = 4096

cdef float ERROR_LIMIT = 5  # on what is passed back through a step, against exploding gradients


@cython.final
cdef class Learner:
    """One thread's buffers. A buffer has a row for each token, with the streams of one step together."""

    cdef Network net
    cdef Scratch scratch
    cdef object statistics, touched
    cdef DenseLayer cell, projection
    cdef OutputLearner output
    cdef Batch batch
    cdef Rates rates
    cdef Py_ssize_t streams, steps
    cdef uint64_t random
    cdef float feature_dropout
    cdef const float[::1] masks  # a dropout mask is a stretch of this, from a random place
    cdef vector[const float *] input_masks, output_masks, previous
    cdef float *bias_moments
    cdef float *input_squares
    cdef float *inputs
    cdef float *gates
    cdef float *hidden
    cdef float *states
    cdef float *carried  # the states that the last batch ended in
    cdef float *projected
    cdef float *hidden_errors
    cdef float *input_errors
    cdef float *memory_errors
    cdef float *bias_gradient
    cdef float *class_gradient

    def __init__(
        self, Network net, statistics, Py_ssize_t streams, Py_ssize_t steps, float dropout,
        float feature_dropout, touched=None,
    ):
        cdef Py_ssize_t tokens = streams * steps
        cdef Scratch scratch = Scratch()
        self.net, self.scratch, self.statistics = net, scratch, statistics
        self.streams, self.steps, self.feature_dropout = streams, steps, feature_dropout
        self.cell = DenseLayer(net.arrays["cell"], statistics["cell"], streams)
        self.projection = DenseLayer(net.arrays["projection"], statistics["projection"], streams)
        self.output = OutputLearner(net, statistics, tokens)
        self.touched = touched
        if touched is not None:
            self.output.touched = <uint8_t *>address(touched)
        self.bias_moments = <float *>address(statistics["cell_bias"])
        self.input_squares = <float *>address(statistics["word_inputs"])
        kept = np.random.default_rng(0).random(MASK_CHOICES + net.inputs + net.width) >= dropout
        self.masks = (kept / kept.mean()).astype(np.float32)
        self.input_masks.resize(tokens)
        self.output_masks.resize(tokens)
        self.previous.resize(tokens)
        self.batch = Batch(
            tokens=0,
            targets=<int32_t *>scratch.matrix(tokens, 1),
            histories=<int32_t *>scratch.matrix(tokens, net.history),
            orders=<int32_t *>scratch.matrix(tokens, 1),
            outputs=scratch.matrix(tokens, net.width),
            errors=scratch.matrix(tokens, net.width),
        )
        self.inputs = scratch.matrix(tokens, net.inputs)
        self.input_errors = scratch.matrix(streams, net.inputs)
        self.gates = scratch.matrix(tokens, net.gates)
        self.bias_gradient = scratch.matrix(1, net.gates)
        self.hidden = scratch.matrix(tokens, net.hidden)
        self.hidden_errors = scratch.matrix(streams, net.hidden)
        self.states = scratch.matrix(tokens, net.state)
        self.carried = scratch.matrix(streams, net.state)
        self.projected = scratch.matrix(streams, net.width)
        self.memory_errors = scratch.matrix(streams, net.hidden)
        self.class_gradient = scratch.matrix(net.classes, net.width)

    def learn(
        self, const int32_t[::1] tokens, Py_ssize_t first_step, rates, Py_ssize_t update, uint64_t seed
    ):
        """Cuts the tokens into equal streams and learns one batch of them. Returns its loss and its tokens.

        Steps must come in order from 0. `update` counts the batches that all threads have learned, from 1.
        """
        cdef Py_ssize_t length = round_up(tokens.shape[0], self.streams) // self.streams
        cdef Py_ssize_t step, count, steps = min(self.steps, length - first_step)
        cdef double loss
        self.rates = Rates(
            rates.dense, rates.rows, rates.table, rates.decay,
            1 / (1 - pow(ADAM_BETA1, update)), 1 / (1 - pow(ADAM_BETA2, update)),
        )
        self.random = scramble(seed)
        with nogil:
            count = self.read_batch(tokens, length, first_step, steps)
            if self.net.cell != NO_CELL:
                self.cell.refresh()
                self.projection.refresh()
                for step in range(steps):
                    self.forward(step * self.streams)
            loss = self.output.learn(&self.batch, &self.rates, self.draw())
            if self.net.cell != NO_CELL:
                for step in reversed(range(steps)):
                    self.backward(step * self.streams)
                self.finish_batch()
        return loss, count

    cdef inline uint32_t draw(self) noexcept nogil:
        self.random += 1
        return <uint32_t>scramble(self.random)

    cdef inline bint bernoulli(self, double chance) noexcept nogil:
        return self.draw() < chance * (1ULL << 32)

    cdef inline int32_t *history(self, Py_ssize_t row) noexcept nogil:
        return self.batch.histories + row * self.net.history

    cdef Py_ssize_t read_batch(
        self, const int32_t[::1] tokens, Py_ssize_t length, Py_ssize_t first_step, Py_ssize_t steps
    ) noexcept nogil:
        cdef Py_ssize_t row, step, stream, position, count = 0
        cdef int order, usable
        self.batch.tokens = steps * self.streams
        for row in range(self.batch.tokens):
            step, stream = row // self.streams, row % self.streams
            position = min(stream * length + first_step + step, tokens.shape[0])
            self.batch.targets[row] = tokens[position] if position < tokens.shape[0] else NO_WORD
            count += self.batch.targets[row] != NO_WORD
            read_history(&tokens[0], position, self.history(row), self.net.history)
            if first_step + step == 0 or self.history(row)[0] == BOUNDARY:
                self.previous[row] = self.net.start
            elif step == 0:
                self.previous[row] = self.carried + stream * self.net.state
            else:
                self.previous[row] = self.states + (row - self.streams) * self.net.state
            self.input_masks[row] = &self.masks[self.draw() % MASK_CHOICES]
            self.output_masks[row] = &self.masks[self.draw() % MASK_CHOICES]
        for row in range(self.batch.tokens):
            usable = usable_order(&self.net.table, self.history(row))
            order = min(1, usable)
            while order < usable and not self.bernoulli(self.feature_dropout):
                order += 1
            self.batch.orders[row] = order
        return count

    cdef void forward(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t row, width = self.net.width
        cdef float *inputs
        cdef float *state
        cdef float *projected = self.hidden + first * self.net.hidden
        for row in range(first, first + self.streams):
            self.prefetch_word(row + self.streams)
            inputs = self.inputs + row * self.net.inputs
            self.net.gather_inputs(self.history(row), self.previous[row], inputs)
            multiply_rows(inputs, inputs, self.input_masks[row], self.net.embedded())
        self.cell.forward.multiply(
            self.inputs + first * self.net.inputs, self.streams, self.gates + first * self.net.gates
        )
        for row in range(first, first + self.streams):
            self.net.activate(
                self.history(row)[0], self.gates + row * self.net.gates, self.previous[row],
                self.states + row * self.net.state, self.hidden + row * self.net.hidden,
            )
        if self.net.projection_units:
            self.projection.forward.multiply(projected, self.streams, self.projected)
            projected = self.projected
        for row in range(first, first + self.streams):
            state = self.states + row * self.net.state
            self.net.finish_state(projected + (row - first) * width, state)
            multiply_rows(
                self.batch.outputs + row * width, state + self.net.hidden, self.output_masks[row], width
            )

    cdef inline void prefetch_word(self, Py_ssize_t row) noexcept nogil:
        if row >= self.batch.tokens or self.history(row)[0] == NO_WORD:
            return
        if self.net.cell == SIGMOID:
            prefetch_row(self.net.word_inputs + self.history(row)[0] * self.net.hidden, self.net.hidden)
        else:
            prefetch_row(self.net.output_row(self.history(row)[0]), self.net.width)

    cdef inline bint continues(self, Py_ssize_t row) noexcept nogil:
        """Whether the next step of this batch starts from this row's state."""
        return row + self.streams < self.batch.tokens and self.previous[row + self.streams] != self.net.start

    cdef void backward(self, Py_ssize_t first) noexcept nogil:
        """Turns this step's gates into their errors. On entry `input_errors` is of the next step."""
        cdef Py_ssize_t stream, row, width = self.net.width
        cdef float *errors
        cdef float *hidden_errors = self.batch.errors + first * width
        for stream in range(self.streams):
            row = first + stream
            errors = self.batch.errors + row * width
            multiply_rows(errors, errors, self.output_masks[row], width)
            if self.net.cell == LSTM and self.continues(row):
                add_scaled(errors, self.input_errors + stream * self.net.inputs + width, 1, width)
            if self.net.cell == SIGMOID and self.net.projection_units:
                sigmoid_backward(errors, self.states + row * self.net.state + self.net.hidden, width)
        if self.net.projection_units:
            self.projection.backward.multiply(hidden_errors, self.streams, self.hidden_errors)
            hidden_errors = self.hidden_errors
        for stream in range(self.streams):
            self.cell_backward(first + stream, stream, hidden_errors + stream * self.net.hidden)
        self.cell.backward.multiply(self.gates + first * self.net.gates, self.streams, self.input_errors)
        clip_row(self.input_errors, ERROR_LIMIT, self.streams * self.net.inputs)
        for stream in range(self.streams):
            self.learn_words(first + stream, self.input_errors + stream * self.net.inputs)

    cdef void cell_backward(self, Py_ssize_t row, Py_ssize_t stream, const float *errors) noexcept nogil:
        cdef Py_ssize_t i, size = self.net.hidden
        cdef float *gates = self.gates + row * self.net.gates
        cdef const float *hidden = self.hidden + row * size
        cdef const float *previous = self.previous[row]
        cdef float *memory_errors = self.memory_errors + stream * size
        cdef vfloat forget, candidate, output, error, one = splat(1)
        if self.net.cell == SIGMOID:
            copy_row(gates, errors, size)
            if self.continues(row):
                add_scaled(gates, self.input_errors + stream * size, 1, size)
            sigmoid_backward(gates, hidden, size)
            return
        if self.net.cell == FEEDFORWARD:
            for i from 0 <= i < size by LANES:
                store(gates + i, load(errors + i) * (one - load(hidden + i) * load(hidden + i)))
        else:
            if not self.continues(row):
                zero_row(memory_errors, size)
            # With c = forget * c' + (1 - forget) * candidate, hidden = output * c and `error` = dL/dc, the
            # four stores are dL/dc', and dL by the input of forget, of candidate and of output.
            for i from 0 <= i < size by LANES:
                forget, candidate = load(gates + i), load(gates + size + i)
                output = load(gates + 2 * size + i)
                error = multiply_add(load(errors + i), output, load(memory_errors + i))
                store(memory_errors + i, error * forget)
                store(gates + i, error * (load(previous + i) - candidate) * forget * (one - forget))
                store(gates + size + i, error * (one - forget) * (one - candidate * candidate))
                store(gates + 2 * size + i, load(errors + i) * load(hidden + i) * (one - output))
        add_scaled(self.bias_gradient, gates, 1, self.net.gates)

    cdef void learn_words(self, Py_ssize_t row, float *errors) noexcept nogil:
        """Updates the rows through which words went in. Those of classes wait for the end of the batch."""
        cdef Py_ssize_t j, word, width = self.net.width, size = self.net.hidden
        multiply_rows(errors, errors, self.input_masks[row], self.net.embedded())
        for j in range(self.net.window):
            word = self.history(row)[j]
            if word == NO_WORD:
                continue
            if self.net.cell == SIGMOID:
                adagrad(
                    self.net.word_inputs + word * size, self.gates + row * size, size,
                    self.input_squares + word, self.rates.rows, 0,
                )
                continue
            adagrad(
                self.net.output_row(word), errors + j * width, width, self.output.row_squares + word,
                self.rates.rows, 0,
            )
            add_scaled(self.class_gradient + self.net.word_class[word] * width, errors + j * width, 1, width)

    cdef void finish_batch(self) noexcept nogil:
        cdef Py_ssize_t row, tokens = self.batch.tokens, width = self.net.width
        cdef Py_ssize_t step_size = self.streams * self.net.state
        copy_row(self.carried, self.states + tokens * self.net.state - step_size, step_size)
        self.cell.learn(self.inputs, self.gates, tokens, &self.rates)
        if self.net.projection_units:
            self.projection.learn(self.hidden, self.batch.errors, tokens, &self.rates)
        if self.net.cell == SIGMOID:
            return
        adam(self.net.cell_bias, self.bias_gradient, self.bias_moments, self.net.gates, &self.rates, 0)
        zero_row(self.bias_gradient, self.net.gates)
        for row in range(self.net.classes):
            adagrad(
                self.net.output_row(self.net.words + row), self.class_gradient + row * width, width,
                self.output.row_squares + self.net.words + row, self.rates.rows, 0,
            )
        zero_row(self.class_gradient, self.net.classes * width)
