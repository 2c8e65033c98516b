# The keys of KenLM's probing format. A slot is a row of int32 that starts with one, and 0 marks a free slot.

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil


cdef inline uint64_t key_of(const int32_t* slot) noexcept nogil:
    cdef uint64_t key
    memcpy(&key, slot, 8)
    return key


cdef inline uint64_t longer_key(uint64_t key, int32_t earlier_word) noexcept nogil:
    """The key of an n-gram with one more word on its left. That of a unigram is its id."""
    return key * 8978948897894561157ULL ^ <uint64_t>(earlier_word + 1) * 17894857484156487943ULL
