"""Power spectra of overlapping frames. A vector's lanes hold a frame each, so the FFT needs no shuffles."""

from libc.stdint cimport uint32_t
from libcpp.vector cimport vector
from rows cimport LINE_FLOATS, blocks, line_aligned, load_part, store_part
from vector cimport (
    LANES, load, load_int, maximum, multiply_add, next_random, shift_right_unsigned, splat, store,
    store_first, to_float, vfloat, vint,
)


cdef struct Complex:
    vfloat real
    vfloat imag


cdef inline Complex get(const float* values, Py_ssize_t index) noexcept nogil:
    return Complex(load(values + 2 * index * LANES), load(values + (2 * index + 1) * LANES))


cdef inline void put(float* values, Py_ssize_t index, Complex z) noexcept nogil:
    store(values + 2 * index * LANES, z.real)
    store(values + (2 * index + 1) * LANES, z.imag)


cdef inline Complex add(Complex a, Complex b) noexcept nogil:
    return Complex(a.real + b.real, a.imag + b.imag)


cdef inline Complex subtract(Complex a, Complex b) noexcept nogil:
    return Complex(a.real - b.real, a.imag - b.imag)


cdef inline Complex times_minus_i(Complex z) noexcept nogil:
    return Complex(z.imag, -z.real)


cdef inline Complex twiddle(Complex z, const float* roots, Py_ssize_t index) noexcept nogil:
    cdef vfloat real = splat(roots[2 * index]), imag = splat(roots[2 * index + 1])
    return Complex(z.real * real - z.imag * imag, z.real * imag + z.imag * real)


