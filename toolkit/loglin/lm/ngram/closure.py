"""Giving every n-gram its prefix and its suffix, which KenLM's lookups rely on and pruning tools drop."""

from functools import partial

import numpy as np

from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.tables import NOT_A_CONTEXT, Grams, Tables, flag_scores
from loglin.runtime.arrays import Bools, Ints

PART_ROWS = 1 << 18


def close_model(words: list[str], sections: list[Grams], unknown: str | None) -> Tables:
    """Takes n-grams with plain log10 values, the unigrams by id. No probability changes."""
    listed = [len(section.words) for section in sections]
    flags = {len(sections) - 1: np.zeros((2, listed[-1]), bool)}
    for level in reversed(range(len(sections) - 1)):
        sections[level], flags[level] = _add_halves(sections[level], sections[level + 1].words)
    # An added n-gram gets the probability that backing off gave it.
    for shorter, section, count in zip(sections, sections[1:], listed[1:], strict=False):
        if len(added := section.words[count:]):
            index = KeyIndex(gram_keys(shorter.words))
            prefixes, suffixes = (index.find(gram_keys(half)) for half in _halves(added))
            section.scores[count:] = shorter.backoffs[prefixes] + shorter.scores[suffixes]
    parts = [
        [partial(_flagged, section, flags[level], span) for span in _spans(len(section.words))]
        for level, section in enumerate(sections)
    ]
    parts[0] = [partial(_flagged, sections[0], flags[0], slice(None))]
    return Tables(words, [len(section.words) for section in sections], parts, unknown)


def _spans(size: int) -> list[slice]:
    return [slice(start, start + PART_ROWS) for start in range(0, size, PART_ROWS)]


def _halves(grams: Ints) -> tuple[Ints, Ints]:
    """The prefixes and the suffixes."""
    return grams[:, 1:], grams[:, :-1]


def _add_halves(shorter: Grams, longer: Ints) -> tuple[Grams, Bools]:
    """The shorter n-grams with the missing halves of the longer; and which are prefixes, and suffixes."""
    index = KeyIndex(gram_keys(shorter.words))
    flags = np.zeros((2, len(shorter.words) + 1), bool)  # the last column takes the misses
    missing = [[shorter.words[:0]], [shorter.words[:0]]]
    for span in _spans(len(longer)):
        for side, half in enumerate(_halves(longer[span])):
            found = index.find(gram_keys(half))
            flags[side][found] = True
            missing[side].append(half[found < 0])
    prefixes, suffixes = map(np.concatenate, missing)
    added = np.concatenate([prefixes, suffixes])
    keys, first = np.unique(gram_keys(added), return_index=True)
    if len(keys):
        zeros = np.zeros(len(keys), np.float32)
        words = np.concatenate([shorter.words, added[first]])
        shorter = Grams(words, np.append(shorter.scores, zeros), np.append(shorter.backoffs, zeros))
    added_flags = [np.isin(keys, gram_keys(half)) for half in (prefixes, suffixes)]
    return shorter, np.hstack([flags[:, :-1], added_flags])


def _flagged(grams: Grams, flags: Bools, span: slice) -> Grams:
    is_prefix, is_suffix = flags
    backoffs = grams.backoffs[span] + np.float32(0)  # turns -0 into +0
    backoffs[(backoffs == 0) & ~is_prefix[span]] = NOT_A_CONTEXT
    return Grams(grams.words[span], flag_scores(grams.scores[span], is_suffix[span]), backoffs)
