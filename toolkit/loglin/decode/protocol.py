"""What the search needs of an acoustic model. Decoding, alignment and transcription are written over this."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from loglin.kaldi.record import Record
from loglin.kaldi.transitions import TransitionModel
from loglin.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from loglin.features.pipeline import FeaturePipeline


class AcousticScorer(Protocol):
    """Turns frames into log-likelihoods, as Kaldi's `DecodableInterface` does. Threads share one."""

    def __call__(self, frames: Floats) -> Floats:
        """Unscaled log-likelihoods[frame, pdf] for a chunk of an utterance, which may be cut anywhere."""

    def subset(self, pdfs: Ints) -> AcousticScorer:
        """A scorer of these pdfs alone, in this order. It may shift all of a frame's scores alike."""


@dataclass(frozen=True, eq=False)
class StoredLikelihoods:
    """The scorer of frames that are log-likelihoods already, from any model."""

    pdfs: Ints | None = None

    def __call__(self, frames: Floats) -> Floats:
        return frames if self.pdfs is None else frames[:, self.pdfs]

    def subset(self, pdfs: Ints) -> StoredLikelihoods:
        return StoredLikelihoods(pdfs if self.pdfs is None else self.pdfs[pdfs])


class HybridModel(Protocol):
    """A scorer with its Kaldi system and its features: what it takes to work on a data directory."""

    @property
    def transitions(self) -> TransitionModel: ...

    @property
    def pipeline(self) -> FeaturePipeline: ...

    @property
    def system_dir(self) -> Path:
        """Holds `tree` and `phones.txt`."""

    def scorer(self, int8: bool = False) -> AcousticScorer:
        """For the features that `pipeline` gives. `int8` allows faster and rougher products."""

    def record(self) -> Record:
        """What holds for the directories that it makes."""

    def digest(self) -> object:
        """JSON that differs for a model with other scores, by which a resumed decoding knows its model."""

    def alignment_files(self) -> dict[str, bytes]:
        """The files that tell Kaldi's scripts what its alignments and its features mean."""
