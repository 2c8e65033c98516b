# Merging what the ranks of an MPI run have learned, a block of floats at a time. `synced` is an array as it
# was after the last merge. A row of `changes` has a block's change, and after it that change's squared norm.

cdef enum:
    MERGE_LOOKAHEAD = 8

BLOCK = BLOCK_FLOATS


def mark_changed(const float[::1] weights, const float[::1] synced, uint8_t[::1] touched):
    cdef Py_ssize_t block, start
    with nogil:
        for block in range(touched.shape[0]):
            start = block * BLOCK_FLOATS
            touched[block] = 0 != memcmp(
                &weights[start], &synced[start], block_width(block, weights.shape[0]) * sizeof(float)
            )


cdef inline Py_ssize_t block_width(Py_ssize_t block, Py_ssize_t size) noexcept nogil:
    return min(<Py_ssize_t>BLOCK_FLOATS, size - block * BLOCK_FLOATS)


cdef inline void prefetch_block(const float *array, Py_ssize_t block) noexcept nogil:
    prefetch_row(array + block * BLOCK_FLOATS, BLOCK_FLOATS - LINE_FLOATS + 1)


def collect_changes(
    const float[::1] weights, const float[::1] synced, const uint8_t[::1] touched,
    const int64_t[::1] blocks, float[:, ::1] changes,
):
    """A block that this rank has not touched is not read."""
    cdef Py_ssize_t row, start, i, ahead
    cdef float *change
    with nogil:
        for row in range(blocks.shape[0]):
            ahead = blocks[min(row + MERGE_LOOKAHEAD, blocks.shape[0] - 1)]
            if touched[ahead]:
                prefetch_block(&weights[0], ahead)
                prefetch_block(&synced[0], ahead)
            start, change = blocks[row] * BLOCK_FLOATS, &changes[row, 0]
            zero_row(change, BLOCK_FLOATS + 1)
            if touched[blocks[row]]:
                for i in range(block_width(blocks[row], weights.shape[0])):
                    change[i] = weights[start + i] - synced[start + i]
                change[BLOCK_FLOATS] = squared_norm(change, BLOCK_FLOATS)


def apply_changes(float[::1] weights, float[::1] synced, const int64_t[::1] blocks, float[:, ::1] sums):
    """Changes at right angles add up, as they would in one process. Equal ones count once: each rank has
    then made the same repair, and their sum would overshoot. Between the two the factor moves smoothly.
    """
    cdef Py_ssize_t row, start, i, ahead
    cdef float norm, factor
    cdef const float *total
    with nogil:
        for row in range(blocks.shape[0]):
            ahead = blocks[min(row + MERGE_LOOKAHEAD, blocks.shape[0] - 1)]
            prefetch_block(&weights[0], ahead)
            prefetch_block(&synced[0], ahead)
            start, total = blocks[row] * BLOCK_FLOATS, &sums[row, 0]
            norm = squared_norm(total, BLOCK_FLOATS)
            factor = total[BLOCK_FLOATS] / norm if norm > total[BLOCK_FLOATS] else 1
            for i in range(block_width(blocks[row], weights.shape[0])):
                synced[start + i] += factor * total[i]
            copy_row(&weights[start], &synced[start], block_width(blocks[row], weights.shape[0]))
