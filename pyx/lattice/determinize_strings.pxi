# Strings of transition-ids as the paths of a tree, so that the elements of a subset share their beginnings.

cdef struct Node:
    int32_t parent
    int32_t label
    int32_t depth


cdef cppclass Strings:
    vector[Node] nodes  # those of the subset being expanded, then those of one closure; 0 is the empty string
    size_t inherited

    vector[int32_t] kept  # the nodes on the strings that matter, each after its parent
    vector[int32_t] renumbered  # by node: its place in `remainder`, or -1 if it is not kept
    vector[int32_t] label_at  # by depth
    vector[Node] remainder
    vector[uint64_t] hashes  # by node of `remainder`

    int restart(const vector[Node]& nodes) except -1 nogil:
        this.forget_new()
        this.nodes = nodes
        if this.nodes.empty():
            this.nodes.push_back(Node(0, 0, 0))
        this.inherited = this.nodes.size()
        return 0

    void forget_new() noexcept nogil:
        cdef size_t i
        for i in range(this.kept.size()):
            this.renumbered[this.kept[i]] = -1
        this.kept.clear()
        if this.nodes.size() > 0:
            this.nodes.resize(this.inherited)

    int32_t extend(int32_t node, int32_t label) except -1 nogil:
        this.nodes.push_back(Node(node, label, this.nodes[node].depth + 1))
        return this.nodes.size() - 1

    int spell(int32_t node, vector[int32_t]& labels) except -1 nogil:
        cdef size_t first = labels.size()
        while node != 0:
            labels.push_back(this.nodes[node].label)
            node = this.nodes[node].parent
        reverse(labels.begin() + first, labels.end())
        return 0

    int32_t keep(int32_t node) except -1 nogil:
        # Returns the string's length.
        cdef size_t first = this.kept.size()
        cdef int32_t length = this.nodes[node].depth
        if this.renumbered.size() < this.nodes.size():
            this.renumbered.resize(2 * this.nodes.size(), -1)
        this.renumbered[0] = 0
        while this.renumbered[node] < 0:
            this.renumbered[node] = 0
            this.kept.push_back(node)
            node = this.nodes[node].parent
        reverse(this.kept.begin() + first, this.kept.end())
        return length

    int split_prefix(int32_t length, vector[int32_t]& prefix) except -1 nogil:
        # The kept strings' shared start, up to `length` labels, goes to `prefix`; the rest to `remainder`.
        cdef size_t i
        cdef Node node
        this.label_at.clear()
        for i in range(this.kept.size()):
            node = this.nodes[this.kept[i]]
            if node.depth > length:
                continue
            if <size_t> node.depth > this.label_at.size():
                this.label_at.push_back(node.label)
            elif this.label_at[node.depth - 1] != node.label:
                length = node.depth - 1
        prefix.insert(prefix.end(), this.label_at.begin(), this.label_at.begin() + length)

        this.remainder.assign(1, Node(0, 0, 0))
        this.hashes.assign(1, 0)
        for i in range(this.kept.size()):
            node = this.nodes[this.kept[i]]
            if node.depth > length:
                this.renumbered[this.kept[i]] = this.remainder.size()
                this.remainder.push_back(Node(this.renumbered[node.parent], node.label, node.depth - length))
                this.hashes.push_back(mix(this.hashes[this.renumbered[node.parent]], node.label))
        return 0
