"""The best path of one lattice under many (acoustic scale, word penalty) settings at once."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.vector cimport vector


def best_words(
    const int32_t[::1] arc_start,
    const int32_t[::1] word,
    const int32_t[::1] target,
    const float[::1] graph,
    const float[::1] acoustic,
    const float[::1] scales,
    const float[::1] penalties,
):
    """For each setting, the word ids of the best path, as the bytes of an int32 array.

    Costs are rounded as between Kaldi's lattice-scale, lattice-add-penalty and
    lattice-best-path, and the first arc wins a tie, so that equal paths fall the same way.
    """
    cdef Py_ssize_t settings = scales.shape[0], end = arc_start.shape[0] - 1, state, arc, k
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
        source.resize(word.shape[0])
        for state in range(end):
            before = &costs[state * settings]
            for arc in range(arc_start[state], arc_start[state + 1]):
                source[arc] = state
                after, last_arc = &costs[target[arc] * settings], &last_arcs[target[arc] * settings]
                is_word, graph_cost, acoustic_cost = word[arc] != 0, graph[arc], acoustic[arc]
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
            if word[arc] != 0:
                first -= 1
                path[first] = word[arc]
            arc = last_arcs[source[arc] * settings + k]
        paths.append((<char*>&path[first])[:(end - first) * sizeof(int32_t)])
    return paths
