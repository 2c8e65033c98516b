"""The log-linear model in bytes: its scores, and an SGD step on sparse errors.

Each row of features or weights has its own step size. Features are multiplied by `balance` and weights
divided by it, which shares the range of the columns out between the two. The last column (the constant
feature and the bias) stays in float32.

Four consecutive vectors of floats are packed into the four bytes of one vector of lanes. That permutes the
columns, but both operands alike.
"""

import numpy as np

from bits cimport prefetch
from libc.stdint cimport int32_t
from libcpp.vector cimport vector
from product cimport TILE_COLUMNS, byte_quad, multiply_tile
from rows cimport LINE_FLOATS, blocks, load_part, store_part
from vector cimport (
    FAST_INT8, LANES, TILE_ROWS, TILE_VECTORS, UINT8_LIMIT, load, load_int, max_lanes, maximum, multiply_add,
    round_to_int, shift_right_unsigned, splat, splat_int, store, store_int, sum_lanes, to_float,
    vfloat, vint
)

cdef enum:
    GROUP = 4 * LANES
    ZERO = (UINT8_LIMIT + 1) // 2  # the unsigned byte that stands for a feature of 0

# In a step, a frame with a larger feature is scaled down to this, so that one outlier cannot wreck a class.
cdef float LARGEST_FEATURE = 100

FAST = bool(FAST_INT8)  # whether these scores beat a float32 product on this instruction set


cdef padded(factors):
    return np.concatenate([factors, np.zeros(GROUP, np.float32)])


