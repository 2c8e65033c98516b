"""The row-by-row update of an fMLLR transform (Gales, 1998)."""

from libc.math cimport sqrt
from libcpp.vector cimport vector


def update_rows(
    const double[:, :, ::1] inverse_squares, const double[:, ::1] products, double frames,
    double[:, ::1] transform, double[:, ::1] inverse, Py_ssize_t passes,
):
    """Raises frames * log det A + sum_i (w_i . k_i - w_i' G_i w_i / 2) over the rows w_i of [A b].

    `inverse_squares` holds each G_i^-1, and `products` each k_i. `inverse` is the transpose of A^-1, and is
    kept so. Its row i, c, is proportional to the cofactors of w_i, whose best value is G_i^-1 (a c + k_i)
    for a root a of a quadratic. The positive root keeps the sign of det A.
    """
    cdef Py_ssize_t dim = transform.shape[0], _pass, i, j
    cdef vector[double] room = vector[double](3 * (dim + 1) + dim * (dim + 1))
    cdef double *cofactors = room.data()
    cdef double *solved = cofactors + dim + 1  # G_i^-1 c
    cdef double *change = solved + dim + 1
    cdef double *least_squares = change + dim + 1  # G_i^-1 k_i for each i
    cdef double square, cross, root, value, ratio
    with nogil:
        for i in range(dim):
            multiply(&inverse_squares[i, 0, 0], &products[i, 0], dim + 1, least_squares + i * (dim + 1))
        for _pass in range(passes):
            for i in range(dim):
                for j in range(dim):
                    cofactors[j] = inverse[i, j]
                multiply(&inverse_squares[i, 0, 0], cofactors, dim + 1, solved)
                square, cross = dot(solved, cofactors, dim), dot(solved, &products[i, 0], dim + 1)
                root = (sqrt(cross * cross + 4 * square * frames) - cross) / (2 * square)
                for j in range(dim + 1):
                    value = root * solved[j] + least_squares[i * (dim + 1) + j]
                    change[j] = value - transform[i, j]
                    transform[i, j] = value
                ratio = 1 + dot(change, cofactors, dim)  # of the new determinant to the old
                for j in range(dim):  # Sherman and Morrison's formula
                    add_scaled(&inverse[j, 0], -dot(&inverse[j, 0], change, dim) / ratio, cofactors, dim)


cdef inline double dot(const double *a, const double *b, Py_ssize_t length) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(length):
        total += a[j] * b[j]
    return total


cdef inline void add_scaled(double *total, double factor, const double *row, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        total[j] += factor * row[j]


cdef inline void multiply(const double *matrix, const double *x, Py_ssize_t size, double *out) noexcept nogil:
    """For a symmetric matrix."""
    cdef Py_ssize_t j
    for j in range(size):
        out[j] = 0
    for j in range(size):
        add_scaled(out, x[j], matrix + j * size, size)
