"""The expected edit distance between a lattice and a hypothesis, and the alignment behind it.

This is the recursion of Xu, Povey, Mangu and Zhu, "Minimum Bayes risk decoding and system
combination based on a recursion for edit distance" (2011). The hypothesis is a row of slots, with
an empty one around every word. risk(s, q) is the expected distance between the paths that reach
state s and the first q slots. A state keeps only a band of q around its best one, so that time
and memory grow with the lattice and not with its square.

    risk(s, q) = sum over the arcs a into s of share(a) * arc_risk(a, q)
    arc_risk(a, q) = min(risk(source, q - 1) + [word(a) is not slot q],       FILL
                         risk(source, q) + INSERTION * [a has a word],        INSERT
                         arc_risk(a, q - 1) + [slot q has a word])            SKIP
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from arrays cimport copied
from lattice_view cimport LatticeView, cost_array, forward_pass, view_of

# An inserted word costs a little more than one in an empty slot, so that the slots collect them.
cdef double INSERTION = 1.00001
# Moves often cost exactly the same. Rounding must not choose among them, or results would be erratic.
cdef double TIE = 1e-9


cdef enum Move:
    FILL  # the arc's word takes the slot
    INSERT  # the arc's word takes no slot
    SKIP  # the slot stays empty


cdef struct Entry:
    int32_t slot
    int32_t word
    double posterior
    double begin  # frames, weighted by the posterior
    double end


cdef object ENTRY = np.dtype(
    {"names": ["slot", "word", "posterior", "begin", "end"], "formats": ["i4"] * 2 + ["f8"] * 3}
)


cdef inline object records(const vector[Entry]& entries):
    return copied(entries.data(), entries.size(), sizeof(Entry), ENTRY)


cdef inline bint is_likelier(const Entry& a, const Entry& b) noexcept nogil:
    """Posteriors are compared in single precision, so that rounding cannot make equal words take turns."""
    cdef float first = a.posterior, second = b.posterior
    return first > second or (first == second and a.word > b.word)


@cython.final
cdef class SlotAligner:
    """Aligns one lattice to hypotheses. `frame` has the time of each state.

    The arcs into state s are first_in[s] to first_in[s + 1]; share[a] is the part of the forward
    probability of a's target that comes through a. The last state is the only final one.
    """

    cdef const int32_t[::1] frame
    cdef vector[int32_t] first_in, source, word, slots
    cdef vector[double] share
    cdef Py_ssize_t band, width
    cdef vector[int32_t] low, best  # per state: where its band starts, and its least risky q
    cdef vector[double] risk, mass, arc_risk
    cdef vector[char] move
    cdef vector[vector[Entry]] entries  # by slot

    def __init__(self, lattice, const double[::1] cost, frame, band):
        cdef LatticeView view = view_of(lattice)
        self.frame, self.band = frame, band
        with nogil:
            self.sort_by_target(view, &cost[0])
            self.normalise_shares()

    cdef int sort_by_target(self, LatticeView view, const double* cost) except -1 nogil:
        """Leaves in `share` the cost of the paths that end with each arc."""
        cdef vector[double] forward = vector[double](view.states + 1, INFINITY)
        cdef int32_t state, arc, place
        forward_pass[cost_array](view, cost, True, forward.data())
        self.first_in.resize(view.states + 3)
        self.source.resize(view.arcs)
        self.word.resize(view.arcs)
        self.share.resize(view.arcs)
        # A counting sort. Counts go two places up, so that filling leaves each start in place.
        for arc in range(view.arcs):
            self.first_in[view.target[arc] + 2] += 1
        for state in range(view.states + 1):
            self.first_in[state + 2] += self.first_in[state + 1]
        for state in range(view.states):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                place = self.first_in[view.target[arc] + 1]
                self.first_in[view.target[arc] + 1] += 1
                self.source[place], self.word[place] = state, view.word[arc]
                self.share[place] = forward[state] + cost[arc]
        return 0

    cdef void normalise_shares(self) noexcept nogil:
        """Against the cheapest way in: against the forward cost, huge costs would round them to 0 or inf."""
        cdef Py_ssize_t state, arc
        cdef double least, total
        for state in range(1, self.frame.shape[0]):
            least, total = INFINITY, 0
            for arc in range(self.first_in[state], self.first_in[state + 1]):
                least = min(least, self.share[arc])
            for arc in range(self.first_in[state], self.first_in[state + 1]):
                self.share[arc] = exp(least - self.share[arc])
                total += self.share[arc]
            for arc in range(self.first_in[state], self.first_in[state + 1]):
                self.share[arc] /= total

    def decode(self, const int32_t[::1] words, int max_alignments):
        """Aligns to `words`, and again to each slot's likeliest word for as long as that changes them.

        Returns records (slot, word, posterior, begin, end) by slot and the likeliest first; those of the
        words last aligned to, where one that no path puts in its slot has posterior 0; and the risk.
        """
        cdef vector[int32_t] hypothesis
        cdef vector[Entry] found, chosen
        cdef Entry entry
        cdef size_t slot
        with nogil:
            hypothesis.assign(&words[0], &words[0] + words.shape[0])
            for _ in range(max_alignments):
                self.align(hypothesis)
                if not self.take_likeliest(hypothesis):
                    break
            for slot in range(self.slots.size()):
                if self.slots[slot]:
                    chosen.push_back(self.entries[slot][0])
                    chosen.back().word, chosen.back().posterior = self.slots[slot], 0
                for entry in self.entries[slot]:
                    found.push_back(entry)
                    if entry.word and entry.word == self.slots[slot]:
                        chosen[chosen.size() - 1] = entry
        return records(found), records(chosen), self.risk.back()

    cdef int align(self, const vector[int32_t]& words) except -1 nogil:
        cdef size_t states = self.frame.shape[0], slots = 2 * words.size() + 1, i, slot
        cdef Entry* entry
        self.slots.assign(slots, 0)
        for i in range(words.size()):
            self.slots[2 * i + 1] = words[i]
        self.width = min(<size_t>self.band, slots + 1)
        self.low.assign(states, 0)
        self.best.assign(states, 0)
        self.risk.assign(states * self.width, 0.0)
        self.mass.assign(states * self.width, 0.0)
        self.arc_risk.resize(slots + 1)
        self.move.resize(slots + 1)
        self.entries.resize(slots)
        for slot in range(slots):
            self.entries[slot].clear()
        self.forward()
        self.backward()
        for slot in range(slots):
            for i in range(self.entries[slot].size()):
                entry = &self.entries[slot][i]
                entry.begin /= entry.posterior
                entry.end /= entry.posterior
            sort(self.entries[slot].begin(), self.entries[slot].end(), is_likelier)
        return 0

    cdef bint take_likeliest(self, vector[int32_t]& words) except -1 nogil:
        """Makes `words` the likeliest word of each slot, and says whether any slot has another now."""
        cdef bint changed = False
        cdef size_t slot
        words.clear()
        for slot in range(self.slots.size()):
            if self.entries[slot].empty():  # a unit of probability passes through every slot
                raise ValueError("the costs are not finite")
            changed |= self.entries[slot][0].word != self.slots[slot]
            if self.entries[slot][0].word:
                words.push_back(self.entries[slot][0].word)
        return changed

    cdef inline double* row(self, vector[double]& table, Py_ssize_t state) noexcept nogil:
        """The state's band, to be indexed by q."""
        return table.data() + state * self.width - self.low[state]

    cdef inline void align_arc(self, Py_ssize_t arc, Py_ssize_t stop, bint with_moves) noexcept nogil:
        """Fill arc_risk, and perhaps move, for the paths that end in `arc`, for q up to `stop`."""
        cdef Py_ssize_t state = self.source[arc], low = self.low[state], high = low + self.width, q
        cdef const double* before = self.row(self.risk, state)
        cdef const int32_t* slots = self.slots.data()
        cdef double* arc_risk = self.arc_risk.data()
        cdef char* move = self.move.data()
        cdef int32_t word = self.word[arc]
        cdef double extra = INSERTION if word != 0 else 0.0
        cdef double fill, insert, skip, used, risk = before[low] + extra
        arc_risk[low], move[low] = risk, INSERT
        for q in range(low + 1, stop):
            fill = before[q - 1] + (word != slots[q - 1]) if q <= high else INFINITY
            insert = before[q] + extra if q < high else INFINITY
            skip = risk + (slots[q - 1] != 0)
            used = min(fill, insert)
            if with_moves:
                move[q] = SKIP if skip < used - TIE else (INSERT if insert < fill - TIE else FILL)
            risk = min(used, skip)
            arc_risk[q] = risk

    cdef void place_band(self, Py_ssize_t state) noexcept nogil:
        """Centre the band on the sources' best q. It never moves back, so every q in it has a path."""
        cdef Py_ssize_t arc, low = 0, highest = <Py_ssize_t>self.slots.size() + 1 - self.width
        cdef double centre = 0
        for arc in range(self.first_in[state], self.first_in[state + 1]):
            centre += self.share[arc] * self.best[self.source[arc]]
            low = max(low, self.low[self.source[arc]])
        low = max(low, <Py_ssize_t>centre - self.width // 2)
        self.low[state] = highest if state == self.frame.shape[0] - 1 else min(low, highest)

    cdef void forward(self) noexcept nogil:
        cdef Py_ssize_t state, arc, q, low, best
        cdef double* risk = self.row(self.risk, 0)
        cdef const double* arc_risk = self.arc_risk.data()
        cdef double share
        for q in range(1, self.width):
            risk[q] = risk[q - 1] + (self.slots[q - 1] != 0)
        for state in range(1, self.frame.shape[0]):
            self.place_band(state)
            risk, low = self.row(self.risk, state), self.low[state]
            for arc in range(self.first_in[state], self.first_in[state + 1]):
                self.align_arc(arc, low + self.width, False)
                share = self.share[arc]
                for q in range(low, low + self.width):
                    risk[q] += share * arc_risk[q]
            best = low
            for q in range(low, low + self.width):
                if risk[q] <= risk[best] + 0.01:  # the last of those that only INSERTION tells apart
                    best = q
            self.best[state] = best

    cdef int accumulate(
        self, Py_ssize_t q, int32_t word, double mass, double begin, double end
    ) except -1 nogil:
        cdef vector[Entry]* entries = &self.entries[q - 1]
        cdef size_t index = 0
        while index < entries.size() and entries[0][index].word != word:
            index += 1
        if index == entries.size():
            entries.resize(index + 1)
        cdef Entry* entry = &entries[0][index]
        entry.slot, entry.word = q - 1, word
        entry.posterior += mass
        entry.begin += mass * begin
        entry.end += mass * end
        return 0

    cdef int backward(self) except -1 nogil:
        """Send a unit of probability back along the moves that `forward` chose."""
        cdef Py_ssize_t state, source, arc, q, low, stop
        cdef double* mass
        cdef double* source_mass
        cdef double flow
        self.mass[self.mass.size() - 1] = 1.0
        for state in range(self.frame.shape[0] - 1, 0, -1):
            mass, low = self.row(self.mass, state), self.low[state]
            stop = low + self.width
            while stop > low + 1 and mass[stop - 1] == 0:
                stop -= 1
            for arc in range(self.first_in[state], self.first_in[state + 1]):
                source = self.source[arc]
                source_mass = self.row(self.mass, source)
                self.align_arc(arc, stop, True)
                flow = 0
                for q in range(stop - 1, self.low[source] - 1, -1):
                    if q >= low:
                        flow += self.share[arc] * mass[q]
                    if flow == 0:
                        continue
                    if self.move[q] == SKIP:
                        self.accumulate(q, 0, flow, self.frame[state], self.frame[state])
                        continue
                    if self.move[q] == FILL:
                        self.accumulate(q, self.word[arc], flow, self.frame[source], self.frame[state])
                        source_mass[q - 1] += flow
                    else:
                        source_mass[q] += flow
                    flow = 0
        flow = 0
        for q in range(self.width - 1, 0, -1):
            flow += self.mass[q]
            if flow > 0:
                self.accumulate(q, 0, flow, 0, 0)
        return 0