cdef void radix4_pass(
    const float* x, float* y, Py_ssize_t size, Py_ssize_t stride, const float* roots
) noexcept nogil:
    """One pass of Stockham's FFT; roots[k] is exp(-pi i k / size)."""
    cdef Py_ssize_t quarter = size // 4, part, first, i, at
    cdef Complex even_sum, even_difference, odd_sum, odd_difference
    for part in range(quarter // stride):
        first = part * stride
        for i in range(first, first + stride):
            even_sum = add(get(x, i), get(x, i + 2 * quarter))
            even_difference = subtract(get(x, i), get(x, i + 2 * quarter))
            odd_sum = add(get(x, i + quarter), get(x, i + 3 * quarter))
            odd_difference = times_minus_i(subtract(get(x, i + quarter), get(x, i + 3 * quarter)))
            at = i + 3 * first
            put(y, at, add(even_sum, odd_sum))
            put(y, at + stride, twiddle(add(even_difference, odd_difference), roots, 2 * first))
            put(y, at + 2 * stride, twiddle(subtract(even_sum, odd_sum), roots, 4 * first))
            put(y, at + 3 * stride, twiddle(subtract(even_difference, odd_difference), roots, 6 * first))


cdef void general_pass(
    Py_ssize_t radix, const float* x, float* y, Py_ssize_t size, Py_ssize_t stride, const float* roots
) noexcept nogil:
    """The same pass for any radix, as a plain DFT."""
    cdef Py_ssize_t step = size // radix, part, first, i, r, t, at
    cdef Complex total
    for part in range(step // stride):
        first = part * stride
        for r in range(radix):
            for i in range(stride):
                total = Complex(splat(0), splat(0))
                for t in range(radix):
                    at = first + t * step
                    total = add(total, twiddle(get(x, at + i), roots, 2 * (r * at % size)))
                put(y, radix * first + r * stride + i, total)


cdef float* fft(float* x, float* spare, Py_ssize_t size, const float* roots) noexcept nogil:
    """The FFT of `size` complex numbers, in whichever of the two buffers it ends."""
    cdef Py_ssize_t stride = 1, radix
    while stride < size:
        radix = 4 if size // stride % 4 == 0 else 2
        while size // stride % radix:
            radix += 1
        if radix == 4:
            radix4_pass(x, spare, size, stride, roots)
        else:
            general_pass(radix, x, spare, size, stride, roots)
        x, spare, stride = spare, x, stride * radix
    return x


cdef inline vfloat power_at(const float* z, Py_ssize_t size, Py_ssize_t k, const float* roots) noexcept nogil:
    """Bin k of a real signal whose even and odd samples were transformed as real and imaginary parts."""
    cdef Complex ahead = get(z, k if k < size else 0), mirror = get(z, size - k if k else 0)
    mirror.imag = -mirror.imag
    cdef Complex twice = add(add(ahead, mirror), twiddle(times_minus_i(subtract(ahead, mirror)), roots, k))
    return splat(0.25) * (twice.real * twice.real + twice.imag * twice.imag)


cdef inline vfloat next_normal(vint* state) noexcept nogil:
    """The sum of four random bytes, scaled to mean 0 and variance 1."""
    cdef int mean = 4 * 255 // 2
    cdef double deviation = 147.8  # sqrt(4 * (256^2 - 1) / 12)
    cdef vint bits = next_random(state)
    bits = (bits & 0x00ff00ff) + (shift_right_unsigned(bits, 8) & 0x00ff00ff)
    return to_float((bits & 0xffff) + shift_right_unsigned(bits, 16) - mean) * splat(1 / deviation)


def power_spectra(
    const float[::1] samples,
    Py_ssize_t shift,
    const float[::1] window,
    const float[::1] roots,
    const uint32_t[::1] seeds,
    float dither,
    bint remove_mean,
    float preemphasis,
    float[:, ::1] power,
    float[:, ::1] energy,
):
    """Fills power[bin, frame], and energy[0 or 1, frame] with the energy before and after windowing.

    Frame f starts at sample f * shift and has its own non-zero seed. `roots` holds the real and
    imaginary parts of exp(-2 pi i k / n) for the FFT's even length n, and `power` has n / 2 + 1 bins.
    """
    cdef Py_ssize_t length = window.shape[0], size = power.shape[0] - 1, frames = power.shape[1]
    cdef Py_ssize_t block, first, frame, i, lane, count
    cdef vector[float] buffers = vector[float](4 * size * LANES + LINE_FLOATS)
    cdef float* x = line_aligned(buffers.data())
    cdef const float* starts[LANES]
    cdef const float* spectrum
    cdef uint32_t lane_seeds[LANES]
    cdef vint state
    cdef vfloat value, previous, windowed, mean, raw_energy, windowed_energy
    with nogil:
        for block in range(blocks(frames, LANES)):
            first = block * LANES
            count = min(<Py_ssize_t>LANES, frames - first)
            for lane in range(LANES):
                frame = first + min(lane, count - 1)
                starts[lane], lane_seeds[lane] = &samples[frame * shift], seeds[frame]
            for i in range(length):
                for lane in range(LANES):
                    x[i * LANES + lane] = starts[lane][i]

            state, mean = load_int(lane_seeds), splat(0)
            for i in range(length):
                value = load(x + i * LANES)
                if dither:
                    value = multiply_add(next_normal(&state), splat(dither), value)
                    store(x + i * LANES, value)
                mean += value
            mean = mean / splat(length) if remove_mean else splat(0)

            previous, raw_energy, windowed_energy = load(x) - mean, splat(0), splat(0)
            for i in range(length):
                value = load(x + i * LANES) - mean
                windowed = (value - splat(preemphasis) * previous) * splat(window[i])
                store(x + i * LANES, windowed)
                raw_energy = multiply_add(value, value, raw_energy)
                windowed_energy = multiply_add(windowed, windowed, windowed_energy)
                previous = value
            for i in range(length, 2 * size):
                store(x + i * LANES, splat(0))
            store_first(&energy[0, first], raw_energy, count)
            store_first(&energy[1, first], windowed_energy, count)

            spectrum = fft(x, x + 2 * size * LANES, size, &roots[0])
            for i in range(size + 1):
                store_part(&power[i, 0], first, frames, power_at(spectrum, size, i, &roots[0]))


def apply_filters(const float[:, ::1] filters, const float[:, ::1] power, float floor, float[:, ::1] out):
    """out = max(filters @ power, floor). It skips the zeros on either side of each mel filter."""
    cdef Py_ssize_t frames = power.shape[1], row, low, high, block, i
    cdef vfloat total
    with nogil:
        for row in range(filters.shape[0]):
            low, high = 0, filters.shape[1]
            while low < high and filters[row, low] == 0:
                low += 1
            while low < high and filters[row, high - 1] == 0:
                high -= 1
            for block in range(blocks(frames, LANES)):
                total = splat(0)
                for i in range(low, high):
                    total = multiply_add(
                        splat(filters[row, i]), load_part(&power[i, 0], block * LANES, frames, 0), total
                    )
                store_part(&out[row, 0], block * LANES, frames, maximum(splat(floor), total))
