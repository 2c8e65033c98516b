# Finding the best token, and the one at which max_active or min_active cuts.

cdef enum:
    BINS = 512


cdef cppclass Ranking:
    vector[int32_t] bins
    vector[float] candidates

    float cost_of_rank(
        const float* costs, int32_t tokens, int32_t rank, float low, float high
    ) except? -1 nogil:
        # A histogram from `low` to `high` leaves few to compare.
        cdef int32_t[BINS] counts
        cdef float density = (BINS - 1) / max(high - low, <float> 1e-6)
        cdef int32_t token, chosen = 0, count = 0
        memset(counts, 0, sizeof(counts))
        this.bins.resize(tokens)
        cdef int32_t* bins = this.bins.data()
        for token in range(tokens):
            bins[token] = <int32_t> min(max(<float> 0, (costs[token] - low) * density), <float> (BINS - 1))
        for token in range(tokens):
            counts[bins[token]] += 1
        while rank >= counts[chosen]:
            rank -= counts[chosen]
            chosen += 1
        this.candidates.resize(counts[chosen] + 1)
        cdef float* candidates = this.candidates.data()
        for token in range(tokens):
            candidates[count] = costs[token]
            count += bins[token] == chosen
        nth_element(candidates, candidates + rank, candidates + count)
        return candidates[rank]


cdef inline int32_t argmin(const float* values, int32_t count) noexcept nogil:
    cdef int32_t i, best = 0
    cdef float least = values[0]
    for i in range(count):
        if values[i] < least:
            best, least = i, values[i]
    return best
