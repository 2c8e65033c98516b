"""Adapting to a speaker from the speech alone: a first pass through a bigram of pdfs, then fMLLR."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer
from loglin.errors import LoglinError
from loglin.features.fmllr import SAMPLE_FRAMES, SpeakerPrior, StateGaussians, as_square
from loglin.features.transforms import transform
from loglin.io.store import checked_array
from loglin.kaldi.fst import ARC, Fst
from loglin.runtime.arrays import Doubles, Floats, Longs

FIRST_PASS = SearchOptions(beam=12, lattice_beam=0, max_active=200, min_active=20, acoustic_scale=0.5)
ROUND_FRAMES = (2000, 8000, SAMPLE_FRAMES)  # the most that each round takes of a speaker's speech


@dataclass(frozen=True, eq=False)
class SpeakerAdapter:
    """What a model needs to estimate fMLLR transforms. It is immutable, so threads may share it."""

    gaussians: StateGaussians
    prior: SpeakerPrior
    bigram: Longs  # rows of a pdf, the pdf of the next frame and how often in training
    output: Doubles  # [A b] from the Gaussians' frames to the classifier's; the identity after `adapt`

    @property
    def unadapted(self) -> Floats:
        """The transform of a speaker of whom nothing is known."""
        return self.for_classifier(self.prior.transform)

    def for_classifier(self, fitted: Floats | Doubles) -> Floats:
        """From a transform that fits the Gaussians."""
        return np.asarray(self.output @ as_square(fitted), np.float32)

    def from_speech(self, pieces: list[Floats], scorer: AcousticScorer) -> Floats:
        """The transform for a speaker's `speech_sample`. Each round labels them under the last one."""
        if pieces and (dim := pieces[0].shape[1]) != len(self.unadapted):
            raise LoglinError(
                f"gives {dim} features per frame after the pipeline; the model takes {len(self.unadapted)}"
            )
        decoder, found = Decoder(self._graph, FIRST_PASS), self.prior.transform.astype(np.float32)
        total = sum(map(len, pieces))
        for limit in ROUND_FRAMES if pieces else ():
            trusted, votes = [], 0
            for piece in pieces[:: -(-total // limit)]:
                decoder.restart()
                decoder.accept_features(transform(piece, self.for_classifier(found)), scorer)
                pdfs = decoder.partial().alignment - 1
                if fits := self.gaussians.explain(transform(piece, found), pdfs):
                    trusted.append((piece, pdfs))
                votes += int(self.gaussians.speech[pdfs].sum()) * (1 if fits else -1)
            if votes > 0:  # among many wrong pieces, a few pass by chance
                frames, labels = map(np.concatenate, zip(*trusted, strict=True))
                found = self.prior.adapted(self.gaussians.statistics(frames, labels))
            if total <= limit:
                break  # another round on so little speech would only confirm this one's errors
        return self.for_classifier(found)

    @cached_property
    def _graph(self) -> Graph:
        """A state for each pdf, and a start that leads to all. It knows phones in context, but no words."""
        pdfs, (before, after, counts) = len(self.gaussians.means), self.bigram.T
        seen, unigram = np.unique(after), np.bincount(after, counts)
        before, after = np.append(before, np.full(len(seen), pdfs)), np.append(after, seen)
        counts = np.append(counts, unigram[seen])
        arcs = np.zeros(len(before), ARC)
        arcs["ilabel"], arcs["target"] = after + 1, after
        arcs["weight"] = np.log(np.bincount(before, counts)[before] / counts)
        return Graph(Fst.from_arcs(pdfs, np.zeros(pdfs + 1), before, arcs))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "adapter.means": self.gaussians.means,
            "adapter.variances": self.gaussians.variances,
            "adapter.speech": self.gaussians.speech.astype(np.uint8),
            "adapter.transform": self.prior.transform,
            "adapter.squares": self.prior.squares,
            "adapter.directions": self.prior.directions,
            "adapter.bigram": self.bigram,
            "adapter.output": self.output,
        }

    @classmethod
    def from_stored(cls, arrays: Mapping[str, NDArray[Any]], pdfs: int, dim: int) -> Self | None:
        """None for a model that has none."""
        if "adapter.means" not in arrays:
            return None

        def array(name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
            return checked_array(arrays, f"adapter.{name}", dtype, *shape)

        means, variances = (array(name, np.float64, pdfs, dim) for name in ("means", "variances"))
        prior = SpeakerPrior(
            array("transform", np.float64, dim, dim + 1),
            array("squares", np.float64, dim, dim + 1, dim + 1),
            array("directions", np.float64, None, dim, dim + 1),
        )
        bigram = array("bigram", np.int64, None, 3)
        in_range = bigram.min() >= 0 and bigram[:, :2].max() < pdfs and bigram[:, 2].all()
        if not (in_range and variances.min() > 0):
            raise LoglinError("its arrays for adaptation hold impossible values")
        gaussians = StateGaussians(means, variances, array("speech", np.uint8, pdfs) > 0)
        return cls(gaussians, prior, bigram, array("output", np.float64, dim, dim + 1))
