# Hashed n-gram features. A context owns one row of the table for the classes, and one for the words of each
# class. The hash is that of Mikolov's rnnlm, so that models pass between the two.

cdef enum:
    MAX_ORDER = 20
    PRIME_COUNT = 36
    COUNTER_QUEUE = 32
    BLOCK_FLOATS = 64  # the unit in which ranks exchange weights

cdef uint32_t[PRIME_COUNT] PRIMES = [
    108641969, 116049371, 125925907, 133333309, 145678979, 175308587, 197530793, 234567803, 251851741,
    264197411, 330864029, 399999781, 407407183, 459258997, 479012069, 545678687, 560493491, 607407037,
    629629243, 656789717, 716048933, 718518067, 725925469, 733332871, 753085943, 755555077, 782715551,
    790122953, 812345159, 814814293, 893826581, 923456189, 940740127, 953085797, 985184539, 990122807,
]
cdef uint64_t GROUP_STEP = <uint32_t>(PRIMES[0] * PRIMES[1])

cdef enum:
    BOUNDARY = 0  # the word </s>, which also stands for what comes before a sentence
    NO_WORD = -1  # outside the vocabulary of a model that has no unknown word
    CLASS_GROUP = -1  # the softmax over classes; other groups are the words of one class

cdef struct Table:
    float *weights
    uint64_t slots
    int shortest, order  # contexts have from `shortest` to `order - 1` words
    const uint8_t *kept  # a bit for each hashed context that was frequent enough; NULL keeps all
    uint64_t kept_mask

cdef struct Rows:
    int count
    uint64_t starts[MAX_ORDER]


cdef inline uint64_t hash_context(const int32_t *history, uint32_t length) noexcept nogil:
    """history[0] is the latest word."""
    cdef uint64_t total = 0
    cdef uint32_t j
    for j in range(1, length + 1):
        total += PRIMES[<uint32_t>(length * PRIMES[j] + j) % PRIME_COUNT] * <uint64_t>(history[j - 1] + 1)
    return total


cdef inline void read_history(
    const int32_t *tokens, Py_ssize_t position, int32_t *history, Py_ssize_t length
) noexcept nogil:
    """The words before `position`, latest first, and BOUNDARY from the start of the sentence on."""
    cdef Py_ssize_t j
    cdef bint inside = True
    for j in range(length):
        inside = inside and position > j and tokens[position - j - 1] != BOUNDARY
        history[j] = tokens[position - j - 1] if inside else BOUNDARY


cdef inline int usable_order(const Table *table, const int32_t *history) noexcept nogil:
    """A context that is rare, or holds NO_WORD, has no features, and nor have those that extend it."""
    cdef int length
    cdef uint64_t bit
    for length in range(1, table.order):
        if history[length - 1] == NO_WORD:
            return length
        if table.kept != NULL:
            bit = scramble(hash_context(history, length)) & table.kept_mask
            if not table.kept[bit >> 3] >> (bit & 7) & 1:
                return length
    return table.order


cdef inline void locate(
    const Table *table, const int32_t *history, int order, int group, Rows *rows
) noexcept nogil:
    cdef uint64_t start, half = table.slots // 2
    cdef int length
    rows.count = 0
    for length in range(table.shortest, order):
        if group == CLASS_GROUP:
            start = (GROUP_STEP + hash_context(history, length)) % half
        else:
            start = half + (GROUP_STEP * <uint64_t>(group + 1) + hash_context(history, length)) % half
        if start == 0:  # rnnlm takes slot 0 for "no feature"
            return
        rows.starts[rows.count] = start
        rows.count += 1


cdef inline void prefetch_features(const Table *table, const Rows *rows, Py_ssize_t size) noexcept nogil:
    cdef int k
    for k in range(rows.count):
        prefetch_row(table.weights + rows.starts[k], size)


cdef inline void add_features(
    const Table *table, const Rows *rows, float *logits, Py_ssize_t size
) noexcept nogil:
    """The end of the table cuts a row short, and those of longer contexts with it."""
    cdef Py_ssize_t i, k, reach = size
    for k in range(rows.count):
        reach = min(reach, <Py_ssize_t>(table.slots - rows.starts[k]))
        if reach == size:
            add_scaled(logits, table.weights + rows.starts[k], 1, size)
        else:
            for i in range(reach):
                logits[i] += table.weights[rows.starts[k] + i]


cdef inline void learn_features(
    const Table *table, const Rows *rows, const float *errors, Py_ssize_t size, float rate
) noexcept nogil:
    cdef Py_ssize_t i, k, reach = size
    for k in range(rows.count):
        reach = min(reach, <Py_ssize_t>(table.slots - rows.starts[k]))
        if reach == size:
            add_scaled(table.weights + rows.starts[k], errors, -rate, size)
        else:
            for i in range(reach):
                table.weights[rows.starts[k] + i] -= rate * errors[i]


cdef inline void mark_features(
    const Table *table, const Rows *rows, Py_ssize_t size, uint8_t *touched
) noexcept nogil:
    cdef uint64_t first, last
    cdef int k
    for k in range(rows.count):
        first, last = rows.starts[k], min(rows.starts[k] + size, table.slots) - 1
        memset(touched + first // BLOCK_FLOATS, 1, last // BLOCK_FLOATS - first // BLOCK_FLOATS + 1)


def count_contexts(
    const int32_t[::1] tokens, int order, uint64_t places, uint64_t first, uint8_t[::1] counts
):
    """Counts contexts, up to 255, where usable_order tests them. `counts` has the places from `first` on.

    `places` is a power of two. The counters wait in a queue while they are fetched from memory.
    """
    cdef int32_t history[MAX_ORDER]
    cdef uint8_t *queue[COUNTER_QUEUE]
    cdef uint8_t spare = 0
    cdef uint64_t place, turn = 0
    cdef Py_ssize_t position
    cdef int length
    with nogil:
        for position in range(COUNTER_QUEUE):
            queue[position] = &spare
        for position in range(tokens.shape[0]):
            read_history(&tokens[0], position, history, order - 1)
            for length in range(1, order):
                place = (scramble(hash_context(history, length)) & (places - 1)) - first
                turn = (turn + 1) % COUNTER_QUEUE
                queue[turn][0] += queue[turn][0] < 255
                queue[turn] = &counts[place] if place < <uint64_t>counts.shape[0] else &spare
                prefetch(queue[turn])
        for position in range(COUNTER_QUEUE):
            queue[position][0] += queue[position][0] < 255
