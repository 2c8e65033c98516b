# Small operations on 64-bit numbers and addresses.

from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    int popcount "__builtin_popcountll"(uint64_t bits)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


cdef inline uint64_t join(uint32_t high, uint32_t low) noexcept nogil:
    """A pair that sorts and hashes as one number."""
    return <uint64_t>high << 32 | low


cdef inline int32_t high_half(uint64_t pair) noexcept nogil:
    return <int32_t>(pair >> 32)


cdef inline uint32_t low_half(uint64_t pair) noexcept nogil:
    return <uint32_t>pair


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept nogil:
    """The hash of a sequence, from the hash of all but its last value."""
    state = (state + value + 1) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)
