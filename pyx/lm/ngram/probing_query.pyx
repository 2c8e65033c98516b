"""Scoring with KenLM's probing format, to the same bits as KenLM.

    P(w | h) = P(the longest n-gram that ends h w) * the backoff weights of the longer ends of h

KenLM waits for memory at each order of each word. Here a batch goes through the orders together, and
slots are fetched well before they are read.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_LN10, copysignf, exp, fabsf, signbit
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from numbering cimport Numbering, clear_numbering, hash_bytes, number_of
from probing_table cimport Table, home_of, key_of, longer_key, prefetch_window, probe
from word_table cimport is_space, skip_printing

cdef enum:
    ORDERS = 6
    BATCH = 256
    AHEAD = 24  # slots on their way from memory
    MOST_SUCCESSORS = 1 << 23  # that are cached, at 24 bytes each
    MOST_DRAWS = 1 << 24  # for one word; only a model far from normalised needs more than a few
    SLOTS_PER_FILTER_WORD = 8
    SLOTS_PER_LOOKUP = 16  # that can be read in order in the time of one lookup
    NO_WORD = -2

MAX_ORDER = ORDERS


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


@cython.final
cdef class ProbingTables:
    cdef const int32_t[:, ::1] unigrams
    cdef list memory
    cdef object error
    cdef Table tables[ORDERS + 1]  # by order, with the vocabulary at 1
    cdef int order
    cdef Match begin
    cdef int32_t end

    def __init__(self, vocabulary, const int32_t[:, ::1] unigrams, list grams, error):
        """Arrays with a row for each slot; `grams` has the orders from 2. `error(cause)` reports damage."""
        self.error = error
        cdef const int32_t[:, ::1] slots
        self.unigrams, self.memory, self.order = unigrams, [vocabulary, *grams], 1 + len(grams)
        for order, slots in enumerate(self.memory, 1):
            self.tables[<int>order] = Table(&slots[0, 0], slots.shape[0], slots.shape[1])
        self.start_match(&self.begin, self.index(b"<s>"))
        self.end = self.index(b"</s>")

    cdef inline int has(self, const Table* table, uint64_t key, const int32_t** slot) except -1 nogil:
        cdef int found = probe(table, key, slot)
        if found < 0:
            with gil:
                raise self.error("is damaged: a hash table has no free slot")
        return found

    cpdef int32_t index(self, bytes word) except -1:
        """The word's id, which is 0 if the model lacks it."""
        return self.id_of(word, len(word))

    cdef inline int32_t id_of(self, const uint8_t* word, int64_t length) except -1:
        cdef uint64_t key = hash_bytes(word, length)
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
        """Fills `after` and the natural log probabilities. A context may be an earlier word's `after`."""
        cdef int32_t active[BATCH]
        cdef uint64_t keys[BATCH]
        cdef const int32_t* slots[BATCH]
        cdef int i, k, order, queries, live = 0
        cdef const Table* table
        cdef const Weights* weights
        cdef Match* after
        for i in range(count):
            keys[i], active[live] = words[i], i
            live += self.start_match(&batch.after[i], words[i])
        for order in range(2, self.order + 1):
            table, queries = &self.tables[order], 0
            for k in range(live):
                active[queries] = active[k]
                queries += batch.before[active[k]].length >= order - 1
            for k in range(queries):
                i = active[k]
                keys[i] = longer_key(keys[i], batch.before[i].words[order - 2])
                slots[k] = home_of(table, keys[i])
            live = 0
            for k in range(-AHEAD, queries):
                if k + AHEAD < queries:
                    prefetch_window(table, slots[k + AHEAD])
                if k < 0:
                    continue
                i = active[k]
                if self.has(table, keys[i], &slots[k]):
                    after, weights = &batch.after[i], <const Weights*>(slots[k] + 2)
                    after.length, after.score = order, weights.score
                    if order < self.order:
                        after.words[order - 1] = batch.before[i].words[order - 2]
                        after.backoffs[order - 1] = weights.backoff
                        active[live] = i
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

    cdef int score_ids(
        self, const vector[int32_t]& text, bint bos, float* scores, int32_t* lengths
    ) except -1 nogil:
        """Running text, in which -1 ends a sentence."""
        cdef Batch batch
        cdef Match start = self.begin
        start.length = bos
        cdef Match carried = start
        cdef int32_t ids[BATCH]
        cdef size_t first = 0
        cdef int i, count
        while first < text.size():
            count = min(<size_t>BATCH, text.size() - first)
            batch.before[0] = &carried
            for i in range(count):
                ids[i] = text[first + i] if text[first + i] >= 0 else self.end
            for i in range(count - 1):
                batch.before[i + 1] = &batch.after[i] if text[first + i] >= 0 else &start
            self.match(&batch, ids, count, scores + first)
            for i in range(count if lengths else 0):
                lengths[first + i] = batch.after[i].length
            first += count
            carried = batch.after[count - 1] if text[first - 1] >= 0 else start
        return 0

    def score_line(self, bytes line, bytes unknown, bint bos, bint eos):
        """The natural log probability of one sentence, with no array made on the way."""
        cdef const uint8_t* data = line
        cdef int64_t place = 0, start, size = len(line)
        cdef vector[int32_t] text
        cdef int32_t word
        text.reserve(size // 2 + 2)
        while place < size:
            start, place = place, skip_printing(data + place, data + size) - data
            while place < size and not is_space(data[place]):
                place += 1
            if place > start:
                word = self.id_of(data + start, place - start)
                text.push_back(word if word else self.index(unknown))
            place += 1
        if eos:
            text.push_back(-1)
        cdef vector[float] scores = vector[float](text.size())
        self.score_ids(text, bos, scores.data(), NULL)
        cdef double total = 0
        cdef float score
        for score in scores:
            total += score
        return total


cdef inline bint has_no_extension(float backoff) noexcept nogil:
    return backoff == 0 and signbit(backoff)


cdef class ProbingStates:
    """Contexts by handle. One that no n-gram continues is shortened, so that equal ones share a handle."""

    cdef ProbingTables tables
    cdef const int32_t[::1] ids
    cdef vector[Match] states
    cdef Numbering numbering

    def __init__(self, ProbingTables tables, const int32_t[::1] ids):
        """`ids` has the model's id of each word. Word -1 is </s>."""
        self.tables, self.ids = tables, ids
        self.clear()

    def __len__(self):
        return self.states.size()

    def clear(self):
        self.states.clear()
        clear_numbering(&self.numbering)

    def start(self):
        return self.handle(self.tables.begin)

    cdef inline int32_t id_of(self, int32_t word) noexcept nogil:
        return self.ids[word] if word >= 0 else self.tables.end

    cdef int32_t handle(self, Match state) except -1 nogil:
        state.length = min(state.length, self.tables.order - 1)
        while state.length and has_no_extension(state.backoffs[state.length - 1]):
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
        cdef vector[int32_t] text = vector[int32_t](tokens.shape[0])
        cdef int64_t i
        with nogil:
            for i in range(tokens.shape[0]):
                text[i] = self.ids[tokens[i]] if tokens[i] >= 0 else -1
            self.tables.score_ids(text, bos, &scores[0], <int32_t*>NULL if lengths is None else &lengths[0])
        return result


cdef inline uint64_t filter_place(uint64_t key, uint64_t size) noexcept nogil:
    return (key >> 32) * size >> 32


cdef inline uint64_t filter_bits(uint64_t key) noexcept nogil:
    return 1ULL << (key >> 14 & 63) | 1ULL << (key >> 20 & 63) | 1ULL << (key >> 26 & 63)


cdef struct Successor:
    uint64_t key  # of the n-gram
    double cumulative  # the probabilities of its context's successors so far
    int32_t rank  # of its word in the set
    bint extends  # whether longer n-grams end with it


cdef struct Context:
    int64_t first, stop  # its successors, by rank
    double listed, rest  # the probability of those words, and of the others in the set
    int32_t shorter


cdef class Successors:
    """Sums over a set of words, and draws from it, without scoring every word after every history.

    The successors S(h) of a context are the words of the set that have an n-gram after it. With h' for h
    without its first word, S(h) lies within S(h'), so only those are looked up, once for each context.

        total(h) = sum over S(h) of P(w | h)  +  backoff(h) * (total(h') - sum over S(h) of P(w | h'))

    A word outside S(h) is drawn from h', again and again until it is not in S(h).

    Most lookups fail. Once those in a table have taken as long as reading it would, it gets a Bloom filter.
    """

    cdef ProbingStates states
    cdef ProbingTables tables
    cdef const int32_t[::1] words
    cdef vector[Successor] successors
    cdef vector[Context] contexts  # the empty one is 0
    cdef Numbering numbering
    cdef vector[vector[uint64_t]] filters  # by order
    cdef uint64_t lookups[ORDERS + 1]
    cdef uint64_t random
    cdef int64_t draws_left

    def __init__(self, ProbingStates states, const int32_t[::1] words):
        """`words` index those of `states`. There is at least one, and no two are the same to the model."""
        self.states, self.tables, self.words = states, states.tables, words
        self.filters.resize(ORDERS + 1)
        self.reset()

    cdef int fill_filter(self, int order) except -1 nogil:
        cdef const Table* table = &self.tables.tables[order]
        cdef uint64_t slot, key, size = table.size // SLOTS_PER_FILTER_WORD + 1
        self.filters[order].assign(size, 0)
        for slot in range(table.size):
            key = key_of(table.slots + slot * table.width)
            self.filters[order][filter_place(key, size)] |= filter_bits(key)
        return 0

    cdef int reset(self) except -1 nogil:
        self.successors.clear()
        self.contexts.clear()
        clear_numbering(&self.numbering)
        number_of(&self.numbering, <uint64_t>-1)
        cdef double total = 0
        cdef int32_t rank, word
        for rank in range(self.words.shape[0]):
            word = self.states.id_of(self.words[rank])
            total = self.append(word, rank, (<const Weights*>&self.tables.unigrams[word, 0]).score, total)
        self.contexts.push_back(Context(0, self.successors.size(), total, 0, 0))
        return 0

    cdef inline double append(self, uint64_t key, int32_t rank, float score, double total) except -1 nogil:
        total += exp(-M_LN10 * fabsf(score))
        self.successors.push_back(Successor(key, total, rank, not signbit(score)))
        return total

    cdef int32_t context_of(self, int32_t state) except -1 nogil:
        if self.successors.size() > MOST_SUCCESSORS + <size_t>self.words.shape[0]:
            self.reset()
        cdef const Match* match = &self.states.states[state]
        cdef int32_t number = 0, shorter
        cdef uint64_t key = 0
        cdef int k
        for k in range(match.length):
            key = longer_key(key, match.words[k]) if k else match.words[0]
            shorter, number = number, number_of(&self.numbering, key)
            if <size_t>number == self.contexts.size():
                self.add_context(shorter, k + 2, match.words[k], match.backoffs[k])
        return number

    cdef int add_context(self, int32_t shorter, int order, int32_t word, float backoff) except -1 nogil:
        """The context that has `word` before those of `shorter`, and whose n-grams have this order."""
        cdef const Table* table = &self.tables.tables[order]
        if self.filters[order].empty() and self.lookups[order] * SLOTS_PER_LOOKUP > table.size:
            self.fill_filter(order)
        cdef const uint64_t* bloom = self.filters[order].data()
        cdef uint64_t key, bits, bloom_size = self.filters[order].size()
        cdef Context below = self.contexts[shorter]
        self.contexts.push_back(Context(self.successors.size(), self.successors.size(), 0, 0, shorter))
        cdef int64_t candidates[BATCH]
        cdef uint64_t keys[BATCH]
        cdef const int32_t* slots[BATCH]
        cdef int64_t place = below.first, at
        cdef double listed = 0, covered = 0
        cdef const Weights* weights
        cdef int i, count
        while place < below.stop:
            count = 0
            while place < below.stop and count < 2 * AHEAD:
                key = longer_key(self.successors[place].key, word)
                bits = filter_bits(key)
                if not bloom_size or bloom[filter_place(key, bloom_size)] & bits == bits:
                    if self.successors[place].extends:
                        candidates[count], keys[count], slots[count] = place, key, home_of(table, key)
                        prefetch_window(table, slots[count])
                        count += 1
                place += 1
            self.lookups[order] += count
            for i in range(count):
                if self.tables.has(table, keys[i], &slots[i]):
                    at, weights = candidates[i], <const Weights*>(slots[i] + 2)
                    covered += self.successors[at].cumulative
                    covered -= self.successors[at - 1].cumulative if at > below.first else 0
                    listed = self.append(keys[i], self.successors[at].rank, weights.score, listed)
        cdef Context* context = &self.contexts.back()
        context.stop, context.listed = self.successors.size(), listed
        cdef double uncovered = below.listed + below.rest - covered
        if uncovered > 1e-12 * covered:  # less is rounding
            context.rest = exp(M_LN10 * backoff) * uncovered
        return 0

    def totals(self, const int32_t[::1] states):
        """The probability of any word of the set, after each state."""
        result = np.empty(len(states))
        cdef double[::1] totals = result
        cdef Py_ssize_t i
        cdef int32_t number
        with nogil:
            for i in range(states.shape[0]):
                number = self.context_of(states[i])
                totals[i] = self.contexts[number].listed + self.contexts[number].rest
        return result

    def draw(self, const int32_t[::1] states, uint64_t seed):
        """A word of the set after each state, in proportion to its probability; -2 where none has any."""
        result = np.empty(len(states), np.int32)
        cdef int32_t[::1] drawn = result
        cdef Py_ssize_t i
        cdef int32_t rank
        self.random = seed
        with nogil:
            for i in range(states.shape[0]):
                self.draws_left = MOST_DRAWS
                rank = self.draw_rank(self.context_of(states[i]))
                drawn[i] = self.words[rank] if rank >= 0 else NO_WORD
        return result

    cdef int32_t draw_rank(self, int32_t number) noexcept nogil:
        cdef const Context* context = &self.contexts[number]
        cdef double total = context.listed + context.rest, target = self.uniform() * total
        cdef int64_t low = context.first, high = context.stop - 1, middle
        self.draws_left -= 1
        if not 0 < total < INFINITY or self.draws_left < 0:
            return NO_WORD
        if target < context.listed or not context.rest:
            while low < high:
                middle = (low + high) // 2
                if self.successors[middle].cumulative > target:
                    high = middle
                else:
                    low = middle + 1
            return self.successors[low].rank
        cdef int32_t rank = self.draw_rank(context.shorter)
        while rank >= 0 and self.lists(context, rank):
            rank = self.draw_rank(context.shorter)
        return rank

    cdef inline bint lists(self, const Context* context, int32_t rank) noexcept nogil:
        cdef int64_t low = context.first, high = context.stop, middle
        while low < high:
            middle = (low + high) // 2
            if self.successors[middle].rank < rank:
                low = middle + 1
            else:
                high = middle
        return low < context.stop and self.successors[low].rank == rank

    cdef inline double uniform(self) noexcept nogil:
        """SplitMix64."""
        self.random += 0x9e3779b97f4a7c15ULL
        cdef uint64_t bits = (self.random ^ self.random >> 30) * 0xbf58476d1ce4e5b9ULL
        bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL
        return <double>((bits ^ bits >> 31) >> 11) / 9007199254740992.0
