"""From Kaldi's data and alignment directories to labelled frames, of which each rank reads its share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple, Self

import numpy as np
from isal.isal_zlib import crc32

from loglin.acoustic.alignments import Alignments
from loglin.errors import InputError, LoglinError
from loglin.features.pipeline import FeaturePipeline, Transforms
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.transitions import TransitionModel
from loglin.linear.cache import Cache, CachedFrames
from loglin.linear.frames import Frames, FrameSet, Projections
from loglin.runtime.arrays import Bools, Floats, Ints, Longs, ranges
from loglin.runtime.ranks import ALONE, Ranks

HELD_OUT_SHARE = 0.04
HELD_OUT_FRAMES = 200_000
LABELS_AT_ONCE = 256  # alignments that a rank reads before it passes them to their owners


@dataclass(frozen=True)
class TableShape:
    """What is known of a rank's share before it is read: the size of its tables of rows and labels."""

    rows: int
    stored_dim: int
    span: int  # rows that make a frame
    dim: int  # after the projection
    utterances: int  # of all ranks
    speakers: int  # likewise


class InMemory(NamedTuple):
    rows: Floats
    labels: Ints


@dataclass(frozen=True)
class AlignedUtterances:
    """Utterances laid end to end, with their edges repeated to fill the context."""

    tables: InMemory | Cache
    classes: int
    projections: Projections | None
    ranks: Ranks
    lengths: Longs  # of the utterances of all ranks
    speakers: list[str]
    firsts: Longs  # each one's first row here; -1 if another rank has it
    digests: dict[str, int]  # of the "data" and of the "alignment"

    @classmethod
    def read(
        cls,
        data_dir: PathLike,
        ali_dir: PathLike,
        pipeline: FeaturePipeline,
        transitions: TransitionModel,
        transform_dir: PathLike | Transforms | None = None,
        *,
        project: bool = True,
        by_speaker: bool = False,
        ranks: Ranks = ALONE,
        cache_for: Callable[[TableShape], Cache | None] = lambda _: None,
    ) -> Self:
        """Joins features and alignments by key. Without `project` the frames are the spliced windows.

        Features are kept as they are after CMVN, which takes a third of the memory and lets them be warped.
        The final features are kept under fMLLR, where each speaker has a transform, and where the projection
        is too slow to repeat or changes the frame rate.
        The utterances are put in a fixed random order, so that every rank's share has many speakers.
        `by_speaker` is for a first, quiet reading, to estimate transforms: it gives each rank whole speakers.
        """
        final = pipeline.fmllr or pipeline.takes_other_features
        data, context = DataDir(data_dir), (0, 0) if final else pipeline.context
        alignments = Alignments(data, ali_dir, transitions, ranks, quiet=by_speaker)
        step = pipeline.training_step(alignments.frames)
        keys = np.random.default_rng(0).permutation(np.array(alignments.keys, object)).tolist()
        keys = sorted(alignments.keys, key=data.speaker) if by_speaker else keys
        counts = {key: -(-alignments.lengths[key] // step) + sum(context) for key in keys}
        owners, firsts, rows = _layout(counts, ranks, data.speaker if by_speaker else None)

        share = DataDir(data_dir, only=firsts)
        checksums: dict[str, int] = {}
        if final:
            matrices = pipeline.read(share, transform_dir or (ali_dir if pipeline.fmllr else None), checksums)
        else:
            assert not isinstance(transform_dir, dict)
            pipeline.read_transforms(share, transform_dir)  # refuses transforms that would be ignored
            matrices = pipeline.read_normalised(share)
        utterances = alignments.matching(matrices, len(firsts), pipeline.frame_ratio)
        opening = list(islice(utterances, 1))
        dims = set(chain(*ranks.gather([features.shape[1] for _, features, _ in opening])))
        if not dims:
            alignments.report({})
        if len(dims) > 1:
            raise InputError(data.file("feats.scp"), f"has {min(dims)} and {max(dims)} features per frame")
        stored_dim, span = dims.pop(), sum(context) + 1
        projections = None if final else _projections(pipeline, stored_dim, project, data)
        dim = projections.dim if projections else stored_dim
        speakers = len(set(data.speakers.values()))
        cache = cache_for(TableShape(rows, stored_dim, span, dim, len(data.utterances), speakers))
        tables = cache or InMemory(np.zeros((rows, stored_dim), np.float32), np.zeros(rows, np.int32))

        own, digests = {}, np.zeros(2, np.int64)
        for key, features, length in chain(opening, utterances):
            own[key] = -(-length // step)
            padded = features.take(np.arange(-context[0], length + context[1], step), axis=0, mode="clip")
            tables.rows[firsts[key] : firsts[key] + len(padded)] = padded
            checksum = checksums.pop(key) if final else crc32(padded.data)
            digests[0] += crc32(f"{key} {data.speaker(key)}".encode(errors="replace"), checksum)
        for key, pdfs in _own_labels(alignments, owners):
            tables.labels[firsts[key] : firsts[key] + len(pdfs[::step])] = pdfs[::step]
            digests[1] += crc32(pdfs.data, crc32(key.encode(errors="replace")))
        kept = {key: length for theirs in ranks.gather(own) for key, length in theirs.items()}
        alignments.report(kept)
        keys = [key for key in keys if key in kept]
        ranks.sum(digests)
        order = crc32(" ".join(keys).encode(errors="replace"))
        return cls(
            tables,
            transitions.num_pdfs,
            projections,
            ranks,
            lengths=np.array([kept[key] for key in keys]),
            speakers=[data.speaker(key) for key in keys],
            firsts=np.array([firsts.get(key, -1) for key in keys]),
            digests={"data": int(digests[0]) + order, "alignment": int(digests[1])},
        )

    @property
    def frames(self) -> FrameSet:
        return self._frames_of(np.ones(len(self.lengths), bool))

    def _frames_of(self, chosen: Bools) -> FrameSet:
        here, tables = chosen & (self.firsts >= 0), self.tables
        firsts, lengths = self.firsts[here], self.lengths[here]
        if isinstance(tables, Cache):
            return CachedFrames(tables, firsts, lengths, self.classes, self.projections, self.ranks)
        starts = ranges(firsts, lengths)
        return Frames(tables.rows, starts, tables.labels[starts], self.classes, self.projections, self.ranks)

    def hold_out(self, seed: int) -> tuple[FrameSet, FrameSet | None]:
        """Training and held-out frames: whole speakers if some are small enough, or else utterances."""
        wanted = min(HELD_OUT_SHARE * self.lengths.sum(), HELD_OUT_FRAMES)
        for groups in (np.unique(self.speakers, return_inverse=True)[1], np.arange(len(self.lengths))):
            sizes = np.bincount(groups, self.lengths)
            order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= 2.5 * wanted))
            if len(order):
                held = np.isin(groups, order[: np.searchsorted(np.cumsum(sizes[order]), wanted) + 1])
                return self._frames_of(~held), self._frames_of(held)
        return self.frames, None


def _projections(pipeline: FeaturePipeline, stored_dim: int, project: bool, data: DataDir) -> Projections:
    window = stored_dim * (sum(pipeline.context) + 1)
    try:
        matrix = pipeline.projection(stored_dim) if project else np.eye(window, dtype=np.float32)
    except LoglinError as error:
        raise InputError(data.file("feats.scp"), str(error)) from error
    return Projections.of(matrix, [np.eye(window)])


def _layout(
    rows: Mapping[str, int], ranks: Ranks, group: Callable[[str], str] | None
) -> tuple[dict[str, int], dict[str, int], int]:
    """Cuts the utterances into even shares: the rank of each; the first rows and the size of this rank's."""
    owners, firsts = {}, {}
    total, before, used = sum(rows.values()), 0, 0
    for _, together in groupby(rows, group):
        keys = list(together)
        count = sum(rows[key] for key in keys)
        owner, before = (before + count // 2) * ranks.size // total, before + count
        for key in keys:
            owners[key] = owner
            if owner == ranks.rank:
                firsts[key] = used
                used += rows[key]
    return owners, firsts, used


def _own_labels(alignments: Alignments, owners: Mapping[str, int]) -> Iterator[tuple[str, Ints]]:
    """The labels of this rank's utterances, whichever rank reads their file."""
    ranks = alignments.ranks
    wanted = ((key, pdfs) for key, pdfs in alignments.labels() if key in owners)
    while True:
        by_owner: list[list[tuple[str, Ints]]] = [[] for _ in range(ranks.size)]
        for key, pdfs in islice(wanted, LABELS_AT_ONCE):
            by_owner[owners[key]].append((key, pdfs))
        if not any(ranks.gather(any(by_owner))):
            return
        yield from chain(*ranks.all_to_all(by_owner))
