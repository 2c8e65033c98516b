"""Lattices in Kaldi's binary and text forms.

A state may have one final weight at most. In the plain form an arc may have one transition-id at most, and a
final weight none.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.string cimport string

from lattice_view cimport LatticeView, view_of


cdef extern from "<charconv>" namespace "std" nogil:
    cdef cppclass chars_format:
        pass
    const chars_format GENERAL "std::chars_format::general"
    cdef struct to_chars_result:
        char* ptr

    to_chars_result to_chars(char* first, char* last, int32_t value)
    to_chars_result to_chars(char* first, char* last, float value)
    to_chars_result to_chars(char* first, char* last, double value, chars_format style, int precision)


ctypedef fused number:
    int32_t
    float


cdef inline int32_t final_arc(const LatticeView* view, int32_t state) noexcept nogil:
    cdef int32_t arc
    for arc in range(view.arc_start[state], view.arc_start[state + 1]):
        if view.target[arc] == view.states:
            return arc
    return -1


cdef inline int32_t input_label(const LatticeView* view, int32_t arc, bint compact) noexcept nogil:
    if compact:
        return view.word[arc]
    return view.transition_ids[view.id_start[arc]] if view.id_start[arc] < view.id_start[arc + 1] else 0


cdef inline char* put(char* at, const void* value, size_t size) noexcept nogil:
    memcpy(at, value, size)
    return at + size


cdef inline char* put_weight(char* at, const LatticeView* view, int32_t arc, bint compact) noexcept nogil:
    """Arc -1 stands for the infinite weight of a state that is not final."""
    cdef float graph = view.graph[arc] if arc >= 0 else INFINITY
    cdef float acoustic = view.acoustic[arc] if arc >= 0 else INFINITY
    cdef int32_t count = view.id_start[arc + 1] - view.id_start[arc] if arc >= 0 else 0
    at = put(put(at, &graph, 4), &acoustic, 4)
    if compact:
        at = put(at, &count, 4)
        if count:
            at = put(at, view.transition_ids + view.id_start[arc], 4 * <size_t>count)
    return at


def encode_binary(bytes header, lattice, bint compact):
    """`header`, then the states of a vector FST."""
    cdef LatticeView view = view_of(lattice)
    cdef int32_t state, arc, final, label
    cdef int64_t count, weight_size = 12 if compact else 8
    cdef int64_t size = len(header) + view.states * (weight_size + 8)
    for arc in range(view.arcs):
        if view.target[arc] != view.states:
            size += weight_size + 12
    if compact:
        size += 4 * <int64_t>view.id_start[view.arcs]
    encoded = PyBytes_FromStringAndSize(NULL, size)
    cdef char* at = put(PyBytes_AS_STRING(encoded), <const char*>header, len(header))
    with nogil:
        for state in range(view.states):
            final = final_arc(&view, state)
            count = view.arc_start[state + 1] - view.arc_start[state] - (final >= 0)
            at = put(put_weight(at, &view, final, compact), &count, 8)
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                if view.target[arc] != view.states:
                    label = input_label(&view, arc, compact)
                    at = put(put(at, &label, 4), &view.word[arc], 4)
                    at = put(put_weight(at, &view, arc, compact), &view.target[arc], 4)
    return encoded


cdef inline int print_number(string& text, number value, char after) except -1 nogil:
    """A float gets the fewest digits that read back as the same float."""
    cdef char digits[32]
    cdef char* end = to_chars(digits, digits + 31, value).ptr
    end[0] = after
    text.append(digits, end + 1 - digits)
    return 0


cdef int print_weight(string& text, const LatticeView* view, int32_t arc, bint compact) except -1 nogil:
    cdef int32_t i
    print_number(text, view.graph[arc], c',')
    print_number(text, view.acoustic[arc], c',')
    for i in range(view.id_start[arc], view.id_start[arc + 1] if compact else 0):
        print_number(text, view.transition_ids[i], c'_')
    if not compact or view.id_start[arc] < view.id_start[arc + 1]:
        text.pop_back()
    text.push_back(c'\n')
    return 0


def encode_text(lattice, bint compact):
    """A line break, a line for each arc and final weight, and a blank line."""
    cdef LatticeView view = view_of(lattice)
    cdef string text = b"\n"
    cdef int32_t state, arc
    with nogil:
        for state in range(view.states):
            for arc in range(view.arc_start[state], view.arc_start[state + 1]):
                if view.target[arc] != view.states:
                    print_number(text, state, c'\t')
                    print_number(text, view.target[arc], c'\t')
                    if not compact:
                        print_number(text, input_label(&view, arc, compact), c'\t')
                    print_number(text, view.word[arc], c'\t')
                    print_weight(text, &view, arc, compact)
            arc = final_arc(&view, state)
            if arc >= 0:
                print_number(text, state, c'\t')
                print_weight(text, &view, arc, compact)
        text.push_back(c'\n')
    return <bytes>text


cdef packed struct ArcPosterior:
    int32_t start
    int32_t frames
    double posterior
    int32_t word


def posterior_lines(bytes key, const ArcPosterior[::1] arcs, list spellings):
    """Lines as Kaldi's lattice-arc-post writes them. Without `spellings`, a word is its id."""
    cdef string text, start = key + b"\t"
    cdef char digits[32]
    cdef Py_ssize_t i
    for i in range(arcs.shape[0]):
        text.append(start)
        print_number(text, arcs[i].start, c'\t')
        print_number(text, arcs[i].frames, c'\t')
        text.append(digits, to_chars(digits, digits + 32, arcs[i].posterior, GENERAL, 6).ptr - digits)
        text.push_back(c'\t')
        if spellings:
            text.append(<string>spellings[arcs[i].word])
            text.push_back(c'\n')
        else:
            print_number(text, arcs[i].word, c'\n')
    return <bytes>text
