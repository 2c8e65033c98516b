"""Scores from Kaldi's constant ARPA trie (G.carpa). Word -1 is the sentence end.

The trie is one array of int32. A node is its log probability, its backoff weight, its number of children,
and a sorted (word, link) pair for each child. An even link is the log probability of a leaf. Half of an odd
one is the distance to the child or, if it is not positive, minus a place in the overflow table.

The costs are those of `lattice-lmrescore-const-arpa`, which forgets more than an ARPA model would: the whole
history after a word that the model lacks, and a context with no children, even if it has a backoff weight.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from numbering cimport Numbering, number_of

cdef enum:
    HEAD = 3  # numbers before a node's children


cdef struct Context:
    int64_t node
    int32_t length
    int32_t shorter  # the handle of its longest ending that is a context too


cdef inline float as_float(int32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef class Walker:
    """A handle is the longest ending of the history that can matter; 0 is the empty one."""

    cdef const unsigned char[::1] trie  # as bytes, since Kaldi does not align it
    cdef const int64_t[::1] unigrams, overflow  # nodes, or -1
    cdef int32_t order, end_word, unknown_word
    cdef float absent_cost  # of a word that it lacks, if it has no unknown word
    cdef vector[Context] contexts
    cdef Numbering nodes  # of the contexts after the empty one

    def __init__(self, trie, unigrams, overflow, order, end_word, unknown_word, absent_cost):
        self.trie, self.unigrams, self.overflow = trie, unigrams, overflow
        self.order, self.end_word = order, end_word
        self.unknown_word, self.absent_cost = unknown_word, absent_cost
        self.contexts.push_back(Context(-1, 0, 0))

    def __len__(self):
        return self.contexts.size()

    def start(self, int32_t begin_word):
        cdef float cost
        return self.move(0, begin_word, &cost)

    def step(self, const int32_t[::1] handles, const int32_t[::1] words):
        """(the cost of each word, the handle after it)"""
        cost_array, handle_array = np.empty(words.shape[0], np.float32), np.empty(words.shape[0], np.int32)
        cdef float[::1] costs = cost_array
        cdef int32_t[::1] following = handle_array
        cdef Py_ssize_t i
        with nogil:
            for i in range(words.shape[0]):
                following[i] = self.follow(handles[i], self.end_word if words[i] < 0 else words[i], &costs[i])
        return cost_array, handle_array

    cdef int32_t follow(self, int32_t handle, int32_t word, float* cost) except -1 nogil:
        if not self.knows(word):
            self.move(handle, self.unknown_word, cost)
            return 0
        handle = self.move(handle, word, cost)
        while handle and not self.at(self.contexts[handle].node + 2):
            handle = self.contexts[handle].shorter
        return handle

    cdef inline bint knows(self, int32_t word) noexcept nogil:
        return 0 <= word < self.unigrams.shape[0] and self.unigrams[word] >= 0

    cdef inline int32_t at(self, int64_t place) noexcept nogil:
        cdef int32_t value
        memcpy(&value, &self.trie[4 * place], 4)
        return value

    cdef int32_t move(self, int32_t handle, int32_t word, float* cost) except -1 nogil:
        """cost(w | h) is that of the n-gram h w if there is one, or else backoff(h) + cost(w | shorter h)."""
        cdef Context context = self.contexts[handle]
        if not handle:
            cost[0] = self.absent_cost
            if not self.knows(word):
                return 0
            return self.enter(Context(self.unigrams[word], 1, 0), cost)

        cdef int32_t shorter = self.move(context.shorter, word, cost)
        cdef int64_t child = self.find_child(context.node, word)
        if child < 0:
            cost[0] -= as_float(self.at(context.node + 1))
            return shorter
        cdef int32_t link = self.at(child + 1)
        if not link & 1:
            cost[0] = -as_float(link)
            return shorter
        if link > 1:
            child = context.node + link // 2
        else:
            child = self.overflow[-(link // 2)] if -(link // 2) < self.overflow.shape[0] else -1
        return self.enter(Context(child, context.length + 1, shorter), cost)

    cdef int64_t find_child(self, int64_t node, int32_t word) noexcept nogil:
        cdef int64_t low = node + HEAD, count = self.at(node + 2), half
        while count > 1:
            half = count >> 1
            low += 2 * half if self.at(low + 2 * half) <= word else 0
            count -= half
        return low if count and self.at(low) == word else -1

    cdef int32_t enter(self, Context context, float* cost) except -1 nogil:
        """Check a node and take its cost. Returns its handle, or a shorter one that predicts the same."""
        cdef int64_t remaining = self.trie.shape[0] // 4 - HEAD - context.node
        if context.node < 0 or remaining < 0 or not 0 <= self.at(context.node + 2) <= remaining // 2:
            raise ValueError("is damaged: a link leads out of the trie")
        cost[0] = -as_float(self.at(context.node))
        cdef bint matters = self.at(context.node + 2) != 0 or as_float(self.at(context.node + 1)) != 0
        if context.length >= self.order or not matters:
            return context.shorter
        cdef int32_t handle = 1 + number_of(&self.nodes, context.node)
        if <size_t>handle == self.contexts.size():
            self.contexts.push_back(context)
        return handle
