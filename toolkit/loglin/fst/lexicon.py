"""Adding pronunciations to a lang directory's L_disambig.fst."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import count

import numpy as np

from loglin.fst.pronunciations import Pronunciation
from loglin.kaldi.fst import ARC, Fst

SAMPLED_WORDS = 1000
Arc = tuple[int, int, float, int]  # phone, word, cost, target


class Lexicon:
    """An L_disambig.fst of `prepare_lang.sh`, with or without optional silence and silence probabilities.

    A word leaves a hub by an arc with its label, follows a chain of states, and returns by one arc or two.
    """

    def __init__(self, fst: Fst, symbols: Collection[int], backoff: int) -> None:
        self.fst, self.symbols, self._backoff = fst, set(symbols), backoff
        words = fst.arcs["olabel"]
        sources, is_word = fst.sources, (words != 0) & (words != backoff)
        self._hubs = np.unique(sources[is_word]).tolist()
        # An utterance begins at the states at which a word ends: the hubs, and the one before silence.
        opening = fst.arcs[(sources == fst.start) & (words == 0)]
        self._ends = {*self._hubs, *opening["target"].tolist()}
        entering = np.flatnonzero(is_word & (sources == min(self._hubs, default=0)))
        self._entering = entering[np.argsort(words[entering], kind="stable")]
        self._entered_words = words[self._entering]
        self.words = np.unique(words[is_word])

    def lacks(self, word: int, phones: tuple[int, ...]) -> bool:
        return all(known != phones for known, _ in self._paths(word))

    def extended(self, entries: Iterable[tuple[int, Pronunciation]], first_free: int) -> Lexicon:
        """With these words and pronunciations, which are followed by silence as often as the median word is.

        Each ends in a new disambiguation symbol, numbered from `first_free`, that tells its length and which
        homophone it is. So the old words need not change.
        """
        ending = self._usual_ending()
        is_shared = len({arc[0] for arc in ending}) == 1  # the word's last label is on each of these arcs
        homophones: Counter[tuple[int, ...]] = Counter()
        symbols: defaultdict[tuple[int, int], int] = defaultdict(count(first_free).__next__)
        sources, arcs, state = [], [], self.fst.num_states
        for word, (_, phones, cost) in entries:
            homophones[phones] += 1
            labels = [*phones, symbols[len(phones), homophones[phones]]]
            last = labels.pop() if is_shared else None
            sources += self._hubs
            arcs += [(labels[0], word, cost, state)] * len(self._hubs)
            for label in labels[1:]:
                sources.append(state)
                arcs.append((label, 0, 0.0, state := state + 1))
            sources += [state] * len(ending)
            arcs += [(last or label, 0, weight, target) for label, _, weight, target in ending]
            state += 1
        finals = np.append(self.fst.finals, np.full(state - self.fst.num_states, np.inf))
        fst = Fst.from_arcs(
            self.fst.start,
            finals,
            np.append(self.fst.sources, sources),
            np.concatenate([self.fst.arcs, np.array(arcs, ARC)]),
        )
        return Lexicon(fst, self.symbols | set(symbols.values()), self._backoff)

    def _paths(self, word: int) -> list[tuple[tuple[int, ...], list[Arc]]]:
        """The phones of each pronunciation, and the arcs by which it ends."""
        first, last = np.searchsorted(self._entered_words, np.array([word, word + 1], np.int32))
        beginnings: dict[tuple[int, int], list[Arc]] = {}
        for arc in self.fst.arcs[self._entering[first:last]].tolist():
            # A word of one phone may end on the arcs that begin it.
            beginnings.setdefault((arc[0], -1 if arc[3] in self._ends else arc[3]), []).append(arc)
        paths = []
        for step in beginnings.values():
            labels: list[int] = []
            while len(step) == 1 and step[0][3] not in self._ends and len(labels) < self.fst.num_states:
                labels.append(step[0][0])
                step = self.fst.arcs[slice(*self.fst.arc_start[step[0][3] :][:2])].tolist()
            if len({arc[0] for arc in step}) == 1:
                labels.append(step[0][0])
            paths.append((tuple(label for label in labels if label and label not in self.symbols), step))
        return paths

    def _usual_ending(self) -> list[Arc]:
        sample = self.words[:: len(self.words) // SAMPLED_WORDS + 1].tolist()
        endings: defaultdict[tuple[int, ...], list[list[Arc]]] = defaultdict(list)
        for word in sample:
            for _, ending in self._paths(word):
                endings[tuple(sorted(arc[3] for arc in ending))].append(ending)
        alike = max(endings.values(), key=len)
        return sorted(alike, key=lambda ending: min(ending, key=lambda arc: arc[3])[2])[len(alike) // 2]
