"""Redraws a lattice's arcs so that each holds one word or one silence, with exactly its frames.

A state of the result is a state of the input with the words and transition-ids that have been read
on the way to it and not yet written. From each, a depth-first search reads on until a unit is whole.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

from lattice_arcs cimport ArcList, add_arc, lattice_arrays
from lattice_view cimport LatticeView, view_of
from numbering cimport StringNumbering, number_of_string, string_data, string_size


cpdef enum Position:
    NONWORD
    BEGIN
    INTERNAL
    END
    SINGLETON


cpdef enum Outcome:
    ALIGNED
    CUT_SHORT  # a path ends inside a word
    BROKEN  # the transition-ids do not spell phones and words
    TOO_LARGE


cdef struct Step:  # an arc to read, and what was read before it
    int32_t arc
    size_t num_ids
    size_t num_words
    double graph
    double acoustic


cdef class WordAligner:
    """`tables` are five arrays, indexed by transition-id."""

    cdef object lattice
    cdef LatticeView input
    cdef const int32_t[::1] phone, position, transition_state, is_final, is_self_loop
    cdef vector[int32_t] ids, words  # read and not yet written
    cdef StringNumbering states  # each is int32s: input state, number of words, words, ids
    cdef vector[int32_t] key
    cdef ArcList output
    cdef int64_t budget
    cdef Outcome outcome

    def __init__(self, lattice, tables):
        self.lattice, self.input = lattice, view_of(lattice)
        self.phone, self.position, self.transition_state, self.is_final, self.is_self_loop = tables

    def run(self, int64_t budget):
        """The outcome and the fields of the Lattice, handling at most `budget` ids."""
        cdef size_t state = 0
        self.budget = budget
        with nogil:
            self.number_state(0, 0, 0)
            while state < self.states.hashes.keys.size() and self.outcome <= CUT_SHORT:
                self.expand(state)
                state += 1
        return self.outcome, lattice_arrays(&self.output, self.states.hashes.keys.size(), 0)

    cdef int32_t number_state(self, int32_t state, size_t ids_written, size_t words_written) except -1 nogil:
        self.key.assign(1, state)
        self.key.push_back(self.words.size() - words_written)
        self.key.insert(self.key.end(), self.words.begin() + words_written, self.words.end())
        self.key.insert(self.key.end(), self.ids.begin() + ids_written, self.ids.end())
        return number_of_string(&self.states, self.key.data(), 4 * self.key.size())

    cdef size_t phone_end(self, size_t i) noexcept nogil:
        """Where the phone that begins at `i` ends as far as has been read, or 0 if it is unfinished."""
        cdef size_t size = self.ids.size()
        cdef int32_t first = self.ids[i], last
        while i < size and not self.is_final[self.ids[i]]:
            i += 1
        if i == size:
            return 0
        last = self.ids[i]
        if self.phone[last] != self.phone[first]:
            self.outcome = BROKEN
        i += 1
        # Kaldi's graphs put a state's self-loops after the transition that leaves it.
        while (
            i < size
            and self.is_self_loop[self.ids[i]]
            and self.transition_state[self.ids[i]] == self.transition_state[last]
        ):
            i += 1
        return i

    cdef size_t unit_length(self) noexcept nogil:
        """The frames of the first word or silence, or 0 unless the next one is seen to begin."""
        cdef size_t i = 0, size = self.ids.size()
        cdef int32_t first
        while i < size:
            first = self.ids[i]
            if (i > 0) != (self.position[first] == INTERNAL or self.position[first] == END):
                self.outcome = BROKEN
            i = self.phone_end(i)
            if i == 0:
                break
            if i < size and self.position[first] != BEGIN and self.position[first] != INTERNAL:
                return i
        return 0

    cdef int write_arc(
        self, int32_t source, int32_t state, Step step, int32_t word, size_t frames, size_t words_written
    ) except -1 nogil:
        """Write an arc with the first `frames` ids, to the state that holds the rest."""
        cdef int32_t target = self.number_state(state, frames, words_written)
        self.output.ids.insert(self.output.ids.end(), self.ids.begin(), self.ids.begin() + frames)
        return add_arc(&self.output, source, target, word, step.graph, step.acoustic)

    cdef int write_unit(self, int32_t source, int32_t state, Step step) except -1 nogil:
        """Write an arc if a unit is whole, or if the path ends at `state`; say whether one was written."""
        cdef size_t frames = self.unit_length()
        cdef bint at_end = state == self.input.states
        cdef bint is_word = self.ids.empty() or self.position[self.ids[0]] != NONWORD
        cdef bint labelled = is_word and not self.words.empty()
        cdef int32_t word = self.words[0] if labelled else 0
        if not at_end and (frames == 0 or is_word != labelled):
            return False
        if self.ids.empty() and self.words.empty():
            add_arc(&self.output, source, -1, 0, step.graph, step.acoustic)
            return True
        if self.ids.empty() or is_word != labelled:
            self.outcome = max(self.outcome, CUT_SHORT if frames == 0 else BROKEN)
        self.write_arc(source, state, step, word, frames if frames else self.ids.size(), labelled)
        return True

    cdef int expand(self, int32_t source) except -1 nogil:
        cdef const int32_t* key = <const int32_t*>string_data(&self.states, source)
        cdef const int32_t* ids = self.input.transition_ids
        cdef const int32_t* id_start = self.input.id_start
        cdef int32_t state = key[0], arc
        cdef vector[Step] stack
        cdef Step step = Step(-1, 0, 0, 0.0, 0.0)
        self.words.assign(key + 2, key + 2 + key[1])
        self.ids.assign(key + 2 + key[1], key + string_size(&self.states, source) // 4)
        while self.outcome <= CUT_SHORT:
            self.budget -= self.ids.size() + self.words.size() + 16  # 16: the memory of a state
            if self.budget < 0:
                self.outcome = TOO_LARGE
            elif not self.write_unit(source, state, step):
                for arc in range(self.input.arc_start[state + 1] - 1, self.input.arc_start[state] - 1, -1):
                    stack.push_back(Step(arc, self.ids.size(), self.words.size(), step.graph, step.acoustic))
            if stack.empty():
                break
            step = stack.back()
            stack.pop_back()
            arc, state = step.arc, self.input.target[step.arc]
            self.ids.resize(step.num_ids)
            self.ids.insert(self.ids.end(), ids + id_start[arc], ids + id_start[arc + 1])
            self.words.resize(step.num_words)
            if self.input.word[arc] != 0:
                self.words.push_back(self.input.word[arc])
            step.graph += self.input.graph[arc]
            step.acoustic += self.input.acoustic[arc]
        return 0


cdef class LexiconAligner(WordAligner):
    """Finds a word's end by its pronunciations. Each that fits gets an arc; the wrong ones lead nowhere.

    The entries are sorted by word, and those of word 0 are the silences. With `cut_short`, a path may
    end inside a word.
    """

    cdef const int32_t[::1] entry_word, entry_label, entry_start, entry_phones
    cdef bint cut_short
    cdef vector[size_t] bounds  # where each whole phone of `ids` begins, and where the last one ends
    cdef vector[size_t] matches

    def __init__(self, lattice, tables, lexicon, cut_short):
        super().__init__(lattice, tables)
        self.entry_word, self.entry_label, self.entry_start, self.entry_phones = lexicon
        self.cut_short = cut_short

    cdef int find_phones(self, bint at_end) except -1 nogil:
        cdef size_t end
        self.bounds.assign(1, 0)
        while self.bounds.back() < self.ids.size():
            end = self.phone_end(self.bounds.back())
            if end == 0 or (end == self.ids.size() and not at_end):  # more self-loops may follow
                break
            self.bounds.push_back(end)
        return 0

    cdef int match(self, int32_t word) except -1 nogil:
        """Add the word's entries that fit to `matches`; say whether further phones could make more fit."""
        cdef const int32_t* words = &self.entry_word[0]
        cdef size_t count = self.entry_word.shape[0], whole = self.bounds.size() - 1, length, i
        cdef size_t entry = lower_bound(words, words + count, word) - words
        cdef const int32_t* phones
        cdef bint is_open = False
        while entry < count and words[entry] == word:
            phones = &self.entry_phones[0] + self.entry_start[entry]
            length = self.entry_start[entry + 1] - self.entry_start[entry]
            i = 0
            while i < min(length, whole) and phones[i] == self.phone[self.ids[self.bounds[i]]]:
                i += 1
            if i == length:
                self.matches.push_back(entry)
            elif i == whole:
                is_open = True
            entry += 1
        return is_open

    cdef int write_unit(self, int32_t source, int32_t state, Step step) except -1 nogil:
        """Write all the arcs that can come next, once no further input can add to them; say whether so."""
        cdef bint at_end = state == self.input.states, labelled = not self.words.empty(), is_open
        cdef size_t entry, frames
        if not (at_end or labelled):
            return False
        if not labelled and self.ids.empty():
            add_arc(&self.output, source, -1, 0, step.graph, step.acoustic)
            return True
        self.find_phones(at_end)
        self.matches.clear()
        is_open = self.match(0)
        if not labelled or self.match(self.words[0]):
            is_open = True
        if is_open and not at_end:
            return False
        for entry in self.matches:
            frames = self.bounds[self.entry_start[entry + 1] - self.entry_start[entry]]
            self.write_arc(source, state, step, self.entry_label[entry], frames, self.entry_word[entry] != 0)
        if is_open and self.cut_short and self.matches.empty():
            self.outcome = max(self.outcome, CUT_SHORT)
            self.write_arc(source, state, step, self.words[0] if labelled else 0, self.ids.size(), labelled)
        return True
