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

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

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


cdef class SlotAligner:
    """Aligns one lattice to hypotheses.

    The arcs into state s are first_in[s] to first_in[s + 1]; share[a] is the part of the forward
    probability of a's target that comes through a. The last state is the only final one.
    """

    cdef const int32_t[::1] first_in, source, word, frame, slots
    cdef const double[::1] share
    cdef Py_ssize_t band, width
    cdef vector[int32_t] low, best  # per state: where its band starts, and its least risky q
    cdef vector[double] risk, mass, arc_risk
    cdef vector[char] move
    cdef vector[vector[Entry]] entries

    def __init__(self, first_in, source, word, share, frame, band):
        self.first_in, self.source, self.word, self.share, self.frame = first_in, source, word, share, frame
        self.band = band

    def align(self, const int32_t[::1] slots):
        """The expected distance, and records (slot, word, posterior, begin, end) in slot order."""
        cdef Py_ssize_t states = self.frame.shape[0], slot
        cdef vector[Entry] found
        cdef Entry entry
        self.slots = slots
        self.width = min(self.band, slots.shape[0] + 1)
        with nogil:
            self.low.assign(states, 0)
            self.best.assign(states, 0)
            self.risk.assign(states * self.width, 0.0)
            self.mass.assign(states * self.width, 0.0)
            self.arc_risk.resize(slots.shape[0] + 1)
            self.move.resize(slots.shape[0] + 1)
            self.entries.clear()
            self.entries.resize(slots.shape[0])
            self.forward()
            self.backward()
            for slot in range(slots.shape[0]):
                for entry in self.entries[slot]:
                    entry.begin /= entry.posterior
                    entry.end /= entry.posterior
                    found.push_back(entry)
        return self.risk.back(), np.frombuffer((<char*>found.data())[:found.size() * sizeof(Entry)], ENTRY)

    cdef inline double* row(self, vector[double]& table, Py_ssize_t state) noexcept nogil:
        """The state's band, to be indexed by q."""
        return table.data() + state * self.width - self.low[state]

    cdef void align_arc(self, Py_ssize_t arc, Py_ssize_t stop) noexcept nogil:
        """Fill arc_risk and move for the paths that end in `arc`, for q up to `stop`."""
        cdef Py_ssize_t state = self.source[arc], low = self.low[state], high = low + self.width, q
        cdef const double* before = self.row(self.risk, state)
        cdef const int32_t* slots = &self.slots[0]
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
            move[q] = SKIP if skip < used - TIE else (INSERT if insert < fill - TIE else FILL)
            risk = min(used, skip)
            arc_risk[q] = risk

    cdef void place_band(self, Py_ssize_t state) noexcept nogil:
        """Centre the band on the sources' best q. It never moves back, so every q in it has a path."""
        cdef Py_ssize_t arc, low = 0, highest = self.slots.shape[0] + 1 - self.width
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
                self.align_arc(arc, low + self.width)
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
                self.align_arc(arc, stop)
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