cdef aligned_zeros(shape, dtype):
    """Loads that straddle cache lines would halve the product's speed."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LINE_FLOATS, dtype)
    first = -memory.ctypes.data // 4 % LINE_FLOATS
    return memory[first:first + size].reshape(shape)


cdef inline float pack(
    const float *row, const float *factors, Py_ssize_t length, float levels, int32_t zero, byte_quad *out,
    float *level_sum,
) noexcept nogil:
    """Rounds row * factors to zero + [-levels, levels] steps, and returns the step."""
    cdef vfloat x, most = splat(1e-20), total = splat(0)
    cdef vint level, packed
    cdef Py_ssize_t block, group, at
    cdef int byte
    for block in range(blocks(length, LANES)):
        x = load_part(row, block * LANES, length, 0) * load(factors + block * LANES)
        most = maximum(most, maximum(x, -x))
    cdef float step = max_lanes(most) / levels
    for group in range(blocks(length, GROUP)):
        packed = splat_int(0)
        for byte in range(4):
            at = group * GROUP + byte * LANES
            level = round_to_int(load_part(row, at, length, 0) * load(factors + at) * splat(1 / step))
            total = total + to_float(level)
            packed = packed | (((level + zero) & 255) << (8 * byte))
        store_int(out + group * LANES, packed)
    level_sum[0] = sum_lanes(total)
    return step


cdef class Features:
    """A batch of quantised features. Threads may fill different rows at once."""

    cdef float[::1] balance, steps
    cdef byte_quad[:, ::1] lanes

    def __init__(self, Py_ssize_t frames, balance):
        self.balance = padded(balance)
        self.steps = np.zeros(frames, np.float32)
        self.lanes = aligned_zeros((frames + TILE_ROWS, blocks(len(balance), GROUP) * LANES), np.int32)

    def fill(self, const float[:, ::1] features, Py_ssize_t first):
        cdef Py_ssize_t i
        cdef float unused
        with nogil:
            for i in range(features.shape[0]):
                self.steps[first + i] = pack(
                    &features[i, 0], &self.balance[0], features.shape[1] - 1, ZERO - 1, ZERO,
                    &self.lanes[first + i, 0], &unused,
                )


cdef class Weights:
    """Quantised parameters, in panels of TILE_COLUMNS classes."""

    cdef float[::1] inverse_balance, steps, offsets, biases
    cdef byte_quad[:, :, ::1] panels
    cdef Py_ssize_t width, depth

    def __init__(self, const float[:, ::1] parameters, balance):
        cdef Py_ssize_t c, panels = blocks(parameters.shape[0], TILE_COLUMNS)
        self.width = parameters.shape[1] - 1
        self.depth = blocks(self.width, GROUP) * LANES
        self.inverse_balance = padded(1 / balance)
        self.steps, self.offsets, self.biases = np.zeros((3, panels * TILE_COLUMNS), np.float32)
        self.panels = aligned_zeros((panels, self.depth, TILE_COLUMNS), np.int32)
        cdef vector[byte_quad] scratch = vector[byte_quad](self.depth)
        with nogil:
            for c in range(parameters.shape[0]):
                self.set_class(c, &parameters[c, 0], scratch.data())

    cdef inline void set_class(self, Py_ssize_t c, const float *row, byte_quad *scratch) noexcept nogil:
        cdef float level_sum
        cdef byte_quad *column = &self.panels[c // TILE_COLUMNS, 0, c % TILE_COLUMNS]
        cdef Py_ssize_t k
        self.steps[c] = pack(row, &self.inverse_balance[0], self.width, 127, 0, scratch, &level_sum)
        self.offsets[c] = ZERO * level_sum
        self.biases[c] = row[self.width]
        for k in range(self.depth):
            column[k * TILE_COLUMNS] = scratch[k]

    def score(self, Features features, Py_ssize_t first, float[:, ::1] out):
        """out[i, c] = parameters[c] . features[first + i]

        In bytes that is step[c] * step[i] * (weight bytes . feature bytes - offset[c]) + bias[c], where the
        offset takes out the ZERO that every feature's byte holds.
        """
        cdef float tile[TILE_ROWS * TILE_COLUMNS]
        cdef Py_ssize_t frames = out.shape[0], classes = out.shape[1], panel, block, top, i, j, c
        cdef vfloat levels, steps, scores
        with nogil:
            for panel in range(self.panels.shape[0]):
                for block in range(blocks(frames, TILE_ROWS)):
                    top = block * TILE_ROWS
                    multiply_tile[byte_quad](
                        &features.lanes[first + top, 0], self.depth, 1, &self.panels[panel, 0, 0],
                        TILE_COLUMNS, self.depth, tile, TILE_COLUMNS, False,
                    )
                    for i in range(min(<Py_ssize_t>TILE_ROWS, frames - top)):
                        for j in range(TILE_VECTORS):
                            c = panel * TILE_COLUMNS + j * LANES
                            levels = load(tile + i * TILE_COLUMNS + j * LANES) - load(&self.offsets[c])
                            steps = load(&self.steps[c]) * splat(features.steps[first + top + i])
                            scores = multiply_add(levels, steps, load(&self.biases[c]))
                            store_part(&out[top + i, 0], c, classes, scores)

    def descend(
        self, float[:, ::1] parameters, const float[:, ::1] anchor, Features features,
        const int32_t[:, ::1] classes, const float[:, ::1] errors, float rate, float bias_share,
        float alpha, Py_ssize_t part, Py_ssize_t parts,
    ):
        """parameters[c] -= rate * (mean of error * features + alpha * (parameters[c] - anchor[c]))

        Changes, and quantises again, one of `parts` interleaved sets of classes, so threads can share a step.
        """
        cdef Py_ssize_t frames = classes.shape[0], places = classes.shape[1], c, frame, place, entry, d
        # The errors of each class form a linked list.
        cdef vector[int32_t] heads = vector[int32_t](parameters.shape[0], -1)
        cdef vector[int32_t] links = vector[int32_t](frames * places)
        cdef vector[byte_quad] scratch = vector[byte_quad](self.depth)
        cdef vector[float] gradient = vector[float](4 * self.depth)
        cdef float error, error_sum, step
        cdef float *row
        with nogil:
            for frame in range(frames):
                for place in range(places):
                    c = classes[frame, place]
                    if c < 0:
                        break
                    links[frame * places + place] = heads[c]
                    heads[c] = frame * places + place
            for c in range(parameters.shape[0]):
                if c // LINE_FLOATS % parts != part:
                    continue
                gradient.assign(gradient.size(), 0)
                entry, error_sum = heads[c], 0
                while entry >= 0:
                    frame, error = entry // places, (&errors[0, 0])[entry] / frames
                    entry = links[entry]
                    step = min(features.steps[frame], LARGEST_FEATURE / ZERO)
                    add_row(
                        gradient.data(), error * step, &features.lanes[frame, 0], self.depth,
                        &features.lanes[max(entry, 0) // places, 0],
                    )
                    error_sum += error
                row = &parameters[c, 0]
                for d in range(self.width):
                    row[d] -= rate * (gradient[d] * self.inverse_balance[d] + alpha * (row[d] - anchor[c, d]))
                row[self.width] -= rate * bias_share * error_sum
                self.set_class(c, row, scratch.data())


cdef inline void add_row(
    float *total, float factor, const byte_quad *lanes, Py_ssize_t depth, const byte_quad *upcoming
) noexcept nogil:
    """total += factor * the levels packed in `lanes`"""
    cdef Py_ssize_t group
    cdef int byte
    cdef vint packed
    cdef vfloat level
    for group in range(depth // LANES):
        packed = load_int(lanes + group * LANES)
        prefetch(upcoming + group * LANES)
        for byte in range(4):
            level = to_float((shift_right_unsigned(packed, 8 * byte) & 255) - <int>ZERO)
            store(total, multiply_add(level, splat(factor), load(total)))
            total += LANES
