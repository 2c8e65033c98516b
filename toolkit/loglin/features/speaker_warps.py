"""The VTLN warp of each utterance of a data directory: from the directory's own table, or estimated."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from loglin.errors import InputError
from loglin.features.description import VTLN_MODEL, WARP_TABLES
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import LEAST_WARP, MOST_WARP
from loglin.features.recordings import Recordings
from loglin.features.tables import by_speaker
from loglin.features.vtln import WARPS, VtlnModel, warped_speech
from loglin.io.text import read_keyed
from loglin.kaldi.data import DataDir
from loglin.runtime.arrays import Floats
from loglin.runtime.parallel import ordered_map, single_threaded_blas
from loglin.runtime.progress import progress

VTLN_SPEAKERS = 100  # the most that the VTLN model is trained on
log = logging.getLogger(__name__)


class Warps(NamedTuple):
    table: str  # the name of its file
    factors: dict[str, float]
    model: VtlnModel | None  # that chose them, if known

    def key(self, utterance: str, speaker: str) -> str:
        return speaker if self.table == "spk2warp" else utterance


def _factor(fields: list[str], path: object, key: str) -> float:
    with suppress(ValueError):
        (factor,) = map(float, fields)
        if LEAST_WARP <= factor <= MOST_WARP:
            return factor
    raise InputError(path, f"expected one warp, from {LEAST_WARP} to {MOST_WARP}", f"key {key}")


def own_warps(data: DataDir) -> Warps | None:
    """Those that steps/make_mfcc.sh would use."""
    for table in WARP_TABLES:
        if (path := data.file(table)).exists():
            log.info("using the warps of %s", path)
            factors = {key: _factor(fields, path, key) for key, fields in read_keyed(path).items()}
            model = data.path / VTLN_MODEL
            return Warps(table, factors, VtlnModel.load(model) if model.exists() else None)
    return None


def estimate_warps(
    recordings: Recordings, speakers: Mapping[str, str], mfcc: Mfcc, model: VtlnModel | None, threads: int
) -> Warps:
    """With no `model`, one is trained on these speakers."""
    utterances = by_speaker(speakers)

    def speech(speaker: str) -> Floats:
        return warped_speech(mfcc, (samples for _, samples in recordings.read(utterances[speaker])))

    training = [] if model else list(utterances)[:: -(-len(utterances) // VTLN_SPEAKERS)]
    held = dict(zip(training, ordered_map(speech, training, threads), strict=True))
    if recordings.faults and training and not any(each.size for each in held.values()):
        raise next(iter(recordings.faults.values()))
    with single_threaded_blas():
        trained = model or VtlnModel.train(list(held.values()))

    def warp(speaker: str) -> tuple[str, float]:
        return speaker, trained.warp(held[speaker] if speaker in held else speech(speaker))

    found = ordered_map(warp, utterances, threads)
    warps = dict(progress(found, total=len(utterances), desc="VTLN", unit="speakers"))
    if extreme := sum(factor in (WARPS[0], WARPS[-1]) for factor in warps.values()):
        log.warning("%d speakers have a warp at the edge of %s to %s", extreme, WARPS[0], WARPS[-1])
    return Warps("spk2warp", warps, trained)
