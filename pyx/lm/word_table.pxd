# Words as byte strings: splitting, hashing and numbering. Shared by the text and ARPA readers.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector


cdef struct Slot:
    uint64_t hash
    int32_t id  # -1 while the slot is free


cdef struct Words:
    vector[Slot] slots  # open addressing; a power of two, at most half full
    vector[uint8_t] letters
    vector[int64_t] starts  # word i is letters[starts[i]:starts[i + 1]]


cdef inline bint is_space(uint8_t letter) noexcept nogil:
    return letter == 32 or 9 <= letter <= 13


cdef inline int64_t count_newlines(const uint8_t* text, int64_t length) noexcept nogil:
    """The compiler vectorises this; `bytes.count` takes ten times as long."""
    cdef int64_t count = 0, i
    for i in range(length):
        count += text[i] == 10
    return count


cdef inline uint64_t hash_word(const uint8_t* word, int64_t length) noexcept nogil:
    """Austin Appleby's MurmurHash64A with seed 0, which KenLM's binary format fixes."""
    cdef uint64_t factor = 0xc6a4a7935bd1e995ULL
    cdef uint64_t value = <uint64_t>length * factor, piece
    cdef int64_t i
    while length >= 8:
        memcpy(&piece, word, 8)
        piece *= factor
        value = (value ^ ((piece ^ (piece >> 47)) * factor)) * factor
        word += 8
        length -= 8
    if length:
        for i in range(length):
            value ^= <uint64_t>word[i] << (8 * i)
        value *= factor
    value = (value ^ (value >> 47)) * factor
    return value ^ (value >> 47)


cdef inline start_words(Words* words):
    words.slots.assign(1024, Slot(0, -1))
    words.starts.assign(1, 0)


cdef inline Slot* find_slot(Words* words, const uint8_t* word, int64_t length, uint64_t code) noexcept nogil:
    """The slot that holds the word, or the free one where it belongs."""
    cdef uint64_t mask = words.slots.size() - 1
    cdef uint64_t place = code & mask
    cdef Slot* slot = &words.slots[place]
    cdef int64_t start
    while slot.id >= 0:
        if slot.hash == code:
            start = words.starts[slot.id]
            if words.starts[slot.id + 1] - start == length:
                if memcmp(&words.letters[start], word, length) == 0:
                    break
        place = (place + 1) & mask
        slot = &words.slots[place]
    return slot


cdef inline int32_t find_word(Words* words, const uint8_t* word, int64_t length) noexcept nogil:
    return find_slot(words, word, length, hash_word(word, length)).id


cdef inline int32_t add_word(Words* words, const uint8_t* word, int64_t length) except -1 nogil:
    """The word's id; a new word takes the next one."""
    cdef uint64_t code = hash_word(word, length)
    cdef Slot* slot = find_slot(words, word, length, code)
    cdef int32_t new_id = words.starts.size() - 1
    if slot.id >= 0:
        return slot.id
    slot[0] = Slot(code, new_id)
    words.letters.insert(words.letters.end(), word, word + length)
    words.starts.push_back(words.letters.size())
    if 2 * words.starts.size() > words.slots.size():
        double_slots(words)
    return new_id


cdef inline int double_slots(Words* words) except -1 nogil:
    cdef vector[Slot] old
    cdef uint64_t mask = 2 * words.slots.size() - 1, place
    cdef Slot slot
    old.swap(words.slots)
    words.slots.assign(mask + 1, Slot(0, -1))
    for slot in old:
        if slot.id >= 0:
            place = slot.hash & mask
            while words.slots[place].id >= 0:
                place = (place + 1) & mask
            words.slots[place] = slot
    return 0


cdef inline list spell_words(Words* words):
    cdef const char* letters = <const char*>words.letters.data()
    return [letters[words.starts[i]:words.starts[i + 1]] for i in range(words.starts.size() - 1)]
