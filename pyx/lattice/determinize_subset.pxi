# The states of the result while they wait to be expanded.

cdef struct Element:
    int32_t state
    int32_t node  # the end of its string of transition-ids
    double graph
    double acoustic


cdef struct Arrival:
    Element origin  # the costs include the arc; the node does not
    int32_t arc  # -1 for none


cdef cppclass Subset:
    vector[Element] elements  # by rising state
    vector[Node] nodes
    int32_t number  # subsets are numbered as they are reached
    double forward
    double backward


ctypedef pair[int32_t, uint64_t] Key  # first state, and a hash of all states and strings
ctypedef multimap[Key, Subset] Queue
ctypedef pair[int32_t, int32_t] IntPair
ctypedef pair[double, int32_t] Rank  # how far a subset's best path is from the best of all, and its number
