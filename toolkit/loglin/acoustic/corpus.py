"""From Kaldi's data and alignment directories to labelled frames."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from loglin.acoustic.frames import Frames, Projections
from loglin.arrays import Doubles, Floats, Ints
from loglin.errors import InputError, LoglinError
from loglin.features.pipeline import FeaturePipeline
from loglin.files import PathLike
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.data import DataDir, job_files
from loglin.kaldi.transitions import TransitionModel, read_transition_model
from loglin.progress import progress

log = logging.getLogger(__name__)

LENGTH_TOLERANCE = 2  # frames; front ends differ by so much at the edges
BROKEN_SHARE = 0.2
HELD_OUT_SHARE = 0.04
HELD_OUT_FRAMES = 200_000


@dataclass(frozen=True)
class Corpus:
    """The frames of utterances, one after the other."""

    frames: Frames
    lengths: list[int]
    speakers: list[str]

    @classmethod
    def read(
        cls,
        data_dir: PathLike,
        ali_dir: PathLike,
        pipeline: FeaturePipeline,
        transitions: TransitionModel,
        transform_dir: PathLike | None = None,
        project: bool = True,
    ) -> Self:
        """Joins features and alignments by key. Without `project` the frames are the spliced windows.

        Features are kept as they are after CMVN, which takes a third of the memory and lets them be warped.
        Only under fMLLR, where each speaker has a transform, are the final features kept.
        """
        data = DataDir(data_dir)
        labels = read_labels(ali_dir, transitions)
        if pipeline.fmllr:
            aligned = DataDir(data_dir, only=labels)
            utterances, context = pipeline.read(aligned, transform_dir or ali_dir), (0, 0)
        else:
            pipeline.read_transforms(data, transform_dir)  # refuses transforms that would be ignored
            utterances, context = pipeline.read_normalised(DataDir(data_dir, only=labels)), pipeline.context
        missing = [key for key in data.utterances if key not in labels]
        _require_most(data, ali_dir, len(missing), "have no alignment", missing)
        for key in missing:
            log.warning("skipped %s: %s has no alignment for it", key, ali_dir)
        room = sum(len(labels[key]) + sum(context) for key in data.utterances if key in labels)
        shown = progress(utterances, total=len(data.utterances) - len(missing), desc="reading", unit="utt")
        rows, kept, mismatched = _join(shown, labels, context, room)
        _require_most(data, ali_dir, len(missing) + len(mismatched), "cannot be used", mismatched)
        for problem in mismatched:
            log.warning("skipped %s", problem)

        lengths = [len(pdfs) for pdfs in kept.values()]
        starts = np.arange(sum(lengths)) + np.repeat(np.arange(len(kept)) * sum(context), lengths)
        frames = Frames(rows, starts, np.concatenate(list(kept.values())), transitions.num_pdfs)
        if not pipeline.fmllr:
            try:
                window = rows.shape[1] * (sum(context) + 1)
                matrix = pipeline.projection(rows.shape[1]) if project else np.eye(window, dtype=np.float32)
            except LoglinError as error:
                raise InputError(data.file("feats.scp"), str(error)) from error
            frames = projected(frames, matrix, [np.eye(window)])
        skipped = len(data.utterances) - len(kept)
        log.info(
            "%s: %s frames of %d utterances; %d skipped", data_dir, f"{len(frames):,}", len(kept), skipped
        )
        return cls(frames, lengths, [data.speaker(key) for key in kept])

    def hold_out(self, seed: int) -> tuple[Frames, Frames | None]:
        """Training and held-out frames: whole speakers if some are small enough, or else utterances."""
        wanted = min(HELD_OUT_SHARE * len(self.frames), HELD_OUT_FRAMES)
        for groups in (np.unique(self.speakers, return_inverse=True)[1], np.arange(len(self.lengths))):
            sizes = np.bincount(groups, self.lengths)
            order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= 2.5 * wanted))
            if len(order):
                chosen = order[: np.searchsorted(np.cumsum(sizes[order]), wanted) + 1]
                held = np.repeat(np.isin(groups, chosen), self.lengths)
                return self.frames.subset(~held), self.frames.subset(held)
        return self.frames, None


def projected(frames: Frames, matrix: Floats, variations: Iterable[Doubles]) -> Frames:
    """The frames under a Kaldi transform (linear or affine) that follows a random one of the variations."""
    matrices = []
    for variation in variations:
        window = len(variation)
        offset = matrix[:, window] if matrix.shape[1] > window else np.zeros(len(matrix))
        matrices.append(np.vstack([(matrix[:, :window] @ variation).T, offset]))
    return replace(frames, projections=Projections.of(np.array(matrices, np.float32)))


def read_labels(ali_dir: PathLike, transitions: TransitionModel) -> dict[str, Ints]:
    """The pdf of each frame of each utterance whose alignment is not empty."""
    own_model = Path(ali_dir, "final.mdl")
    if own_model.exists() and read_transition_model(own_model).fingerprint != transitions.fingerprint:
        raise InputError(own_model, "is from another tree than the model's, so its alignments do not apply")
    labels: dict[str, Ints] = {}
    phones = broken = 0
    for path in job_files(ali_dir, "ali", ".gz"):
        for key, ids in read_alignments(path):
            if key in labels:
                raise InputError(path, "is aligned twice", f"key {key}")
            if not len(ids):
                continue
            if ids.min() < 1 or ids.max() > transitions.num_ids:
                cause = f"has transition-ids outside 1 to {transitions.num_ids}, so it is from another model"
                raise InputError(path, cause, f"key {key}")
            entered = transitions.hmm_state[ids[1:][np.diff(transitions.phone[ids]) != 0]]
            phones, broken = phones + len(entered), broken + int(np.count_nonzero(entered))
            labels[key] = transitions.pdf[ids]
    # Ids of another tree may all be in range, but their phones then begin in any state.
    if broken > BROKEN_SHARE * phones:
        cause = f"{broken:,} of {phones:,} phones begin in mid-HMM, so the alignments are from another tree"
        raise InputError(ali_dir, cause)
    return labels


def _join(
    utterances: Iterable[tuple[str, Floats]], labels: dict[str, Ints], context: tuple[int, int], room: int
) -> tuple[Floats, dict[str, Ints], list[str]]:
    """Lays the utterances end to end, with their edges repeated to fill the context."""
    rows, used = np.empty((0, 0), np.float32), 0
    kept: dict[str, Ints] = {}
    mismatched = []
    for key, features in utterances:
        pdfs = labels[key]
        if not len(features) or abs(len(features) - len(pdfs)) > LENGTH_TOLERANCE:
            mismatched.append(f"{key}: {len(features)} frames of features, but {len(pdfs)} in the alignment")
            continue
        if not kept:
            rows = np.empty((room, features.shape[1]), np.float32)
        kept[key] = pdfs[: len(features)]
        places = np.arange(-context[0], len(kept[key]) + context[1])
        features.take(places, axis=0, mode="clip", out=rows[used : used + len(places)])
        used += len(places)
    return rows[:used], kept, mismatched


def _require_most(data: DataDir, ali_dir: PathLike, lost: int, fault: str, examples: list[str]) -> None:
    if 2 * lost > len(data.utterances):
        cause = (
            f"{lost} of the {len(data.utterances)} utterances of {data.path} {fault}, such as {examples[0]}"
        )
        raise InputError(ali_dir, cause)
