"""Competing paths from a few lattices, whose graph costs show which language model the lattices hold.

Within one lattice, the graph costs of paths differ by their language model's costs and by little else:
transitions, pronunciations and silences. So the costs are centred within each lattice, and regressed on
those of the candidate models and on the number of words.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from loglin.lattice.lattice import Lattice
from loglin.lattice.paths import cheapest_path, nbest
from loglin.lm.protocol import END, LanguageModel, score_by_steps, sentence_starts
from loglin.runtime.arrays import Bools, Doubles, Floats, Ints

LATTICES, ARCS, PATHS, TOKENS = 60, 300_000, 10, 20_000  # the size of a sample
WORD_COSTS = (-1.0, 2.5)  # what a word may cost apart from the model: silence, pronunciation and a penalty
LEAST_LATTICES = 8
LEAST_MISFIT = 0.7  # nats: the deviation of the costs that only another model explains
LEAST_SHARE = 0.1  # of the variance that the claimed model leaves
LEAST_SIGMAS = 4.0

Bounds = tuple[float, float]


def score_tokens(model: LanguageModel, words: Sequence[str], tokens: Ints) -> Floats:
    """As rescoring scores them, with no look-up of the words that do not occur."""
    ids, local = np.unique(tokens, return_inverse=True)  # END comes first
    scorer = model.scorer([words[word] for word in ids[1:].tolist()])
    return score_by_steps(scorer, (local + END).astype(np.int32))


class PathSample:
    """The best paths of each lattice. With `marked`, also those with the most and the fewest such words."""

    def __init__(
        self, lattices: Iterable[Lattice], words: Sequence[str], scale: float, marked: Bools | None = None
    ) -> None:
        sentences: list[list[int]] = []
        graph: list[float] = []
        owners: list[int] = []
        tokens = 0
        for owner, lattice in enumerate(each for each in lattices if each.num_states):
            paths = nbest(lattice, PATHS, scale)
            if marked is not None and (is_marked := marked[lattice.word]).any():
                paths += [cheapest_path(lattice, lattice.costs(scale) + is_marked * c) for c in (-1e3, 1e3)]
            sentences += [[*path.words.tolist(), END] for path in paths]
            graph += [path.graph for path in paths]
            owners += [owner] * len(paths)
            if (tokens := tokens + len(paths) * len(sentences[-1])) > TOKENS:
                break
        self.graph, self.owners = np.array(graph), np.array(owners, np.intp)
        self.tokens = np.array(list(itertools.chain.from_iterable(sentences)), np.int32)
        self.lengths = np.array([len(sentence) - 1 for sentence in sentences], np.float64)
        self.best = [sentences[first][:-1] for first in np.unique(self.owners, return_index=True)[1]]
        self._words = words

    def scores(self, model: LanguageModel) -> Floats:
        """Of each token."""
        return score_tokens(model, self._words, self.tokens)

    def totals(self, values: Floats | Bools) -> Doubles:
        """For each path, the sum over its tokens."""
        return np.add.reduceat(values.astype(np.float64), sentence_starts(self.tokens))

    def centred(self, values: Doubles) -> Doubles:
        """Less the mean of the lattice; 0 throughout a lattice in which a value is infinite."""
        with np.errstate(invalid="ignore"):
            means = np.bincount(self.owners, values) / np.bincount(self.owners)
            return np.where(np.isfinite(means)[self.owners], values - means[self.owners], 0)

    def residuals(
        self, costs: Sequence[Doubles], bounds: Sequence[Bounds], word_costs: Bounds = WORD_COSTS
    ) -> Doubles:
        """What least squares leaves of the graph costs, with the weight of each of `costs` within bounds."""
        columns = np.array([*costs, self.lengths])
        unusable = np.where(np.isfinite(columns).all(axis=0), 0, np.nan)
        x = np.array([self.centred(column + unusable) for column in columns])
        y = self.centred(self.graph + unusable)
        # A weight lies at either of its bounds or is free, and there are few enough to try each way.
        low, high = np.array([*bounds, word_costs]).T
        best: Doubles | None = None
        ways = [{np.nan, *filter(np.isfinite, pair)} for pair in zip(low, high, strict=True)]
        for way in itertools.product(*ways):
            free, weights = np.isnan(way), np.nan_to_num(way)
            weights[free] = np.linalg.lstsq(x[free].T, y - weights @ x, rcond=1e-6)[0]
            left = y - weights @ x
            if ((low <= weights) & (weights <= high)).all() and (best is None or left @ left < best @ best):
                best = left
        assert best is not None
        return best

    def deviation(self, residuals: Doubles) -> float:
        competing = np.bincount(self.owners)[self.owners] > 1
        return float(np.sqrt(residuals @ residuals / max(competing.sum(), 1)))

    def could_refute(self, claimed: Doubles) -> bool:
        return self.deviation(claimed) >= LEAST_MISFIT and len(self.best) >= LEAST_LATTICES

    def refutes(self, claimed: Doubles, rival: Doubles) -> bool:
        """Whether the rival's residuals are much smaller, and so in lattice after lattice."""
        gain = self.deviation(claimed) ** 2 - self.deviation(rival) ** 2
        if gain < max(LEAST_MISFIT**2, LEAST_SHARE * self.deviation(claimed) ** 2):
            return False
        # Each lattice votes with a correlation, which is bounded, so that no few of them decide.
        explained = claimed - rival
        sizes = np.bincount(self.owners, claimed**2) * np.bincount(self.owners, explained**2)
        votes = np.bincount(self.owners, claimed * explained)[sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
        return len(votes) >= LEAST_LATTICES and votes.mean() * len(votes) ** 0.5 > LEAST_SIGMAS * votes.std()
