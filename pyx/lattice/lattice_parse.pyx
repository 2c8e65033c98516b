"""Parsers of Kaldi's binary and text lattices. They raise ValueError, with the cause, on bad input."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcpy
from libcpp.vector cimport vector

from lattice_arcs cimport ArcList, add_arc, arc_arrays, lattice_arrays


cdef enum:
    USUAL_IDS = 1 << 16


cdef struct Cursor:
    const char* at
    const char* end


cdef inline int add_finite(
    ArcList* arcs, int32_t source, int32_t target, int32_t word, const double* costs
) except -1 nogil:
    """An infinite cost stands for no arc, and its transition-ids are dropped."""
    if costs[0] == INFINITY or costs[1] == INFINITY:
        arcs.ids.resize(0 if arcs.id_end.empty() else arcs.id_end.back())
        return 0
    return add_arc(arcs, source, target, word, costs[0], costs[1])


cdef inline void take(Cursor* cursor, void* value, size_t size) noexcept nogil:
    memcpy(value, cursor.at, size)
    cursor.at += size


@cython.final
cdef class BinaryParser:
    """Parses the states of a vector FST from pieces of any size, so that no length in the file is trusted."""

    cdef ArcList arcs
    cdef bint compact
    cdef int64_t cost_size, states, state, arcs_left
    cdef readonly int64_t needed  # the size of the record at which `feed` stopped; 0 when all is read

    def __init__(self, int64_t states, bint compact, bint double_costs):
        self.states = states
        self.compact = compact
        self.cost_size = 8 if double_costs else 4
        self.state = -1
        self.needed = states > 0

    def feed(self, const unsigned char[::1] data):
        """Parse all whole records in `data`, and return the number of bytes used."""
        cdef const char* start = <const char*>&data[0]
        cdef Cursor cursor = Cursor(start, start + data.shape[0])
        self.arcs.ids.reserve(min(data.shape[0] // 4, <Py_ssize_t>USUAL_IDS))
        with nogil:
            while self.arcs_left or self.state + 1 < self.states:
                self.needed = self.record_size(cursor)
                if self.needed > cursor.end - cursor.at:
                    break
                if self.arcs_left:
                    self.read_arc(&cursor)
                else:
                    self.read_state(&cursor)
                self.needed = 0
        return cursor.at - start

    def arrays(self, int32_t start):
        """The fields of the Lattice, once all is read."""
        return lattice_arrays(&self.arcs, self.states, start)

    cdef int64_t record_size(self, Cursor cursor) except -1 nogil:
        """A state is a weight and an int64; an arc is two labels, a weight and a target."""
        cdef int64_t before_ids = (8 if self.arcs_left else 0) + 2 * self.cost_size
        cdef int64_t size = before_ids + 4 * self.compact + (4 if self.arcs_left else 8)
        cdef int32_t ids = 0
        if self.compact and size <= cursor.end - cursor.at:
            memcpy(&ids, cursor.at + before_ids, 4)
            if ids < 0:
                raise ValueError("an arc has a negative number of transition-ids")
        return size + 4 * <int64_t>ids

    cdef int read_weight(self, Cursor* cursor, double* costs) except -1 nogil:
        cdef float narrow[2]
        cdef int32_t count
        if self.cost_size == 8:
            take(cursor, costs, 16)
        else:
            take(cursor, narrow, 8)
            costs[0], costs[1] = narrow[0], narrow[1]
        if self.compact:
            take(cursor, &count, 4)
            if count:
                self.arcs.ids.resize(self.arcs.ids.size() + count)
                take(cursor, &self.arcs.ids[self.arcs.ids.size() - count], 4 * <size_t>count)
        return 0

    cdef int read_state(self, Cursor* cursor) except -1 nogil:
        cdef double costs[2]
        self.state += 1
        self.read_weight(cursor, costs)
        take(cursor, &self.arcs_left, 8)
        if self.arcs_left < 0:
            raise ValueError("a state has a negative number of arcs")
        return add_finite(&self.arcs, self.state, -1, 0, costs)

    cdef int read_arc(self, Cursor* cursor) except -1 nogil:
        cdef int32_t labels[2]
        cdef int32_t target
        cdef double costs[2]
        take(cursor, labels, 8)
        if not self.compact and labels[0]:
            self.arcs.ids.push_back(labels[0])
        self.read_weight(cursor, costs)
        take(cursor, &target, 4)
        if not 0 <= target < self.states:
            raise ValueError("an arc leads to a state that does not exist")
        self.arcs_left -= 1
        return add_finite(&self.arcs, self.state, target, labels[1], costs)


cdef inline bint is_blank(char byte) noexcept nogil:
    return byte == c' ' or byte == c'\t' or byte == c'\r'


cdef inline bint at_field_end(Cursor line) noexcept nogil:
    return line.at == line.end or is_blank(line.at[0])


cdef inline bint skip(Cursor* field, char byte) noexcept nogil:
    if field.at == field.end or field.at[0] != byte:
        return False
    field.at += 1
    return True


cdef inline bint read_number(Cursor* field, int32_t* number) noexcept nogil:
    cdef const char* start = field.at
    cdef int64_t value = 0
    while field.at < field.end and c'0' <= field.at[0] <= c'9' and value <= INT32_MAX:
        value = 10 * value + (field.at[0] - c'0')
        field.at += 1
    number[0] = <int32_t>value
    return field.at > start and value <= INT32_MAX


cdef inline bint read_cost(Cursor* field, double* cost) noexcept nogil:
    cdef const char* start = field.at
    cost[0] = strtod(start, <char**>&field.at)
    return start < field.at <= field.end


cdef bint read_text_weight(Cursor field, double* costs, vector[int32_t]& ids) except -1 nogil:
    """`graph,acoustic`, and in a compact lattice then `,id_id_id`."""
    cdef int32_t number
    if not (read_cost(&field, &costs[0]) and skip(&field, c',') and read_cost(&field, &costs[1])):
        return False
    cdef bint more = skip(&field, c',') and field.at < field.end
    while more:
        if not read_number(&field, &number):
            return False
        ids.push_back(number)
        more = skip(&field, c'_')
    return field.at == field.end


cdef bint read_line(ArcList* arcs, Cursor line, bint* plain) except -1 nogil:
    """One to four numbers, then perhaps a weight: `state`, `from to word` or `from to transition-id word`."""
    cdef int32_t numbers[4]
    cdef double costs[2]
    cdef int count = 0
    cdef Cursor field
    costs[0] = costs[1] = 0
    while line.end > line.at and is_blank((line.end - 1)[0]):
        line.end -= 1
    while line.at < line.end:
        while is_blank(line.at[0]):
            line.at += 1
        field = line
        if count < 4 and read_number(&line, &numbers[count]) and at_field_end(line):
            count += 1
        elif read_text_weight(field, costs, arcs.ids):
            break
        else:
            return False
    if count == 1:
        add_finite(arcs, numbers[0], -1, 0, costs)
    elif count >= 3:
        if count == 4:
            plain[0] = True
            if numbers[2]:
                arcs.ids.push_back(numbers[2])
        add_finite(arcs, numbers[0], numbers[1], numbers[count - 1], costs)
    return count == 1 or count >= 3


def parse_text(bytes text):
    """Parse the lines of one lattice. Returns (its arcs, whether it is plain)."""
    cdef ArcList arcs
    cdef const char* start = text
    cdef const char* end = start + len(text)
    cdef Cursor line = Cursor(start, start)
    cdef bint plain = False
    with nogil:
        while line.at < end:
            line.end = <const char*>memchr(line.at, c'\n', end - line.at)
            if line.end == NULL:
                line.end = end
            if not read_line(&arcs, line, &plain):
                break
            line.at = line.end + 1
    if line.at < end:
        shown = line.at[:min(line.end - line.at, 60)].decode(errors="replace")
        raise ValueError(f"{shown!r} is neither an arc nor a final weight (words must be numbers)")
    return arc_arrays(&arcs), plain
