"""The sums from which each class's mean and covariance follow."""

from libc.stdint cimport int64_t
from libcpp.vector cimport vector
from product cimport TILE_COLUMNS, multiply_tile
from rows cimport blocks, round_up
from vector cimport TILE_ROWS

cdef enum:
    GROUP = 128  # frames whose products are summed in float32, about their own mean so that nothing cancels


def add(
    const float[:, ::1] inputs, const int64_t[::1] order, const int64_t[::1] bounds, double[:, ::1] sums,
    double[:, :, ::1] squares, Py_ssize_t part, Py_ssize_t parts,
):
    """For each x of inputs[order[bounds[c]:bounds[c + 1]]]: sums[c] += x; squares[c % len(squares)] += x x'.

    Only the upper triangles are kept, and only the classes with c % parts == part.
    """
    cdef Py_ssize_t dim = inputs.shape[1], padded = round_up(dim, TILE_COLUMNS)
    cdef vector[float] centred = vector[float](GROUP * padded + TILE_ROWS)
    cdef vector[float] tile = vector[float](TILE_ROWS * padded)
    cdef vector[double] means = vector[double](dim)
    cdef Py_ssize_t c = part, first, count, k, block, top, panel, i, j
    cdef const float *x
    cdef double *row
    cdef double *mean = means.data()
    cdef double total
    with nogil:
        while c < sums.shape[0]:
            first = bounds[c]
            while first < bounds[c + 1]:
                count = min(<Py_ssize_t>GROUP, bounds[c + 1] - first)
                means.assign(dim, 0)
                for k in range(count):
                    x = &inputs[order[first + k], 0]
                    for j in range(dim):
                        mean[j] += x[j]
                for j in range(dim):
                    sums[c, j] += mean[j]
                    mean[j] /= count
                for k in range(count):
                    x = &inputs[order[first + k], 0]
                    for j in range(dim):
                        centred[k * padded + j] = <float>(x[j] - mean[j])
                for block in range(blocks(dim, TILE_ROWS)):
                    top = block * TILE_ROWS
                    for panel in range(top // TILE_COLUMNS, padded // TILE_COLUMNS):
                        multiply_tile[float](
                            &centred[top], 1, padded, &centred[panel * TILE_COLUMNS], padded, count,
                            &tile[panel * TILE_COLUMNS], padded, False,
                        )
                    for i in range(top, min(top + TILE_ROWS, dim)):
                        row, x = &squares[c % squares.shape[0], i, 0], &tile[(i - top) * padded]
                        total = count * mean[i]
                        for j in range(i, dim):
                            row[j] += x[j] + total * mean[j]
                first += count
            c += parts
