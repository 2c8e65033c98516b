"""The loops in reading Kaldi's compressed matrices and OpenFst's files."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from fst_arc cimport Arc

import numpy as np

cdef packed struct VectorState:  # followed by its arcs
    float final
    int64_t arcs


def interpolate_quartiles(const float[:, ::1] quartiles, const uint8_t[:, ::1] codes):
    """Decodes `CM`: in each column the codes 0, 64, 192 and 255 stand for its four quartiles."""
    matrix = np.empty((codes.shape[1], codes.shape[0]), np.float32)
    cdef float[:, ::1] out = matrix
    cdef float values[256]
    cdef const float *at
    cdef Py_ssize_t column, row
    cdef int code
    with nogil:
        for column in range(codes.shape[0]):
            at = &quartiles[column, 0]
            for code in range(65):
                values[code] = at[0] + (at[1] - at[0]) * code * (1 / 64.0)
            for code in range(65, 193):
                values[code] = at[1] + (at[2] - at[1]) * (code - 64) * (1 / 128.0)
            for code in range(193, 256):
                values[code] = at[2] + (at[3] - at[2]) * (code - 192) * (1 / 63.0)
            for row in range(codes.shape[1]):
                out[row, column] = values[codes[column, row]]
    return matrix


def vector_fst(const uint8_t[::1] data, int64_t states):
    """Final weights, arc offsets and the arcs' bytes; None if the data do not hold that many states."""
    cdef int64_t arc_bytes = data.shape[0] - states * <int64_t>sizeof(VectorState)
    if arc_bytes < 0:
        return None
    finals, starts = np.empty(states, np.float32), np.zeros(states + 1, np.int64)
    arcs = np.empty(arc_bytes, np.uint8)
    cdef float[::1] final = finals
    cdef int64_t[::1] start = starts
    cdef uint8_t[::1] out = arcs
    cdef const uint8_t *at = &data[0]
    cdef const VectorState *state
    cdef int64_t s, most_arcs = arc_bytes // sizeof(Arc)
    for s in range(states):
        state = <const VectorState *>at
        if not 0 <= state.arcs <= most_arcs - start[s]:
            return None
        final[s] = state.final
        start[s + 1] = start[s] + state.arcs
        memcpy(&out[start[s] * sizeof(Arc)], at + sizeof(VectorState), state.arcs * sizeof(Arc))
        at += sizeof(VectorState) + state.arcs * sizeof(Arc)
    return finals, starts, arcs[:start[states] * sizeof(Arc)]


def first_bad_arc(const uint8_t[::1] data, int64_t states):
    """The first arc with a negative label, a weight that is no cost or a target that is no state; or -1."""
    cdef const Arc *arcs = <const Arc *>&data[0]
    cdef Py_ssize_t a
    for a in range(data.shape[0] // <Py_ssize_t>sizeof(Arc)):
        if min(arcs[a].ilabel, arcs[a].olabel) < 0 or not arcs[a].weight > -INFINITY:
            return a
        if not 0 <= arcs[a].target < states:
            return a
    return -1
