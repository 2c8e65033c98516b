"""A gradient that is summed one frame at a time, with the rounding that this brings."""

from rows cimport blocks, load_part, store_part
from vector cimport LANES, multiply_add, splat, vfloat

cdef enum:
    FRAMES = 16  # whose features stay in the first cache
    CLASSES = 8  # whose sums stay in registers


def add(const float[:, ::1] errors, const float[:, ::1] features, float[:, ::1] total):
    """total += outer(errors[t], features[t]) for each frame t in turn, rounding to float32 after each."""
    cdef Py_ssize_t frames = errors.shape[0], classes = errors.shape[1], width = features.shape[1]
    cdef Py_ssize_t stretch, group, block, at, t, i
    cdef Py_ssize_t rows[CLASSES]
    cdef vfloat sums[CLASSES]
    cdef vfloat x
    with nogil:
        for stretch in range(blocks(frames, FRAMES)):
            for group in range(blocks(classes, CLASSES)):
                for i in range(CLASSES):  # past the end, the last class is summed again to the same result
                    rows[i] = min(group * CLASSES + i, classes - 1)
                for block in range(blocks(width, LANES)):
                    at = block * LANES
                    for i in range(CLASSES):
                        sums[i] = load_part(&total[rows[i], 0], at, width, 0)
                    for t in range(stretch * FRAMES, min((stretch + 1) * FRAMES, frames)):
                        x = load_part(&features[t, 0], at, width, 0)
                        for i in range(CLASSES):
                            sums[i] = multiply_add(splat(errors[t, rows[i]]), x, sums[i])
                    for i in range(CLASSES):
                        store_part(&total[rows[i], 0], at, width, sums[i])
