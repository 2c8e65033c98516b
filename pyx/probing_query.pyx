"""Scoring with KenLM's probing format, to the same bits as KenLM.

    P(w | h) = P(the longest n-gram that ends h w) * the backoff weights of the longer ends of h

KenLM waits for memory at each order of each word. Here a batch goes through the orders together, and all
its slots are fetched before the first is read.
"""

import numpy as np

from libc.math cimport M_LN10, copysignf, signbit
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from numbering cimport Numbering, number_of, start_numbering
from probing_keys cimport key_of, longer_key, prefetch
from word_table cimport hash_word

cdef enum:
    ORDERS = 6
    BATCH = 256

MAX_ORDER = ORDERS


cdef struct Table:
    const int32_t* slots
    uint64_t size
    int width


cdef struct Weights:
    float score  # log10, with no sign if longer n-grams end with this one
    float backoff  # -0.0 if no n-gram starts with this one


cdef struct Match:
    # The n-grams that end a text, which are also the context of its next word.
    int32_t length
    float score
    int32_t words[ORDERS]  # the last first
    float backoffs[ORDERS]


cdef struct Batch:
    const Match* before[BATCH]
    Match after[BATCH]


cdef inline const int32_t* home_of(const Table* table, uint64_t key) noexcept nogil:
    return table.slots + key % table.size * table.width


cdef inline int find(const Table* table, uint64_t key, const int32_t** slot) noexcept nogil:
    """Moves `slot` from the key's home to the key: 1 if it is there, 0 if not, and -1 in a full table."""
    cdef const int32_t* home = slot[0]
    while key_of(slot[0]) != key:
        if not key_of(slot[0]):
            return 0
        slot[0] += table.width
        if slot[0] == table.slots + table.size * table.width:
            slot[0] = table.slots
        if slot[0] == home:
            return -1
    return 1


cdef class ProbingTables:
    cdef const int32_t[:, ::1] unigrams
    cdef list memory
    cdef object error
    cdef Table tables[ORDERS + 1]  # by order, with the vocabulary at 1
    cdef int order

    def __init__(self, vocabulary, const int32_t[:, ::1] unigrams, list grams, error):
        """Arrays with a row for each slot; `grams` has the orders from 2. `error(cause)` reports damage."""
        self.error = error
        cdef const int32_t[:, ::1] slots
        self.unigrams, self.memory, self.order = unigrams, [vocabulary, *grams], 1 + len(grams)
        for order, slots in enumerate(self.memory, 1):
            self.tables[<int>order] = Table(&slots[0, 0], slots.shape[0], slots.shape[1])

    cdef inline int has(self, const Table* table, uint64_t key, const int32_t** slot) except -1 nogil:
        cdef int found = find(table, key, slot)
        if found < 0:
            with gil:
                raise self.error("is damaged: a hash table has no free slot")
        return found

    cpdef int32_t index(self, bytes word) except -1:
        """The word's id, which is 0 if the model lacks it."""
        cdef uint64_t key = hash_word(word, len(word))
        cdef const int32_t* slot = home_of(&self.tables[1], key)
        if not key or not self.has(&self.tables[1], key, &slot):
            return 0
        if not 0 <= slot[2] < self.unigrams.shape[0]:
            raise self.error("is damaged: a word's id is out of range")
        return slot[2]

    def indices(self, list words):
        return np.array([self.index(word.encode("utf-8", "surrogateescape")) for word in words], np.int32)

    cdef inline bint start_match(self, Match* match, int32_t word) noexcept nogil:
        """Matches the unigram, and tells whether a bigram might match too."""
        cdef const Weights* weights = <const Weights*>&self.unigrams[word, 0]
        match.length, match.score = 1, weights.score
        match.words[0], match.backoffs[0] = word, weights.backoff
        return not signbit(weights.score)

    cdef int match(self, Batch* batch, const int32_t* words, int count, float* scores) except -1 nogil:
        """Fills `after` and the natural log probabilities. A context may be the `after` of an earlier word."""
        cdef int32_t going[BATCH]
        cdef uint64_t keys[BATCH]
        cdef const int32_t* slots[BATCH]
        cdef int i, k, order, asked, live = 0
        cdef const Table* table
        cdef const Weights* weights
        cdef Match* after
        for i in range(count):
            keys[i], going[live] = words[i], i
            live += self.start_match(&batch.after[i], words[i])
        for order in range(2, self.order + 1):
            table, asked = &self.tables[order], 0
            for k in range(live):
                going[asked] = going[k]
                asked += batch.before[going[k]].length >= order - 1
            for k in range(asked):
                i = going[k]
                keys[i] = longer_key(keys[i], batch.before[i].words[order - 2])
                slots[k] = home_of(table, keys[i])
                prefetch(slots[k])
                prefetch(slots[k] + 12)  # a probe often runs into the next cache line
            live = 0
            for k in range(asked):
                i = going[k]
                if self.has(table, keys[i], &slots[k]):
                    after, weights = &batch.after[i], <const Weights*>(slots[k] + 2)
                    after.length, after.score = order, weights.score
                    if order < self.order:
                        after.words[order - 1] = batch.before[i].words[order - 2]
                        after.backoffs[order - 1] = weights.backoff
                        going[live] = i
                        live += not signbit(weights.score)
        for i in range(count):
            scores[i] = M_LN10 * <double>self.backed_off(batch.before[i], &batch.after[i])
        return 0

    cdef inline float backed_off(self, const Match* before, const Match* after) noexcept nogil:
        cdef float score = copysignf(after.score, -1)
        cdef int k
        for k in range(after.length - 1, min(before.length, self.order - 1)):
            score += before.backoffs[k]
        return score


