# An arc as OpenFst stores it. Files need not align it.

from libc.stdint cimport int32_t


cdef packed struct Arc:
    int32_t ilabel
    int32_t olabel
    float weight
    int32_t target
