# Results that grew in vectors, as NumPy arrays.

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport int32_t
from libcpp.vector cimport vector


cdef inline object copied(const void* data, size_t count, size_t width, dtype):
    import numpy
    return numpy.frombuffer(PyByteArray_FromStringAndSize(<char*>data, count * width), dtype)


cdef inline object int_array(const vector[int32_t]& values):
    return copied(values.data(), values.size(), sizeof(int32_t), "int32")


cdef inline object float_array(const vector[float]& values):
    return copied(values.data(), values.size(), sizeof(float), "float32")
