"""The graph of all the ways to say one transcript, like those of Kaldi's `compile-train-graphs`."""

from collections.abc import Sequence

import numpy as np

from loglin.fst.context import add_context
from loglin.fst.hmm import Hmms
from loglin.kaldi.fst import Fst

LexiconArc = tuple[int, int, float, int]  # phone, word, cost, target


class GraphCompiler:
    def __init__(self, lexicon: Fst, hmms: Hmms) -> None:
        self._lexicon, self._hmms = lexicon, hmms
        self._by_state: dict[int, dict[int, list[LexiconArc]]] = {}

    def compile(self, words: Sequence[int]) -> Fst | None:
        """None if the lexicon cannot say these words."""
        pairs = [(self._lexicon.start, 0)]  # the lexicon's state, and the words said
        numbers, sources, arcs = {pairs[0]: 0}, [], []
        for source, (state, said) in enumerate(pairs):
            by_word = self._arcs_by_word(state)
            leaving = by_word.get(0, []) + (by_word.get(words[said], []) if said < len(words) else [])
            for phone, word, cost, target in leaving:
                pair = target, said + (word != 0)
                if (number := numbers.setdefault(pair, len(pairs))) == len(pairs):
                    pairs.append(pair)
                sources.append(source)
                arcs.append((phone, 0, cost, number))
        states, counts = np.array(pairs).T
        finals = np.where(counts == len(words), self._lexicon.finals[states], np.inf)
        if np.isinf(finals).all():
            return None
        return self._hmms.expand(add_context(Fst.from_arcs(0, finals, sources, arcs), self._hmms))

    def _arcs_by_word(self, state: int) -> dict[int, list[LexiconArc]]:
        if (by_word := self._by_state.get(state)) is None:
            first, last = self._lexicon.arc_start[state : state + 2].tolist()
            by_word = {}
            for arc in self._lexicon.arcs[first:last].tolist():
                if arc[2] < np.inf:
                    by_word.setdefault(arc[1], []).append(arc)
            self._by_state[state] = by_word  # only now, since other threads may be reading
        return by_word
