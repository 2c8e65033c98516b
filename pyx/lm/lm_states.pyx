"""Handles for the states of KenLM and of models that are made of others."""

import numpy as np

from libc.math cimport M_LN10
from libc.stdint cimport int32_t

from bits cimport high_half, join, low_half
from numbering cimport Numbering, number_of


cdef class KenlmStates:
    """Queries a `kenlm.Model` in batches. Equal KenLM states share a handle.

    The binding takes one word at a time as a string and holds the GIL, so all that can be saved
    here is the interpreter's share.
    """

    cdef object query, new_state, begin, nothing
    cdef list words, states
    cdef dict handles

    def __init__(self, model, new_state, list words):
        """`words` ends with </s>, which word -1 stands for."""
        self.query, self.new_state, self.words = model.BaseScore, new_state, words
        self.begin, self.nothing = new_state(), new_state()
        model.BeginSentenceWrite(self.begin)
        model.NullContextWrite(self.nothing)
        self.clear()

    def __len__(self):
        return len(self.states)

    def clear(self):
        self.states = []
        self.handles = {}

    def start(self):
        return self.add(self.begin)

    cdef add(self, state):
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

    def score_text(self, const int32_t[::1] tokens, bint bos):
        """Score running text, in which -1 ends a sentence, without keeping any state."""
        result = np.empty(len(tokens), np.float32)
        cdef float[::1] scores = result
        cdef Py_ssize_t i
        start = self.begin if bos else self.nothing
        state, after, spare = start, self.new_state(), self.new_state()
        for i in range(tokens.shape[0]):
            scores[i] = M_LN10 * <double>self.query(state, self.spelling(tokens[i]), after)
            state = after if tokens[i] >= 0 else start
            after, spare = spare, after
        return result


cdef class StatePairs:
    """Numbers pairs of handles in the order in which they are first seen."""

    cdef Numbering pairs

    def __len__(self):
        return self.pairs.keys.size()

    def join(self, const int32_t[::1] left, const int32_t[::1] right):
        result = np.empty(len(left), np.int32)
        cdef int32_t[::1] handles = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(left.shape[0]):
                handles[i] = number_of(&self.pairs, join(left[i], right[i]))
        return result

    def split(self, const int32_t[::1] handles):
        result = np.empty((2, len(handles)), np.int32)
        cdef int32_t[:, ::1] halves = result
        cdef Py_ssize_t i
        for i in range(handles.shape[0]):
            halves[0, i] = high_half(self.pairs.keys[handles[i]])
            halves[1, i] = low_half(self.pairs.keys[handles[i]])
        return result[0], result[1]
