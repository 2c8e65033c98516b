"""The best path of one lattice under many (acoustic scale, word penalty) settings at once."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from lattice_view cimport LatticeView, view_of


def best_words(lattice, const float[::1] scales, const float[::1] penalties):
    """For each setting, the word ids of the best path, as the bytes of an int32 array.

    An arc costs graph + scale * acoustic, plus the penalty if it has a word.
    Costs are rounded as between Kaldi's lattice-scale, lattice-add-penalty and
    lattice-best-path, and the first arc wins a tie, so that equal paths fall the same way.
    """
    cdef LatticeView view = view_of(lattice)
    cdef Py_ssize_t settings = scales.shape[0], end = view.states, state, arc, k
    cdef vector[double] costs
    cdef vector[int32_t] last_arcs, source, path
    cdef const double* before
    cdef double* after
    cdef int32_t* last_arc
    cdef double cost
    cdef float is_word, graph_cost, acoustic_cost
    cdef bint better
    with nogil:
        costs.assign(settings, 0.0)
        costs.resize((end + 1) * settings, INFINITY)
        last_arcs.resize((end + 1) * settings, -1)
        source.resize(view.arcs)
        for state in range(end):
            before = &costs[state * settings]
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                source[arc] = state
                after = &costs[view.target[arc] * settings]
                last_arc = &last_arcs[view.target[arc] * settings]
                is_word, graph_cost, acoustic_cost = view.word[arc] != 0, view.graph[arc], view.acoustic[arc]
                for k in range(settings):
                    cost = before[k] + (
                        <double>(graph_cost + is_word * penalties[k]) + <double>(acoustic_cost * scales[k])
                    )
                    better = cost < after[k]
                    last_arc[k] = <int32_t>arc if better else last_arc[k]
                    after[k] = cost if better else after[k]

    paths = []
    path.resize(end + 1)
    cdef Py_ssize_t first
    for k in range(settings):
        first = end
        arc = last_arcs[end * settings + k]
        while arc >= 0:
            if view.word[arc] != 0:
                first -= 1
                path[first] = view.word[arc]
            arc = last_arcs[source[arc] * settings + k]
        paths.append((<char*>&path[first])[:(end - first) * sizeof(int32_t)])
    return paths
