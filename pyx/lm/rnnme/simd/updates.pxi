# How weights follow their gradients. Threads share the weights and these statistics, without locks.

cdef struct Rates:
    float dense  # Adam, for the cell and the projection
    float rows  # AdaGrad with one sum for a row, for words and classes
    float table  # plain gradient descent, for hashed features
    float decay  # the share of a weight that a step removes
    float mean_correction, square_correction  # of Adam's averages, which start at zero

cdef float ADAM_BETA1 = 0.9
cdef float ADAM_BETA2 = 0.99
cdef float ADAM_EPSILON = 1e-4  # small beside gradients that are summed over a batch


cdef void adam(
    float *weights, const float *gradient, float *moments, Py_ssize_t size, const Rates *rates, float decay
) noexcept nogil:
    """w = (1 - decay) w - rate * m / (sqrt(v) + epsilon), with m and v corrected for their start at zero.

    `moments` holds m, the running means of the gradient, then v, those of its square.
    """
    cdef vfloat slope, mean, square, scale
    cdef vfloat rate = splat(rates.dense * rates.mean_correction), correction = splat(rates.square_correction)
    cdef vfloat beta1 = splat(ADAM_BETA1), beta2 = splat(ADAM_BETA2)
    cdef Py_ssize_t i
    for i from 0 <= i < size by LANES:
        slope = load(gradient + i)
        mean = multiply_add(beta1, load(moments + i) - slope, slope)
        square = multiply_add(beta2, load(moments + size + i) - slope * slope, slope * slope)
        store(moments + i, mean)
        store(moments + size + i, square)
        scale = square_root(square * correction) + splat(ADAM_EPSILON)
        store(weights + i, load(weights + i) * splat(1 - decay) - rate * mean / scale)


cdef inline void adagrad(
    float *row, const float *gradient, Py_ssize_t width, float *squares, float rate, float decay
) noexcept nogil:
    """squares += mean(gradient^2); row = (1 - decay) row - rate * gradient / sqrt(squares)"""
    cdef float total = squares[0] + squared_norm(gradient, width) / width
    cdef vfloat step = splat(rate / sqrtf(total)), kept = splat(1 - decay)
    cdef Py_ssize_t i
    squares[0] = total
    for i from 0 <= i < width by LANES:
        store(row + i, load(row + i) * kept - step * load(gradient + i))


cdef inline void adagrad_each(
    float *weights, const float *gradient, Py_ssize_t size, float *squares, float rate
) noexcept nogil:
    cdef vfloat slope, total
    cdef Py_ssize_t i
    for i from 0 <= i < size by LANES:
        slope = load(gradient + i)
        total = multiply_add(slope, slope, load(squares + i))
        store(squares + i, total)
        store(weights + i, load(weights + i) - splat(rate) * slope / square_root(total))


@cython.final
cdef class DenseLayer:
    """One thread's view of a matrix that every token passes through."""

    cdef float *weights
    cdef float *moments
    cdef float *gradient
    cdef Py_ssize_t inputs, outputs
    cdef Packed forward, backward
    cdef OuterProducts outer

    def __init__(self, weights, moments, Py_ssize_t streams):
        self.weights, self.moments = <float *>address(weights), <float *>address(moments)
        self.inputs, self.outputs = weights.shape
        cdef Precision precision = NARROWEST if min(weights.shape) >= LARGE_MATRIX else NARROW
        self.forward = Packed(self.inputs, self.outputs, precision, streams)
        self.backward = Packed(self.outputs, self.inputs, precision, streams)
        self.outer = OuterProducts(self.inputs, self.outputs, precision)
        self.gradient = self.forward.scratch.matrix(self.inputs, self.outputs)

    cdef void refresh(self) noexcept nogil:
        self.forward.pack(self.weights, self.inputs, self.outputs)
        self.backward.pack_transposed(self.weights, self.inputs, self.outputs)

    cdef void learn(
        self, const float *inputs, const float *errors, Py_ssize_t rows, const Rates *rates
    ) noexcept nogil:
        self.outer.compute(inputs, self.inputs, errors, self.outputs, rows, self.gradient)
        adam(self.weights, self.gradient, self.moments, self.inputs * self.outputs, rates, rates.decay)
