"""From stored frames to the features of the log-linear model."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector
from product cimport TILE_COLUMNS, multiply_tile
from rows cimport blocks, load_part, prefetch_row, store_part
from vector cimport LANES, TILE_ROWS, splat, vfloat

cdef enum:
    RUN = 12  # frames that share a transform, so that it is fetched once for them all

COLUMN_MULTIPLE = TILE_COLUMNS


def project(
    const float[::1] source, const int64_t[::1] starts, const float[:, :, ::1] transforms, int64_t seed,
    float[:, ::1] out,
):
    """out[i] = [source[starts[i]:][:window], 1] @ transforms[(seed + i) // RUN % len(transforms)]

    The transforms' columns are padded to a multiple of COLUMN_MULTIPLE.
    """
    cdef Py_ssize_t frames = starts.shape[0], dim = out.shape[1]
    cdef Py_ssize_t depth = transforms.shape[1], padded = transforms.shape[2], window = depth - 1
    cdef vector[float] windows = vector[float](TILE_ROWS * depth, 1)
    cdef vector[float] tile = vector[float](TILE_ROWS * padded)
    cdef Py_ssize_t first = 0, count, i, panel
    cdef const float *transform
    with nogil:
        while first < frames:
            count = min(<Py_ssize_t>TILE_ROWS, frames - first, RUN - (seed + first) % RUN)
            transform = &transforms[(seed + first) // RUN % transforms.shape[0], 0, 0]
            for i in range(count):
                memcpy(&windows[i * depth], &source[starts[first + i]], window * sizeof(float))
                if first + i + RUN < frames:
                    prefetch_row(&source[starts[first + i + RUN]], window)
            for panel in range(blocks(dim, TILE_COLUMNS)):
                multiply_tile[float](
                    windows.data(), depth, 1, transform + panel * TILE_COLUMNS, padded, depth,
                    &tile[panel * TILE_COLUMNS], padded, False,
                )
            for i in range(count):
                memcpy(&out[first + i, 0], &tile[i * padded], dim * sizeof(float))
            first += count


def products(const float[:, ::1] inputs, float[:, ::1] out, Py_ssize_t column):
    """Writes x[i] * x[j] for every i <= j to each row of `out`, from `column` on."""
    cdef Py_ssize_t dim = inputs.shape[1], frame, i, block, at, length
    cdef const float *x
    cdef float *target
    with nogil:
        for frame in range(inputs.shape[0]):
            x, target = &inputs[frame, 0], &out[frame, column]
            for i in range(dim):
                length = dim - i
                for block in range(blocks(length, LANES)):
                    at = block * LANES
                    store_part(target, at, length, splat(x[i]) * load_part(x + i, at, length, 0))
                target += length


def standardise(float[:, ::1] rows, const float[::1] mean, const float[::1] scale):
    """rows = (rows - mean) * scale"""
    cdef Py_ssize_t length = rows.shape[1], frame, block, at
    cdef vfloat centred
    with nogil:
        for frame in range(rows.shape[0]):
            for block in range(blocks(length, LANES)):
                at = block * LANES
                centred = load_part(&rows[frame, 0], at, length, 0) - load_part(&mean[0], at, length, 0)
                store_part(&rows[frame, 0], at, length, centred * load_part(&scale[0], at, length, 0))
