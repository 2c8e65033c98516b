# An array of plain values that grows by realloc. Unlike std::vector it neither clears new memory nor holds
# two copies while growing, which matters for gigabytes. Inner loops write past `size` and then set it.

from libc.stdlib cimport free, realloc


cdef cppclass GrowingArray[T]:
    T* data
    size_t size
    size_t capacity

    __init__() nogil:
        this.data = NULL
        this.size = 0
        this.capacity = 0

    __dealloc__() nogil:
        free(this.data)

    int reserve_more(size_t more) except -1 nogil:
        cdef size_t capacity = this.size + more
        if capacity <= this.capacity:
            return 0
        capacity += capacity // 2
        cdef T* moved = <T*> realloc(this.data, capacity * sizeof(T))
        if moved == NULL:
            with gil:
                raise MemoryError()
        this.data = moved
        this.capacity = capacity
        return 0

    int append(T value) except -1 nogil:
        if this.size == this.capacity:
            this.reserve_more(1)
        this.data[this.size] = value
        this.size += 1
        return 0

    void release() noexcept nogil:
        free(this.data)
        this.data = NULL
        this.size = 0
        this.capacity = 0
