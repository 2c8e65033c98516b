"""Expands lattices by the histories of language models, one wave of states at a time.

A node is a lattice state with a history. The history is a column of numbers that only the caller understands;
nodes merge when its first `key_size` numbers agree, and keep the column of the cheapest way in. Wave w holds
the states whose longest path from the start has w arcs, so a node is expanded after all ways into it.

An arc's estimate is forward[node] + heuristic[arc] + backward[target], as in A*. With a beam, an arc is
followed only if that is within the beam of the best estimate of any node still to be expanded.

Several lattices advance together, which makes the caller's batches large and changes no result.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.algorithm cimport equal, nth_element
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrays cimport int_array
from bits cimport mix
from lattice_view cimport LatticeView, view_of
from numbering cimport Numbering, number_of

cdef int64_t LEAST_ARCS_IN_A_WAVE = 100  # keeps the search sound in a very long lattice


cdef struct Query:
    int32_t lattice
    int32_t node
    int32_t arc


cdef cppclass Expansion:
    LatticeView view
    const double* cost  # of each arc before rescoring
    const double* heuristic  # an estimate of each arc's cost after rescoring
    const double* backward  # the heuristic cost from each state to the end
    vector[int32_t] wave_of
    vector[vector[int32_t]] waiting  # nodes, by wave
    vector[double] wave_best
    priority_queue[pair[double, int32_t]] frontier  # (minus the best estimate in a wave, that wave)
    # nodes
    Numbering hashes
    vector[int32_t] state, histories
    vector[double] forward
    # arcs
    vector[int32_t] source, target, origin, query


cdef class Search:
    """Call `select` and `extend` in turn until `finished`, then take each lattice's `arcs`."""

    cdef vector[Expansion] expansions
    cdef vector[Query] queries
    cdef vector[double] estimates, ranked
    cdef vector[int32_t] history
    cdef list owners
    cdef Py_ssize_t key_size, width
    cdef int32_t wave, waves, num_selected
    cdef double beam
    cdef int64_t max_arcs
    cdef readonly Py_ssize_t overflowing  # the lattice whose exact expansion passed max_arcs, or -1

    def __init__(self, const int32_t[::1] start, Py_ssize_t key_size, double beam, int64_t max_arcs):
        """A negative beam asks for the exact expansion."""
        self.width = start.shape[0]
        self.history.assign(&start[0], &start[0] + self.width)
        self.key_size = key_size
        self.beam = beam
        self.max_arcs = max_arcs
        self.overflowing = -1
        self.owners = []

    def add(self, lattice, const double[::1] cost, const double[::1] heuristic, const double[::1] backward):
        """Add a lattice, before the first wave."""
        self.owners.append((lattice, cost, heuristic, backward))
        self.expansions.resize(self.expansions.size() + 1)
        cdef Expansion* lat = &self.expansions.back()
        cdef int32_t state, arc, target
        lat.view = view_of(lattice)
        lat.cost = &cost[0]
        lat.heuristic = &heuristic[0]
        lat.backward = &backward[0]
        lat.wave_of.resize(lat.view.states + 1)
        for state in range(lat.view.states):
            for arc in range(lat.view.arc_start[state], lat.view.arc_start[state + 1]):
                target = lat.view.target[arc]
                lat.wave_of[target] = max(lat.wave_of[target], lat.wave_of[state] + 1)
        self.waves = max(self.waves, lat.wave_of.back())
        lat.waiting.resize(lat.wave_of.back() + 1)
        lat.wave_best.resize(lat.wave_of.back() + 1, INFINITY)
        self.reach(lat, 0, 0)

    @property
    def finished(self):
        return self.wave >= self.waves

    def select(self):
        """The next wave: (histories[width, nodes], each arc's node, each arc's word or -1 for the end)."""
        cdef vector[int32_t] histories, nodes, words
        cdef Expansion* lat
        cdef Query query, previous = Query(-1, -1, -1)
        cdef const int32_t* history
        cdef int32_t index, count = 0
        cdef bint is_end
        with nogil:
            self.queries.clear()
            for index in range(<int32_t>self.expansions.size()):
                if self.wave < self.expansions[index].wave_of.back() and self.overflowing < 0:
                    self.choose_arcs(index)
            for query in self.queries:
                lat = &self.expansions[query.lattice]
                if query.lattice != previous.lattice or query.node != previous.node:
                    history = &lat.histories[query.node * self.width]
                    histories.insert(histories.end(), history, history + self.width)
                    count += 1
                previous = query
                nodes.push_back(count - 1)
                is_end = lat.view.target[query.arc] == lat.view.states
                words.push_back(-1 if is_end else lat.view.word[query.arc])
        columns = np.ascontiguousarray(int_array(histories).reshape(-1, self.width).T)
        return columns, int_array(nodes), int_array(words)

    cdef int choose_arcs(self, int32_t index) except -1 nogil:
        """Queue the arcs of this wave that lie within the beam, best first as far as the budget goes."""
        cdef Expansion* lat = &self.expansions[index]
        cdef size_t first = self.queries.size()
        cdef int64_t budget = self.max_arcs - <int64_t>lat.source.size()
        cdef int32_t node, arc
        cdef double estimate, limit = INFINITY
        if self.beam >= 0:
            while lat.frontier.top().second < self.wave:
                lat.frontier.pop()
            limit = self.beam - lat.frontier.top().first
        self.estimates.clear()
        for node in lat.waiting[self.wave]:
            for arc in range(lat.view.arc_start[lat.state[node]], lat.view.arc_start[lat.state[node] + 1]):
                # In this order the best node's best arc rounds to that node's own estimate, and so survives.
                estimate = lat.forward[node] + (lat.heuristic[arc] + lat.backward[lat.view.target[arc]])
                if estimate <= limit:
                    self.queries.push_back(Query(index, node, arc))
                    self.estimates.push_back(estimate)
            if self.beam < 0 and <int64_t>self.estimates.size() > budget:
                self.overflowing = index
                return 0
        if self.beam >= 0:
            self.keep_best(first, max(budget // (lat.wave_of.back() - self.wave), LEAST_ARCS_IN_A_WAVE))
        return 0

    cdef int keep_best(self, size_t first, int64_t count) except -1 nogil:
        """Cut the queries from `first` on to the best `count`, in their order."""
        if <int64_t>self.estimates.size() <= count:
            return 0
        self.ranked = self.estimates
        nth_element(self.ranked.begin(), self.ranked.begin() + count, self.ranked.end())
        cdef double limit = self.ranked[count]
        cdef int64_t ties = 0
        cdef size_t i, kept = first
        for i in range(<size_t>count):
            ties += self.ranked[i] == limit
        for i in range(self.estimates.size()):
            if self.estimates[i] < limit or (self.estimates[i] == limit and ties > 0):
                ties -= self.estimates[i] == limit
                self.queries[kept] = self.queries[first + i]
                kept += 1
        self.queries.resize(kept)
        return 0

    def lattice_of(self, size_t selected):
        """The lattice that a selected arc belongs to."""
        return self.queries.at(selected).lattice

    def extend(self, const int32_t[:, ::1] histories, const double[::1] change):
        """Follow the selected arcs, given the history after each and the finite change in its cost."""
        cdef Expansion* lat
        cdef Query query
        cdef Py_ssize_t i, row
        cdef int32_t node
        with nogil:
            for i in range(<Py_ssize_t>self.queries.size()):
                query = self.queries[i]
                lat = &self.expansions[query.lattice]
                for row in range(self.width):
                    self.history[row] = histories[row, i]
                node = self.reach(
                    lat, lat.view.target[query.arc], lat.forward[query.node] + lat.cost[query.arc] + change[i]
                )
                lat.source.push_back(query.node)
                lat.target.push_back(node if lat.state[node] < lat.view.states else -1)
                lat.origin.push_back(query.arc)
                lat.query.push_back(self.num_selected + i)
        self.num_selected += self.queries.size()
        self.wave += 1

    cdef int32_t reach(self, Expansion* lat, int32_t state, double forward) except -1 nogil:
        """The node of `state` and `self.history`, made or improved as need be."""
        cdef int32_t node = self.number_node(lat, state), wave = lat.wave_of[state]
        cdef Py_ssize_t row
        if <size_t>node == lat.state.size():
            lat.state.push_back(state)
            lat.forward.push_back(forward)
            lat.histories.insert(lat.histories.end(), self.history.begin(), self.history.end())
            lat.waiting[wave].push_back(node)
        elif forward < lat.forward[node]:
            lat.forward[node] = forward
            for row in range(self.key_size, self.width):
                lat.histories[node * self.width + row] = self.history[row]
        if forward + lat.backward[state] < lat.wave_best[wave]:
            lat.wave_best[wave] = forward + lat.backward[state]
            lat.frontier.push(pair[double, int32_t](-lat.wave_best[wave], wave))
        return node

    cdef inline int32_t number_node(self, Expansion* lat, int32_t state) except -1 nogil:
        """The number of the node of `state` and `self.history`: the next one if there is no such node."""
        cdef const int32_t* key = self.history.data()
        cdef const int32_t* known
        cdef uint64_t code = mix(0, state)
        cdef Py_ssize_t row, node
        for row in range(self.key_size):
            code = mix(code, key[row])
        while True:
            node = number_of(&lat.hashes, code)
            if <size_t>node == lat.state.size():
                return node
            known = &lat.histories[node * self.width]
            if lat.state[node] == state and equal(key, key + self.key_size, known):
                return node
            code += 1  # another node has this hash

    def arcs(self, Py_ssize_t index):
        """For each new arc: (source, target or -1, the arc it copies, its place among all selected)."""
        cdef Expansion* lat = &self.expansions.at(index)
        return int_array(lat.source), int_array(lat.target), int_array(lat.origin), int_array(lat.query)
