# A model's weights, and one step of its cell for one history.

cdef enum Cell:
    NO_CELL
    SIGMOID
    FEEDFORWARD
    LSTM

CELLS = {"none": NO_CELL, "sigmoid": SIGMOID, "feedforward": FEEDFORWARD, "lstm": LSTM}


cdef void *address(array) except? NULL:
    return <void *><size_t>array.ctypes.data if array.size else NULL


@cython.final
cdef class Network:
    """Points into the arrays, which the caller has checked against the architecture.

    A state is `hidden` floats that only the cell reads, then `width` floats that predict the next word.
    """

    cdef object arrays
    cdef Cell cell
    cdef Py_ssize_t hidden_units, projection_units, window, history, words, classes, largest_group
    cdef Py_ssize_t inputs, gates, hidden, width, state  # padded
    cdef const int32_t *class_start
    cdef const int32_t *word_class
    cdef float *start
    cdef float *word_inputs
    cdef float *cell_weights
    cdef float *cell_bias
    cdef float *projection
    cdef float *output  # a row for each word, then for each class
    cdef float *output_bias
    cdef Table table

    def __init__(self, architecture, arrays):
        class_sizes = np.diff(arrays["class_start"])
        word_class = np.repeat(np.arange(architecture.classes, dtype=np.int32), class_sizes)
        self.arrays = dict(arrays, word_class=word_class)
        self.cell = CELLS[architecture.cell]
        self.hidden_units, self.projection_units = architecture.hidden, architecture.projection
        self.window, self.history = architecture.window, max(architecture.window, architecture.order - 1)
        self.words, self.classes = architecture.words, architecture.classes
        self.largest_group = round_up(max(self.classes, class_sizes.max()), PADDING)
        self.inputs, self.gates = arrays["cell"].shape
        self.hidden, self.width = round_up(self.hidden_units, PADDING), architecture.width
        self.state = self.hidden + self.width
        self.class_start = <int32_t *>address(arrays["class_start"])
        self.word_class = <int32_t *>address(word_class)
        self.start = <float *>address(arrays["start"])
        self.word_inputs = <float *>address(arrays["word_inputs"])
        self.cell_weights = <float *>address(arrays["cell"])
        self.cell_bias = <float *>address(arrays["cell_bias"])
        self.projection = <float *>address(arrays["projection"])
        self.output = <float *>address(arrays["output"])
        self.output_bias = <float *>address(arrays["output_bias"])
        self.table = Table(
            weights=<float *>address(arrays["table"]),
            slots=architecture.slots,
            shortest=0 if self.output_bias == NULL else 1,  # biases take the place of unigram features
            order=architecture.order,
            kept=<uint8_t *>address(arrays["contexts"]),
            kept_mask=max(8 * len(arrays["contexts"]) - 1, 0),
        )

    cdef inline float *output_row(self, Py_ssize_t row) noexcept nogil:
        return self.output + row * self.width

    cdef inline Py_ssize_t first_row(self, int group) noexcept nogil:
        return self.words if group == CLASS_GROUP else self.class_start[group]

    cdef inline Py_ssize_t group_size(self, int group) noexcept nogil:
        return self.classes if group == CLASS_GROUP else self.class_start[group + 1] - self.class_start[group]

    cdef inline Py_ssize_t embedded(self) noexcept nogil:
        """How many of the cell's inputs come from words. The rest are fed back."""
        return 0 if self.cell == SIGMOID else self.window * self.width

    cdef void gather_inputs(
        self, const int32_t *history, const float *previous, float *inputs
    ) noexcept nogil:
        """A word goes in as the sum of its own output row and that of its class."""
        cdef Py_ssize_t j
        cdef int32_t word
        if self.cell == SIGMOID:
            copy_row(inputs, previous, self.hidden)
            return
        zero_row(inputs, self.embedded())
        for j in range(self.window):
            word = history[j]
            if word != NO_WORD:
                add_scaled(inputs, self.output_row(word), 1, self.width)
                add_scaled(inputs, self.output_row(self.words + self.word_class[word]), 1, self.width)
            inputs += self.width
        if self.cell == LSTM:
            copy_row(inputs, previous + self.hidden, self.width)

    cdef void activate(
        self, int32_t word, float *gates, const float *previous, float *state, float *hidden
    ) noexcept nogil:
        """From the product of inputs and weights to the hidden layer. An LSTM leaves its gates' values.

        The LSTM's input gate is 1 - forget: c = forget * c' + (1 - forget) * candidate, hidden = output * c.
        """
        cdef Py_ssize_t i, size = self.hidden
        cdef vfloat forget, candidate, output, memory
        if self.cell == SIGMOID:
            if word != NO_WORD:
                add_scaled(gates, self.word_inputs + word * size, 1, size)
            sigmoid_row(hidden, gates, self.hidden_units)
            copy_row(state, hidden, size)
        elif self.cell == FEEDFORWARD:
            for i from 0 <= i < size by LANES:
                store(hidden + i, hyperbolic_tangent(load(gates + i) + load(self.cell_bias + i)))
        else:
            for i from 0 <= i < size by LANES:
                forget = sigmoid(load(gates + i) + load(self.cell_bias + i))
                candidate = hyperbolic_tangent(load(gates + size + i) + load(self.cell_bias + size + i))
                output = sigmoid(load(gates + 2 * size + i) + load(self.cell_bias + 2 * size + i))
                memory = multiply_add(forget, load(previous + i) - candidate, candidate)
                store(gates + i, forget)
                store(gates + size + i, candidate)
                store(gates + 2 * size + i, output)
                store(state + i, memory)
                store(hidden + i, output * memory)

    cdef inline void finish_state(self, const float *projected, float *state) noexcept nogil:
        if self.cell == SIGMOID and self.projection_units:
            sigmoid_row(state + self.hidden, projected, self.projection_units)
        else:
            copy_row(state + self.hidden, projected, self.width)

    cdef inline void complete_logits(self, int group, const Rows *features, float *logits) noexcept nogil:
        """Adds the biases and the hashed features to the network's part."""
        if self.output_bias != NULL:
            add_scaled(logits, self.output_bias + self.first_row(group), 1, self.group_size(group))
        add_features(&self.table, features, logits, self.group_size(group))
