"""A G.fst for a list of phrases, and changes to any G.fst."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_lines, split
from loglin.kaldi.fst import Fst
from loglin.lm.ngram.grammar import LEFT_OUT, arc_array
from loglin.runtime.arrays import Ints

PUNCTUATION = '.,;:!?"“”。、'


def phrase_grammar(path: PathLike, labels: Mapping[str, int]) -> Fst:
    """An utterance is one line of the file, or has no words. A line listed twice is twice as probable."""
    phrases: Counter[tuple[int, ...]] = Counter()
    respelled: defaultdict[str, list[str]] = defaultdict(list)
    for word in labels:
        respelled[word.casefold()].append(word)
    lacking: dict[str, int] = {}  # the first line of each
    for number, line in read_lines(path):
        words = [word for typed in split(line) if (word := _as_in_lexicon(typed, labels, respelled))]
        for word in words:
            if word not in labels:
                lacking.setdefault(word, number)
        if words and not lacking:
            phrases[tuple(labels[word] for word in words)] += 1
    if lacking:
        first, *others = lacking
        more = f", nor have {len(others)} more words, such as {' '.join(others[:5])}" if others else ""
        cause = f"{first} has no pronunciation{more}; add pronunciations with `lexicon`"
        raise InputError(path, cause, f"line {lacking[first]}")
    if not phrases:
        raise InputError(path, "has no phrases")
    phrases[()] = 1
    children: dict[tuple[int, int], int] = {}
    passing, ending = Counter({0: phrases.total()}), Counter[int]()
    for phrase, count in phrases.items():
        state = 0
        for label in phrase:
            state = children.setdefault((state, label), len(children) + 1)
            passing[state] += count
        ending[state] = count
    finals = np.full(len(passing), np.inf)
    finals[list(ending)] = [math.log(passing[state] / count) for state, count in ending.items()]
    arcs = [
        (label, label, math.log(passing[state] / passing[child]), child)
        for (state, label), child in children.items()
    ]
    return Fst.from_arcs(0, finals, [state for state, _ in children], arcs)


def _as_in_lexicon(typed: str, labels: Mapping[str, int], respelled: Mapping[str, list[str]]) -> str:
    """The one word that differs at most in case and punctuation; or else the typed one, stripped."""
    for word in typed, typed.strip(PUNCTUATION):
        if word in labels:
            return word
        if len(alike := respelled.get(word.casefold(), [])) == 1:
            return alike[0]
    return word


def relabelled(grammar: Fst, labels: Ints) -> Fst:
    """Without the arcs of words that are LEFT_OUT."""
    arcs = grammar.arcs.copy()
    arcs["ilabel"], arcs["olabel"] = labels[arcs["ilabel"]], labels[arcs["olabel"]]
    kept = (arcs["ilabel"] != LEFT_OUT) & (arcs["olabel"] != LEFT_OUT)
    return Fst.from_arcs(grammar.start, grammar.finals, grammar.sources[kept], arcs[kept])


def with_unigrams(grammar: Fst, labels: Sequence[int], probability: float, backoff: int) -> Fst | None:
    """Adds words at the one state with words that does not back off. None if no such state recurs."""
    sources, inputs = grammar.sources, grammar.arcs["ilabel"]
    is_root = np.zeros(grammar.num_states, bool)
    is_root[sources[inputs != 0]] = True
    is_root[sources[inputs == backoff]] = False
    if len(roots := np.flatnonzero(is_root)) != 1 or roots[0] not in grammar.arcs["target"]:
        return None
    arcs = np.concatenate([grammar.arcs, arc_array(labels, labels, -math.log(probability), roots)])
    return Fst.from_arcs(grammar.start, grammar.finals, np.append(sources, roots.repeat(len(labels))), arcs)
