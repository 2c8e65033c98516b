"""Pruned determinization of a lattice on its words, keeping the best alignment of each word sequence.

A state of the result is a subset: the input states that some word sequence leads to, each with the costs and
the transition-ids that have not been written to an arc yet. Subsets are expanded in the order of their first
input state. Every way into a subset is then known before it is expanded, so its forward cost is exact, it can
be freed at once, and the result comes out topologically sorted.
"""

from cython.operator cimport dereference, preincrement
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libcpp.algorithm cimport nth_element, reverse, sort
from libcpp.map cimport multimap
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from bits cimport lowest_bit, mix
from lattice_arcs cimport ArcList, add_arc, lattice_arrays
from lattice_view cimport LatticeView, arc_cost, backward_pass, view_of

include "determinize_strings.pxi"
include "determinize_budget.pxi"
include "determinize_subset.pxi"

cdef double DELTA = 1.0 / 1024  # costs closer than this count as equal, as in OpenFst
cdef double NARROWING = 0.75


cdef class Determinizer:
    cdef LatticeView input
    cdef int32_t end
    cdef double scale, beam, widest_excess
    cdef readonly double narrowest_beam
    cdef int32_t narrow_until
    cdef Budget budget

    cdef vector[double] backward
    cdef vector[float] excess  # by arc: of its best path over the best of all
    cdef Queue pending
    cdef Strings strings
    cdef ArcList output  # until the end, its targets are the numbers of subsets
    cdef vector[int32_t] output_state  # by subset: its place in the order of expansion, or -1
    cdef int32_t expanded

    # The closure in progress: a bit for each state that is reached and not yet left.
    cdef vector[uint64_t] reached
    cdef vector[int32_t] arrival_of  # by state
    cdef vector[Arrival] arrivals
    cdef vector[Element] exits
    cdef int32_t lowest, highest

    def run(self, lattice, double beam, double acoustic_scale, size_t max_pending, int64_t spare_work):
        """The fields of the resulting Lattice. Call it once."""
        cdef Subset subset
        cdef size_t arc
        cdef int32_t target
        self.input = view_of(lattice)
        self.end = self.input.states
        self.scale, self.beam, self.narrowest_beam = acoustic_scale, beam, beam
        self.budget.start(spare_work)
        with nogil:
            self.forward_backward()
            self.reached.resize(self.end // 64 + 1)
            self.arrival_of.resize(self.end + 1)
            self.lowest, self.highest = INT32_MAX, 0
            self.strings.restart(subset.nodes)
            self.arrive(Element(0, 0, 0, 0), -1)
            self.close()
            if not self.exits.empty():
                self.enqueue(0, 0)
            while not self.pending.empty():
                self.take_next(subset)
                if subset.elements[0].state > self.narrow_until:
                    self.beam = beam
                self.expand(subset)
                if self.pending.size() > max_pending:
                    self.drop_worse_half()
            for arc in range(self.output.target.size()):
                if self.output.target[arc] >= 0:
                    target = self.output_state[self.output.target[arc]]
                    self.output.target[arc] = target if target >= 0 else self.expanded  # a state with no arcs
        return lattice_arrays(&self.output, self.expanded + 1, 0)

    cdef inline double cost(self, const Element& element) noexcept nogil:
        return element.graph + self.scale * element.acoustic

    cdef inline bint inside(self, double excess) noexcept nogil:
        return excess < self.beam + DELTA

    cdef int forward_backward(self) except -1 nogil:
        """excess[arc] = forward[source] + cost[arc] + backward[target] - backward[start]"""
        cdef vector[double] forward = vector[double](self.end + 1, INFINITY)
        cdef int32_t state, arc, target
        cdef double through
        self.backward.resize(self.end + 1, INFINITY)
        self.excess.resize(self.input.arcs)
        backward_pass[double](self.input, self.scale, False, self.backward.data())
        forward[0] = 0
        for state in range(self.end):  # with the forward pass, to read the arcs once less
            for arc in range(self.input.arc_start[state], self.input.arc_start[state + 1]):
                target = self.input.target[arc]
                through = forward[state] + arc_cost[double](self.input, self.scale, arc)
                forward[target] = min(forward[target], through)
                self.excess[arc] = through + self.backward[target] - self.backward[0]
                if self.excess[arc] < INFINITY:
                    self.widest_excess = max(self.widest_excess, self.excess[arc])
        return 0

    cdef void take_next(self, Subset& subset) noexcept nogil:
        cdef Subset* first = &dereference(self.pending.begin()).second
        subset.elements.swap(first.elements)
        subset.nodes.swap(first.nodes)
        subset.number, subset.forward = first.number, first.forward
        self.pending.erase(self.pending.begin())

    cdef int expand(self, Subset& subset) except -1 nogil:
        """Write the subset's arcs: one for each word inside the beam, and one to the end if it is final."""
        cdef vector[pair[IntPair, int32_t]] choices  # (word, arc), element
        cdef Element element
        cdef size_t i, first = 0, last
        cdef int32_t state, arc, word
        cdef double best
        self.output_state[subset.number] = self.expanded
        self.strings.restart(subset.nodes)
        for i in range(subset.elements.size()):
            state = subset.elements[i].state
            if state < self.end:
                for arc in range(self.input.arc_start[state], self.input.arc_start[state + 1]):
                    if self.input.word[arc] != 0 and self.inside(self.excess[arc]):
                        choices.push_back(pair[IntPair, int32_t](IntPair(self.input.word[arc], arc), i))
        sort(choices.begin(), choices.end())

        while first < choices.size():
            word, last, best = choices[first].first.first, first, INFINITY
            while last < choices.size() and choices[last].first.first == word:
                element = self.follow(subset.elements[choices[last].second], choices[last].first.second)
                best = min(best, self.cost(element) + self.backward[element.state])
                last += 1
            if self.inside(subset.forward + best - self.backward[0]):
                for i in range(first, last):
                    arc = choices[i].first.second
                    self.arrive(self.follow(subset.elements[choices[i].second], arc), arc)
                self.close()
                self.write_arc(word, subset.forward)
                self.strings.forget_new()
                if self.budget.is_spent(subset.elements[0].state):
                    self.narrow(NARROWING * min(self.beam, self.widest_excess))
            first = last

        element = subset.elements.back()
        if element.state == self.end and self.inside(subset.forward + self.cost(element) - self.backward[0]):
            self.strings.spell(element.node, self.output.ids)
            add_arc(&self.output, self.expanded, -1, 0, element.graph, element.acoustic)
        self.expanded += 1
        return 0

    cdef inline Element follow(self, Element element, int32_t arc) noexcept nogil:
        return Element(self.input.target[arc], element.node, element.graph + self.input.graph[arc],
                       element.acoustic + self.input.acoustic[arc])

    cdef inline int arrive(self, Element element, int32_t arc) except -1 nogil:
        cdef int32_t state = element.state
        cdef uint64_t bit = <uint64_t> 1 << (state & 63)
        cdef Arrival* known
        cdef Arrival arrival
        arrival.origin, arrival.arc = element, arc
        if self.reached[state >> 6] & bit:
            known = &self.arrivals[self.arrival_of[state]]
            if self.cost(element) < self.cost(known.origin):
                known[0] = arrival
        else:
            self.reached[state >> 6] |= bit
            self.arrival_of[state] = self.arrivals.size()
            self.arrivals.push_back(arrival)
            self.lowest, self.highest = min(self.lowest, state), max(self.highest, state)
        return 0

    cdef int close(self) except -1 nogil:
        """Follow the arcs without words. `exits` become the states with a word arc, and the end."""
        cdef int32_t group = self.lowest >> 6, state, arc, i
        cdef Element element
        cdef bint is_exit
        self.exits.clear()
        while group <= self.highest >> 6:
            if self.reached[group] == 0:
                group += 1
                continue
            state = group * 64 + lowest_bit(self.reached[group])
            self.reached[group] &= self.reached[group] - 1
            element = self.arrivals[self.arrival_of[state]].origin
            arc = self.arrivals[self.arrival_of[state]].arc
            if arc >= 0:
                for i in range(self.input.id_start[arc], self.input.id_start[arc + 1]):
                    element.node = self.strings.extend(element.node, self.input.transition_ids[i])
            is_exit = state == self.end
            if not is_exit:
                for arc in range(self.input.arc_start[state], self.input.arc_start[state + 1]):
                    if not self.inside(self.excess[arc]):
                        continue
                    if self.input.word[arc] == 0:
                        self.arrive(self.follow(element, arc), arc)
                    else:
                        is_exit = True
            if is_exit:
                self.exits.push_back(element)
        self.budget.spend(self.arrivals.size() + self.strings.nodes.size(), self.highest)
        self.arrivals.clear()
        self.lowest, self.highest = INT32_MAX, 0
        return 0

    cdef int write_arc(self, int32_t word, double forward) except -1 nogil:
        """Move what the exits share, the least cost and the start of their strings, to an arc."""
        if self.exits.empty():  # rounding at the very edge of the beam
            return 0
        cdef Element best = self.exits[0]
        cdef size_t i
        for i in range(self.exits.size()):
            if self.cost(self.exits[i]) < self.cost(best):
                best = self.exits[i]
        for i in range(self.exits.size()):
            self.exits[i].graph -= best.graph
            self.exits[i].acoustic -= best.acoustic
        cdef int32_t target = self.enqueue(forward + self.cost(best), INT32_MAX)
        return add_arc(&self.output, self.expanded, target, word, best.graph, best.acoustic)

    cdef int32_t enqueue(self, double forward, int32_t longest_prefix) except -1 nogil:
        """The number of the subset that the exits form. Their strings' shared start goes to the output."""
        cdef size_t i
        cdef uint64_t fingerprint = 0
        cdef Element* element
        for i in range(self.exits.size()):
            longest_prefix = min(longest_prefix, self.strings.keep(self.exits[i].node))
        self.strings.split_prefix(longest_prefix, self.output.ids)
        for i in range(self.exits.size()):
            element = &self.exits[i]
            element.node = self.strings.renumbered[element.node]
            fingerprint = mix(mix(fingerprint, element.state), self.strings.hashes[element.node])

        cdef pair[Key, Subset] entry
        entry.first = Key(self.exits[0].state, fingerprint)
        cdef multimap[Key, Subset].iterator place = self.pending.lower_bound(entry.first)
        cdef Subset* subset
        while place != self.pending.end() and dereference(place).first == entry.first:
            subset = &dereference(place).second
            if self.has_exits(subset.elements):
                subset.forward = min(subset.forward, forward)
                return subset.number
            preincrement(place)

        subset = &dereference(self.pending.insert(entry)).second
        subset.elements, subset.nodes = self.exits, self.strings.remainder
        subset.number, subset.forward, subset.backward = self.output_state.size(), forward, INFINITY
        self.output_state.push_back(-1)
        for i in range(self.exits.size()):
            element = &self.exits[i]
            subset.backward = min(subset.backward, self.cost(element[0]) + self.backward[element.state])
        return subset.number

    cdef bint has_exits(self, vector[Element]& elements) noexcept nogil:
        cdef size_t i
        if elements.size() != self.exits.size():
            return False
        for i in range(elements.size()):
            if (elements[i].state != self.exits[i].state
                    or fabs(elements[i].graph - self.exits[i].graph) > DELTA
                    or fabs(elements[i].acoustic - self.exits[i].acoustic) * self.scale > DELTA):
                return False
        return True

    cdef void narrow(self, double beam) noexcept nogil:
        """Until the search has passed all that it has reached so far."""
        self.beam, self.narrow_until = min(self.beam, max(beam, 0)), self.budget.furthest
        self.narrowest_beam = min(self.narrowest_beam, self.beam)

    cdef int drop_worse_half(self) except -1 nogil:
        cdef vector[Rank] ranks
        cdef multimap[Key, Subset].iterator place = self.pending.begin()
        while place != self.pending.end():
            ranks.push_back(self.rank(dereference(place).second))
            preincrement(place)
        cdef size_t last = (ranks.size() - 1) // 2
        nth_element(ranks.begin(), ranks.begin() + last, ranks.end())
        self.narrow(ranks[last].first)
        place = self.pending.begin()
        while place != self.pending.end():
            if ranks[last] < self.rank(dereference(place).second):
                place = self.pending.erase(place)
            else:
                preincrement(place)
        return 0

    cdef inline Rank rank(self, const Subset& subset) noexcept nogil:
        return Rank(subset.forward + subset.backward - self.backward[0], subset.number)
