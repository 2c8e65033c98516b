"""Handles for the states of KenLM and of models that are made of others."""

import numpy as np

from libc.math cimport M_LN10
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libcpp.vector cimport vector


cdef class KenlmStates:
    """Queries a `kenlm.Model` in batches. Equal KenLM states share a handle.

    The binding takes one word at a time as a string and holds the GIL, so all that can be saved
    here is the interpreter's share.
    """

    cdef object query, new_state
    cdef list words, states
    cdef dict handles

    def __init__(self, query, new_state, list words):
        """`query` is the model's BaseScore. `words` ends with </s>, which word -1 stands for."""
        self.query = query
        self.new_state = new_state
        self.words = words
        self.clear()

    def __len__(self):
        return len(self.states)

    def clear(self):
        self.states = []
        self.handles = {}

    def add(self, state):
        handle = self.handles.setdefault(state, len(self.states))
        if handle == len(self.states):
            self.states.append(state)
        return handle

    cdef inline object spelling(self, int32_t word):
        return self.words[word if word >= 0 else len(self.words) - 1]

    def score(self, const int32_t[::1] states, const int32_t[::1] words):
        result = np.empty(len(words), np.float32)
        cdef float[::1] scores = result
        cdef Py_ssize_t i
        after = self.new_state()
        for i in range(words.shape[0]):
            scores[i] = M_LN10 * <double>self.query(self.states[states[i]], self.spelling(words[i]), after)
        return result

    def advance(self, const int32_t[::1] states, const int32_t[::1] words):
        result = np.empty(len(words), np.int32)
        cdef int32_t[::1] targets = result
        cdef Py_ssize_t i
        after = self.new_state()
        for i in range(words.shape[0]):
            self.query(self.states[states[i]], self.spelling(words[i]), after)
            handle = self.handles.get(after)
            if handle is None:
                handle = self.add(after)
                after = self.new_state()
            targets[i] = handle
        return result

    def score_text(self, start, const int32_t[::1] tokens):
        """Score running text, in which -1 ends a sentence, without keeping any state."""
        result = np.empty(len(tokens), np.float32)
        cdef float[::1] scores = result
        cdef Py_ssize_t i
        state, after, spare = start, self.new_state(), self.new_state()
        for i in range(tokens.shape[0]):
            scores[i] = M_LN10 * <double>self.query(state, self.spelling(tokens[i]), after)
            state = after if tokens[i] >= 0 else start
            after, spare = spare, after
        return result


cdef class StatePairs:
    """Numbers pairs of handles in the order in which they are first seen."""

    cdef vector[uint64_t] pairs
    cdef vector[int32_t] slots  # indices into `pairs`, or -1; a power of two, at most half full

    def __cinit__(self):
        self.slots.assign(256, -1)

    def __len__(self):
        return self.pairs.size()

    cdef int32_t* find(self, uint64_t pair) noexcept nogil:
        cdef uint64_t mask = self.slots.size() - 1
        cdef uint64_t place = (pair * 0x9e3779b97f4a7c15ULL >> 32) & mask
        while self.slots[place] >= 0 and self.pairs[self.slots[place]] != pair:
            place = (place + 1) & mask
        return &self.slots[place]

    def join(self, const int32_t[::1] left, const int32_t[::1] right):
        result = np.empty(len(left), np.int32)
        cdef int32_t[::1] handles = result
        cdef Py_ssize_t i
        cdef size_t old
        cdef uint64_t pair
        cdef int32_t* slot
        with nogil:
            for i in range(left.shape[0]):
                if 2 * self.pairs.size() >= self.slots.size():
                    self.slots.assign(2 * self.slots.size(), -1)
                    for old in range(self.pairs.size()):
                        self.find(self.pairs[old])[0] = old
                pair = <uint64_t>left[i] << 32 | <uint32_t>right[i]
                slot = self.find(pair)
                if slot[0] < 0:
                    slot[0] = self.pairs.size()
                    self.pairs.push_back(pair)
                handles[i] = slot[0]
        return result

    def split(self, const int32_t[::1] handles):
        result = np.empty((2, len(handles)), np.int32)
        cdef int32_t[:, ::1] halves = result
        cdef Py_ssize_t i
        for i in range(handles.shape[0]):
            halves[0, i] = self.pairs[handles[i]] >> 32
            halves[1, i] = <int32_t>self.pairs[handles[i]]
        return result[0], result[1]