cdef inline bint starts_nothing(float backoff) noexcept nogil:
    return backoff == 0 and signbit(backoff)


cdef class ProbingStates:
    """Contexts by handle. One that no n-gram continues is shortened, so that equal ones share a handle."""

    cdef ProbingTables tables
    cdef const int32_t[::1] ids
    cdef Match begin
    cdef vector[Match] states
    cdef Numbering numbering

    def __init__(self, ProbingTables tables, const int32_t[::1] ids):
        """`ids` has the model's id of each word, and last that of </s>, which word -1 stands for."""
        self.tables, self.ids = tables, ids
        tables.start_match(&self.begin, tables.index(b"<s>"))
        self.clear()

    def __len__(self):
        return self.states.size()

    def clear(self):
        self.states.clear()
        start_numbering(&self.numbering)

    def start(self):
        return self.handle(self.begin)

    cdef inline int32_t id_of(self, int32_t word) noexcept nogil:
        return self.ids[word if word >= 0 else self.ids.shape[0] - 1]

    cdef int32_t handle(self, Match state) except -1 nogil:
        state.length = min(state.length, self.tables.order - 1)
        while state.length and starts_nothing(state.backoffs[state.length - 1]):
            state.length -= 1
        cdef uint64_t key = state.words[0] if state.length else -1
        cdef int k
        for k in range(1, state.length):
            key = longer_key(key, state.words[k])
        cdef int32_t number = number_of(&self.numbering, key)
        if <size_t>number == self.states.size():
            self.states.push_back(state)
        return number

    cdef int follow(
        self, const int32_t[::1] states, const int32_t[::1] words, float[::1] scores, int32_t* targets
    ) except -1 nogil:
        cdef Batch batch
        cdef int32_t ids[BATCH]
        cdef int64_t first = 0
        cdef int i, count
        while first < words.shape[0]:
            count = min(<int64_t>BATCH, words.shape[0] - first)
            for i in range(count):
                batch.before[i], ids[i] = &self.states[states[first + i]], self.id_of(words[first + i])
            self.tables.match(&batch, ids, count, &scores[first])
            for i in range(count if targets else 0):
                targets[first + i] = self.handle(batch.after[i])
            first += count
        return 0

    def score(self, const int32_t[::1] states, const int32_t[::1] words):
        result = np.empty(len(words), np.float32)
        cdef float[::1] scores = result
        with nogil:
            self.follow(states, words, scores, NULL)
        return result

    def advance(self, const int32_t[::1] states, const int32_t[::1] words):
        result = np.empty(len(words), np.int32)
        cdef int32_t[::1] targets = result
        cdef float[::1] scores = np.empty(len(words), np.float32)
        with nogil:
            self.follow(states, words, scores, &targets[0])
        return result

    def score_text(self, const int32_t[::1] tokens, bint bos, int32_t[::1] lengths=None):
        """Scores running text, in which -1 ends a sentence. `lengths` gets those of the n-grams."""
        result = np.empty(len(tokens), np.float32)
        cdef float[::1] scores = result
        cdef Batch batch
        cdef Match start = self.begin
        start.length = bos
        cdef Match carried = start
        cdef int32_t ids[BATCH]
        cdef int64_t first = 0
        cdef int i, count
        with nogil:
            while first < tokens.shape[0]:
                count = min(<int64_t>BATCH, tokens.shape[0] - first)
                batch.before[0] = &carried
                for i in range(count):
                    ids[i] = self.id_of(tokens[first + i])
                for i in range(count - 1):
                    batch.before[i + 1] = &batch.after[i] if tokens[first + i] >= 0 else &start
                self.tables.match(&batch, ids, count, &scores[first])
                for i in range(0 if lengths is None else count):
                    lengths[first + i] = batch.after[i].length
                first += count
                carried = batch.after[count - 1] if tokens[first - 1] >= 0 else start
        return result
