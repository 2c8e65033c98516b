# Determinization can take exponential time, and does take quadratic time over a long pause, where a word
# might lie anywhere. So work is paid for from a credit that grows as the input is read.

cdef enum:
    WORK_PER_STATE = 40  # ordinary speech needs under 10


cdef cppclass Budget:
    int64_t reserve
    int64_t credit
    int32_t furthest  # the last input state that any closure has reached

    void start(int64_t reserve) noexcept nogil:
        this.reserve = this.credit = reserve
        this.furthest = 0

    void spend(int64_t work, int32_t reached) noexcept nogil:
        this.credit += WORK_PER_STATE * <int64_t> max(reached - this.furthest, 0) - work
        this.furthest = max(this.furthest, reached)

    int64_t ceiling(int32_t position) noexcept nogil:
        # What an easy past has saved must not all go on one hard stretch.
        return this.reserve + WORK_PER_STATE * <int64_t> (this.furthest - position)

    bint is_spent(int32_t position) noexcept nogil:
        # If it is, a little is lent to try a narrower beam with.
        this.credit = min(this.credit, this.ceiling(position))
        if this.credit >= 0:
            return False
        this.credit = this.ceiling(position) // 4
        return True
