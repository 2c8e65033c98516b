"""The n-grams of a probing binary, which stores only their hashes.

The prefix and the suffix of an n-gram are n-grams too. So each order is found by trying the pairs of the
order below that overlap. For bigrams that is every pair of words, which is most of the work.
"""

from functools import partial

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kernels.ngram_join import Joiner, word_order
from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.arpa import Admit, read_arpa
from loglin.lm.ngram.binary import Binary, is_binary
from loglin.lm.ngram.tables import NOT_A_CONTEXT, Grams, Tables
from loglin.runtime.arrays import Ints
from loglin.runtime.progress import progress

TRIALS_AT_ONCE = 1 << 26


def read_tables(path: PathLike, admit: Admit | None = None) -> Tables:
    """Reads a whole ARPA file or probing binary into memory."""
    if not is_binary(path):
        return read_arpa(path, admit)
    binary = Binary(path, path)
    if binary.tables is None:
        raise InputError(
            path, "is a trie, and only a probing binary's n-grams can be listed; give the ARPA file"
        )
    if admit:
        admit(path, binary.counts)
    words, (unigrams, *tables) = binary.words(), binary.rows
    if len(words) > len(unigrams):
        raise InputError(path, "is damaged: it has more words than 1-grams")
    scores, backoffs = unigrams[: len(words), :2].view(np.float32).T
    orders = [Grams(np.arange(len(words), dtype=np.int32)[:, None], scores.copy(), backoffs.copy())]
    for table in progress(tables, desc="listing n-grams", unit="orders"):
        slots = table[(table[:, 0] | table[:, 1]) != 0]
        orders.append(_longer_grams(orders[-1], slots))
        if lost := len(slots) - len(orders[-1].words):
            cause = f"is damaged: {abs(lost):,} of its {len(orders)}-grams have no prefix in the model"
            raise InputError(path, cause)
    parts = [[partial(Grams, *grams)] for grams in orders]
    return Tables(words, [len(grams.words) for grams in orders], parts, binary.marked_unknown())


def _longer_grams(shorter: Grams, slots: Ints) -> Grams:
    keys = np.ascontiguousarray(slots[:, :2]).view(np.uint64).ravel()
    prefixes = shorter.words[shorter.backoffs.view(np.int32) != NOT_A_CONTEXT.view(np.int32)]
    suffixes = shorter.words[~np.signbit(shorter.scores)]
    overlaps = _keys(prefixes[:, :-1])
    order = np.lexsort((word_order(prefixes[:, -1].copy()), overlaps))
    overlaps, earlier = overlaps[order], prefixes[order, -1]
    suffixes = suffixes[np.argsort(_keys(suffixes[:, 1:]))]
    first, last = (np.searchsorted(overlaps, _keys(suffixes[:, 1:]), side) for side in ("left", "right"))

    joiner, index, suffix_keys = Joiner(keys), KeyIndex(keys), gram_keys(suffixes)
    cuts = np.flatnonzero(np.diff(np.cumsum(last - first) // TRIALS_AT_ONCE)) + 1
    words, found = [], []
    for span in map(slice, [0, *cuts], [*cuts, None], strict=True):
        rows, columns = joiner.candidates(suffix_keys[span], first[span], last[span], earlier)
        grams = np.column_stack([suffixes[span][rows], earlier[columns]])
        places = index.find(gram_keys(grams))
        words.append(grams[places >= 0])
        found.append(places[places >= 0])
    values = slots[np.concatenate(found), 2:].view(np.float32)
    backoffs = values[:, 1] if values.shape[1] > 1 else np.full(len(values), NOT_A_CONTEXT)
    return Grams(np.concatenate(words), values[:, 0], backoffs)


def _keys(grams: Ints) -> np.ndarray:
    return gram_keys(grams) if grams.shape[1] else np.zeros(len(grams), np.uint64)
