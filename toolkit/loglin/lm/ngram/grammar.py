"""An n-gram model as Kaldi's G.fst."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loglin.kaldi.fst import ARC, Fst
from loglin.kernels.probing import KeyIndex, gram_keys
from loglin.lm.ngram.tables import Grams, Tables
from loglin.lm.protocol import LN_10
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD, KENLM_UNKNOWNS
from loglin.runtime.arrays import Ints

LEFT_OUT = -1  # the label of a word that the graph will lack
IMPOSSIBLE = -99  # the log10 probability by which ARPA files mean none


def word_labels(tables: Tables, ids: Mapping[str, int]) -> Ints:
    """The first word is KenLM's unknown word, in either spelling, whether or not the model has it."""
    labels = np.array([ids.get(word) or LEFT_OUT for word in tables.words], np.int32)
    is_listed = -abs(tables.parts[0][0]().scores[0]) > IMPOSSIBLE
    labels[0] = next(
        (ids[word] for word in (tables.words[0], *KENLM_UNKNOWNS) if is_listed and word in ids), LEFT_OUT
    )
    return labels


def ngram_grammar(tables: Tables, labels: Ints, backoff: int) -> Fst:
    """As `arpa2fst` makes it: a state for each history, with an arc labelled `backoff` to a shorter one.

    `labels` are those of the model's words. A history that no n-gram continues gets no state.
    """
    begin, end = tables.words.index(BEGIN_WORD), tables.words.index(END_WORD)
    orders = [usable_grams(parts, labels, begin, end) for parts in tables.parts if parts]
    sources, arcs = [], []
    # For each n-gram of the order below: its state, or else the one that it backs off to, at a cost.
    states, tolls, index, count = np.zeros(1, np.int32), np.zeros(1, np.float32), None, 1
    endings, start = [], 0
    for grams, longer in zip(orders, [*orders[1:], None], strict=True):
        prefix, suffix = _find(index, grams.words[:, 1:]), _find(index, grams.words[:, :-1])
        index = KeyIndex(gram_keys(grams.words))
        is_history = np.zeros(len(grams.words), bool)
        if longer is not None:
            is_history[_find(index, longer.words[:, 1:])] = True
        word, cost = grams.words[:, 0], np.abs(grams.scores) * np.float32(LN_10)
        origin, shorter = states[prefix], states[suffix]
        backing_off = tolls[suffix] - (grams.backoffs * np.float32(LN_10) if longer is not None else 0)
        states = np.where(is_history, count + np.cumsum(is_history, dtype=np.int32) - 1, shorter)
        tolls = np.where(is_history, 0, backing_off)
        count += int(is_history.sum())

        spoken = (word != begin) & (word != end)
        sources += [origin[spoken], states[is_history]]
        arcs.append(
            arc_array(labels[word[spoken]], labels[word[spoken]], (cost + tolls)[spoken], states[spoken])
        )
        arcs.append(arc_array(backoff, 0, backing_off[is_history], shorter[is_history]))
        endings.append((origin[word == end], cost[word == end]))
        if grams is orders[0]:
            start, start_toll = int(states[word == begin][0]), float(tolls[word == begin][0])
    if start_toll:  # every sentence backs off from <s> at once
        sources.append(np.array([count], np.int32))
        arcs.append(arc_array(backoff, 0, [start_toll], [start]))
        start, count = count, count + 1
    finals = np.full(count, np.inf, np.float32)
    for where, cost in endings:
        finals[where] = cost
    return Fst.from_arcs(start, finals, np.concatenate(sources), np.concatenate(arcs))


def usable_grams(parts: Sequence[Any], labels: Ints, begin: int, end: int) -> Grams:
    """The n-grams whose words have labels, and whose sentence marks are at their ends."""
    is_word = labels != LEFT_OUT
    is_word[[begin, end]] = False
    kept = []
    for part in parts:
        grams = part()
        fits = is_word[grams.words]
        fits[:, 0] |= grams.words[:, 0] == end
        fits[:, -1] |= grams.words[:, -1] == begin
        kept.append([column[fits.all(axis=1)] for column in grams])
    return Grams(*map(np.concatenate, zip(*kept, strict=True)))


def _find(index: KeyIndex | None, grams: Ints) -> NDArray[np.int64]:
    return np.zeros(len(grams), np.int64) if index is None else index.find(gram_keys(grams))


def arc_array(ilabel: ArrayLike, olabel: ArrayLike, weight: ArrayLike, target: ArrayLike) -> NDArray[Any]:
    arcs = np.empty(np.broadcast(ilabel, target).shape, ARC)
    arcs["ilabel"], arcs["olabel"], arcs["weight"], arcs["target"] = ilabel, olabel, weight, target
    return arcs
