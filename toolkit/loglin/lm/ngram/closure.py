"""Giving every n-gram its prefix and its suffix, which KenLM's lookups rely on and pruning tools drop."""

from functools import partial

import numpy as np

from loglin.arrays import Bools, Ints, Longs
from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.tables import NOT_A_CONTEXT, Grams, Tables, flag_scores

PART_ROWS = 1 << 18


def close_model(words: list[str], sections: list[Grams], unknown: str | None) -> Tables:
    """Takes n-grams with plain log10 values, the unigrams by id. No probability changes."""
    sizes = [len(section.words) for section in sections]
    is_prefix = {len(sections) - 1: np.zeros(sizes[-1], bool)}
    is_suffix = dict(is_prefix)
    added = {}
    for level in reversed(range(1, len(sections))):
        sections[level - 1], prefixes, suffixes = _link(sections[level].words, sections[level - 1])
        for flags, marked in ((is_prefix, prefixes), (is_suffix, suffixes)):
            flags[level - 1] = np.zeros(len(sections[level - 1].words), bool)
            flags[level - 1][marked] = True
        added[level] = prefixes[sizes[level] :].copy(), suffixes[sizes[level] :].copy()
    # An added n-gram gets the probability that backing off gave it.
    for level, (prefixes, suffixes) in sorted(added.items()):
        shorter = sections[level - 1]
        sections[level].scores[sizes[level] :] = shorter.backoffs[prefixes] + shorter.scores[suffixes]
    parts = []
    for level, section in enumerate(sections):
        rows = PART_ROWS if level else len(words)
        spans = (slice(start, start + rows) for start in range(0, len(section.words), rows))
        parts.append([partial(_flagged, section, is_prefix[level], is_suffix[level], span) for span in spans])
    return Tables(words, [len(section.words) for section in sections], parts, unknown)


def _link(longer: Ints, shorter: Grams) -> tuple[Grams, Longs, Longs]:
    """Returns the shorter n-grams with the missing ones added, and each longer one's prefix and suffix."""
    halves = longer[:, 1:], longer[:, :-1]
    if longer.shape[1] == 2:
        return shorter, halves[0][:, 0].astype(np.int64), halves[1][:, 0].astype(np.int64)
    index = KeyIndex(gram_keys(shorter.words))
    prefixes, suffixes = (index.find(gram_keys(half)) for half in halves)
    missing = np.concatenate([halves[0][prefixes < 0], halves[1][suffixes < 0]])
    if len(missing):
        _, first, numbers = np.unique(gram_keys(missing), return_index=True, return_inverse=True)
        places = np.split(numbers + len(shorter.words), [np.count_nonzero(prefixes < 0)])
        prefixes[prefixes < 0], suffixes[suffixes < 0] = places
        zeros = np.zeros(len(first), np.float32)
        shorter = Grams(
            np.concatenate([shorter.words, missing[first]]),
            np.append(shorter.scores, zeros),
            np.append(shorter.backoffs, zeros),
        )
    return shorter, prefixes, suffixes


def _flagged(grams: Grams, is_prefix: Bools, is_suffix: Bools, span: slice) -> Grams:
    backoffs = grams.backoffs[span] + np.float32(0)  # turns -0 into +0
    backoffs[(backoffs == 0) & ~is_prefix[span]] = NOT_A_CONTEXT
    return Grams(grams.words[span], flag_scores(grams.scores[span], is_suffix[span]), backoffs)
