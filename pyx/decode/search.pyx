"""Viterbi beam search over a decoding graph, keeping every path near the best.

    cost(t, state) = min over the arcs into it of cost(t - 1, source) + weight - scale * log p(x_t | pdf)

An epsilon arc stays within its frame and has no acoustic term. A token is a state in one frame, and a link is
an arc between two tokens. Their excess (Kaldi's extra cost) is that of their best path over the best of all.

A decoder's time goes on cache misses and on branches that cannot be predicted. So a frame is a few flat loops
over blocks of arcs: list them, score them, merge them into tokens. Each loop prefetches for the next, and
writes its result whether it is wanted or not, advancing the output by the outcome of the test.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memmove, memset
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from bits cimport prefetch
from fst_arc cimport Arc

import numpy as np

include "search_growing.pxi"
include "search_graph.pxi"
include "search_trellis.pxi"
include "search_lattice.pxi"
include "search_ranking.pxi"
include "search_frontier.pxi"

cdef enum:
    PRUNE_AFTER_LINKS = 1 << 19
    PRUNE_OVERLAP = 100  # frames pruned again, now that more of their future is known

cdef float BEAM_DELTA = 0.5  # Kaldi's margin on a beam that max_active or min_active has set


cdef class Search(Frontier):
    """One utterance at a time; the buffers are kept for the next."""

    cdef float beam, lattice_beam, acoustic_scale
    cdef int32_t min_active, max_active

    cdef vector[float] expanded_at  # by token: its cost when its epsilon arcs were last followed
    cdef Ranking ranking
    cdef size_t pruned_links
    cdef int64_t pruned_frames
    cdef double total_offset

    def __init__(self, SearchGraph graph, const int32_t[::1] pdfs, int32_t num_pdfs, float beam,
                 float lattice_beam, float acoustic_scale, int32_t min_active, int32_t max_active):
        """`pdfs[0]` must be `num_pdfs`."""
        self.graph, self.pdfs = graph, pdfs
        self.beam, self.lattice_beam, self.acoustic_scale = beam, lattice_beam, acoustic_scale
        self.min_active, self.max_active = min_active, max_active
        self.pdf_costs.resize(num_pdfs + 1)
        self.slots = np.zeros(graph.finals.shape[0], np.uint32)
        self.first_slot = 1
        self.restart()

    def restart(self):
        self.clear()
        self.pruned_links = self.pruned_frames = 0
        self.total_offset = 0
        self.open_frame(0)
        self.states.append(self.graph.start)
        self.costs.append(0)
        self.slots[self.graph.start] = self.first_slot
        self.frames.back().tokens = 1
        self.cutoff, self.adaptive_beam = self.beam, INFINITY
        self.follow_epsilons()

    def advance(self, const float[:, ::1] log_likelihoods):
        """Returns the number of frames taken, which is less than given only if no path goes on."""
        cdef int64_t time
        with nogil:
            for time in range(log_likelihoods.shape[0]):
                self.emit(&log_likelihoods[time, 0])
                if self.states.size == 0:
                    with gil:
                        return time
                self.follow_epsilons()
                if self.links.size > self.pruned_links + PRUNE_AFTER_LINKS:
                    self.prune(max(self.pruned_frames - PRUNE_OVERLAP, 0), NULL, self.lattice_beam)
                    self.pruned_links, self.pruned_frames = self.links.size, self.frames.size()
        return log_likelihoods.shape[0]

    def reached_final(self):
        return any(self.graph.finals[self.states.data[token]] < INFINITY for token in range(self.states.size))

    def best_path(self, bint use_finals):
        """The best path so far: its cost, and what `path_to` gives."""
        cdef vector[float] totals = self.totals(use_finals)
        cdef int32_t token = argmin(totals.data(), totals.size())
        return self.total_offset + totals[token], *self.path_to(self.frames.size() - 1, token)

    cdef tuple path_to(self, int64_t time, int32_t token):
        """The last cut's token on the path, and rows of (ilabel, olabel, weight's bits, target)."""
        with nogil:
            self.trace_back(time, token)
        cdef int32_t[:, ::1] arcs = np.empty((self.traceback.size(), 4), np.int32)
        if self.traceback.size():
            memmove(&arcs[0, 0], self.traceback.data(), self.traceback.size() * sizeof(Arc))
        return 0 if self.origins.empty() else self.origins[self.traceback_tokens[0]], arcs.base

    cdef list entries(self):
        return [(self.origins[token], self.costs.data[token]) for token in range(self.origins.size())]

    @property
    def frames_held(self):
        return self.frames.size() - 1

    def cut(self, int64_t earliest, int64_t latest):
        """Give up the frames before the one with the fewest tokens in this range, which lacks the last.

        Returns what `take_lattice` does, with each token's backward cost as its final weight; and by token,
        its `path_to`, if a path through it may yet be the best.
        """
        cdef int64_t time, chosen = latest
        cdef int32_t token
        cdef Survivors* survivors
        cdef vector[float] backward
        with nogil:
            self.prune(0, NULL, self.lattice_beam)
            for time in range(earliest, latest):
                if self.frames[time].tokens < self.frames[chosen].tokens:
                    chosen = time
            survivors = self.prune(chosen, NULL, self.lattice_beam)
        paths = {}
        for token in range(self.frames[chosen].tokens):
            backward.push_back(survivors.found[token].excess - survivors.found[token].cost)
            if survivors.found[token].excess == 0:
                paths[token] = self.path_to(chosen, token)
        piece = lattice_arrays(self, chosen, backward, self.acoustic_scale, True), self.entries(), paths
        self.drop_frames(chosen)
        self.origins = range(self.frames[0].tokens)
        self.pruned_links, self.pruned_frames = self.links.size, self.frames.size()
        return piece

    def take_lattice(self, bint use_finals):
        """Prune for the last time. The search must be restarted afterwards.

        Returns the lattice's arrays and, after a cut, the token and forward cost of each first state.
        """
        cdef vector[float] excess = self.totals(use_finals), finals
        cdef float best = excess[argmin(excess.data(), excess.size())]
        cdef size_t token
        for token in range(excess.size()):
            excess[token] -= best
            if excess[token] <= self.lattice_beam:  # these tokens get the first numbers, in this order
                finals.push_back(self.graph.finals[self.states.data[token]] if use_finals else 0)
        with nogil:
            self.prune(0, excess.data(), self.lattice_beam)
        finals.resize(self.frames.back().tokens, INFINITY)
        if self.links.size + finals.size() > INT32_MAX - 2:
            raise OverflowError("the lattice has more than 2**31 arcs")
        arrays = lattice_arrays(self, self.frames.size() - 1, finals, self.acoustic_scale, False)
        if self.links.capacity > 8 * PRUNE_AFTER_LINKS:
            self.links.release()
            self.costs.release()
        return arrays, self.entries()

    cdef vector[float] totals(self, bint use_finals):
        cdef const float* costs = self.costs.data + self.frames.back().first_token
        cdef vector[float] totals
        cdef size_t token
        for token in range(self.states.size):
            totals.push_back(costs[token] + (self.graph.finals[self.states.data[token]] if use_finals else 0))
        return totals

    cdef int open_frame(self, float offset) except -1 nogil:
        cdef Frame frame
        frame.first_token, frame.first_link, frame.offset = self.costs.size, self.links.size, offset
        frame.tokens = frame.links[0] = frame.links[1] = 0
        self.frames.push_back(frame)
        self.total_offset += offset
        self.first_slot += self.states.size
        if self.first_slot > INT32_MAX:
            memset(&self.slots[0], 0, self.slots.shape[0] * sizeof(uint32_t))
            self.first_slot = 1
        self.states.size = 0
        return 0

    cdef int emit(self, const float* log_likelihoods) except -1 nogil:
        cdef size_t first_token = self.frames.back().first_token
        cdef const float* costs = self.costs.data + first_token
        cdef int32_t tokens = self.states.size, token, count = 1
        cdef int32_t best = argmin(costs, tokens)
        cdef float limit = self.choose_beam(costs, tokens, costs[best])

        # The best token goes first, since it makes the cutoff for the others tight at once.
        self.clear_sources(tokens + 1)
        cdef int32_t* sources = self.sources.data
        cdef int32_t* source_states = self.source_states.data
        sources[0], source_states[0] = best, self.states.data[best]
        for token in range(tokens):
            sources[count], source_states[count] = token, self.states.data[token]
            count += (costs[token] <= limit) & (token != best)

        cdef float* pdf_costs = self.pdf_costs.data()
        cdef float scale = self.acoustic_scale, offset = costs[best]
        cdef size_t pdf
        for pdf in range(self.pdf_costs.size() - 1):
            pdf_costs[pdf] = -scale * log_likelihoods[pdf] - offset
        self.pdf_costs[self.pdfs[0]] = INFINITY
        self.cutoff = INFINITY
        self.open_frame(offset)
        return self.expand(EMITTING, count, first_token)

    cdef float choose_beam(self, const float* costs, int32_t tokens, float best) except? -1 nogil:
        """The highest cost to go on with, by Kaldi's rules. Also sets the next frame's beam."""
        cdef float limit = best + self.beam
        cdef int32_t token, inside = 0
        for token in range(tokens):
            inside += costs[token] <= limit
        if inside > self.max_active:
            limit = self.ranking.cost_of_rank(costs, tokens, self.max_active, best, limit)
        elif inside > self.min_active:
            self.adaptive_beam = self.beam
            return limit
        elif tokens > self.min_active:
            limit = self.ranking.cost_of_rank(costs, tokens, self.min_active, limit, limit + self.beam)
        else:
            limit = INFINITY
        self.adaptive_beam = limit - best + BEAM_DELTA
        return limit

    cdef int follow_epsilons(self) except -1 nogil:
        """Expand in waves; a token goes again only if a wave has made it cheaper."""
        cdef const State* graph_states = self.graph.states.data()
        cdef size_t first_token = self.frames.back().first_token, link, first_link
        cdef const float* costs = self.costs.data + first_token
        cdef const int32_t* states = self.states.data
        cdef int32_t tokens = self.states.size, token, source, count = 0
        cdef float cutoff = self.cutoff
        self.clear_sources(tokens)
        cdef int32_t* sources = self.sources.data
        cdef int32_t* source_states = self.source_states.data
        for token in range(tokens):
            sources[count], source_states[count] = token, states[token]
            count += has_epsilons(graph_states, states[token]) & (costs[token] < cutoff)

        self.pdf_costs[self.pdfs[0]] = 0
        self.adaptive_beam = INFINITY
        self.expanded_at.clear()
        while count:
            self.expanded_at.resize(self.states.size, INFINITY)
            for token in range(count):
                source = self.sources.data[token]
                self.expanded_at[source] = self.costs.data[first_token + source]
            first_link = self.links.size
            self.expand(EPSILON, count, first_token)
            self.expanded_at.resize(self.states.size, INFINITY)
            self.clear_sources(0)
            for link in range(first_link, self.links.size):
                token = self.links.data[link].target
                if (has_epsilons(graph_states, self.states.data[token])
                        & (self.costs.data[first_token + token] < self.expanded_at[token])):
                    self.expanded_at[token] = self.costs.data[first_token + token]
                    self.sources.append(token)
                    self.source_states.append(self.states.data[token])
            count = self.sources.size
        return 0
