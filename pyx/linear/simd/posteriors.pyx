"""The softmax over each row of scores, and the errors p(class) - [class is the label] that train it."""

from libc.math cimport INFINITY, logf
from libc.stdint cimport int32_t
from libcpp.vector cimport vector
from rows cimport blocks, load_part, store_part
from vector cimport LANES, exponential, load, max_lanes, maximum, splat, store, sum_lanes, vfloat

cdef enum:
    SPAN = 32  # classes that the sampler steps over at once

# Smaller terms vanish in the sum anyway, and would make slow subnormal products in the gradient.
cdef float LOWEST_EXPONENT = -40


cdef inline float largest(const float *scores, Py_ssize_t classes) noexcept nogil:
    cdef vfloat most = splat(-INFINITY)
    cdef Py_ssize_t block
    for block in range(blocks(classes, LANES)):
        most = maximum(most, load_part(scores, block * LANES, classes, -INFINITY))
    return max_lanes(most)


cdef inline float exponentiate(
    const float *scores, Py_ssize_t classes, float shift, float *terms, float *span_sums
) noexcept nogil:
    """terms = exp(scores - shift), padded to whole spans. Returns their sum."""
    cdef Py_ssize_t span, block, at
    cdef vfloat term, span_sum, total = splat(0), lowest = splat(LOWEST_EXPONENT)
    for span in range(blocks(classes, SPAN)):
        span_sum = splat(0)
        for block in range(SPAN // LANES):
            at = span * SPAN + block * LANES
            term = exponential(maximum(lowest, load_part(scores, at, classes, -INFINITY) - splat(shift)))
            store(terms + at, term)
            span_sum = span_sum + term
        total = total + span_sum
        if span_sums:
            span_sums[span] = sum_lanes(span_sum)
    return sum_lanes(total)


def log_softmax(float[:, ::1] scores):
    """Turns scores into log posteriors."""
    cdef Py_ssize_t classes = scores.shape[1], frame, c
    cdef vector[float] terms = vector[float](classes + SPAN)
    cdef float shift, log_total
    cdef float *row
    with nogil:
        for frame in range(scores.shape[0]):
            row = &scores[frame, 0]
            shift = largest(row, classes)
            log_total = logf(exponentiate(row, classes, shift, terms.data(), NULL))
            for c in range(classes):
                row[c] = row[c] - shift - log_total


def errors(float[:, ::1] scores, const int32_t[::1] labels):
    """Turns scores into errors, and returns the sum of -log p(label)."""
    cdef Py_ssize_t classes = scores.shape[1], frame, block
    cdef vector[float] terms = vector[float](classes + SPAN)
    cdef double loss = 0
    cdef float shift, total
    cdef float *row
    with nogil:
        for frame in range(scores.shape[0]):
            row = &scores[frame, 0]
            shift = largest(row, classes)
            total = exponentiate(row, classes, shift, terms.data(), NULL)
            loss += <double>shift - row[labels[frame]] + logf(total)
            for block in range(blocks(classes, LANES)):
                store_part(row, block * LANES, classes, load(&terms[block * LANES]) * splat(1 / total))
            row[labels[frame]] -= 1
    return loss


def sample_errors(
    const float[:, ::1] scores, const int32_t[::1] labels, const float[::1] phases,
    int32_t[:, ::1] classes_out, float[:, ::1] errors_out,
):
    """Sparse errors whose mean, over phases uniform on [0, 1), is the exact error.

    This is systematic sampling: draw k of n falls at (k + phase) / n of the cumulated posteriors, and gives
    its class 1 / n. n is one less than the outputs have columns. A row lists the label first, and -1 in
    unused places.
    """
    cdef Py_ssize_t classes = scores.shape[1], spans = blocks(classes, SPAN), draws = classes_out.shape[1] - 1
    cdef vector[float] terms = vector[float](classes + SPAN)
    cdef vector[float] span_sums = vector[float](spans)
    cdef Py_ssize_t frame, draw, span, c, last, used, place
    cdef float total, position, before_span, before_class, share = 1.0 / draws
    cdef const float *row
    with nogil:
        for frame in range(scores.shape[0]):
            row = &scores[frame, 0]
            total = exponentiate(row, classes, largest(row, classes), terms.data(), span_sums.data())
            classes_out[frame, :] = -1
            classes_out[frame, 0], errors_out[frame, 0] = labels[frame], -1
            span = c = used = 0
            before_span = before_class = 0
            for draw in range(draws):
                position = (draw + phases[frame]) * share * total
                while before_span + span_sums[span] <= position and span < spans - 1:
                    before_span += span_sums[span]
                    span += 1
                    c, before_class = span * SPAN, before_span
                last = min((span + 1) * SPAN, classes) - 1
                while before_class + terms[c] <= position and c < last:
                    before_class += terms[c]
                    c += 1
                if c != labels[frame] and c != classes_out[frame, used]:
                    used += 1
                    classes_out[frame, used], errors_out[frame, used] = c, 0
                place = 0 if c == labels[frame] else used
                errors_out[frame, place] += share
