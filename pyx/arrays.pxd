# Results that grew in vectors, as NumPy arrays.

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector


cdef inline object copied(const void* data, size_t count, size_t width, str dtype):
    import numpy
    result = numpy.empty(count * width, "uint8")
    cdef unsigned char[::1] raw = result
    if count:
        memcpy(&raw[0], data, count * width)
    return result.view(dtype)


cdef inline object int_array(const vector[int32_t]& values):
    return copied(values.data(), values.size(), sizeof(int32_t), "int32")


cdef inline object float_array(const vector[float]& values):
    return copied(values.data(), values.size(), sizeof(float), "float32")
