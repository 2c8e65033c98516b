"""What a model's directory keeps of how its features were made, and the warps that this allows."""

import logging
from pathlib import Path

from loglin.acoustic.corpus import folded
from loglin.acoustic.frames import FrameSet
from loglin.errors import InputError
from loglin.features.description import FrontEndDescription
from loglin.features.pipeline import FeaturePipeline
from loglin.features.warps import simulated_speakers
from loglin.io.files import PathLike

log = logging.getLogger(__name__)

DEVIATION_FRAMES = 16384


def front_end_files(front_end: FrontEndDescription | None) -> dict[str, bytes]:
    """The files with which a model can make its features from audio. A user's own stays as it was typed."""
    if front_end is None:
        return {}
    files = {"mfcc.conf": front_end.mfcc.config().encode()}
    if front_end.source and front_end.source.is_file():
        files["mfcc.conf"] = front_end.source.read_bytes()
    if front_end.vtln_model:
        files["vtln.model"] = front_end.vtln_model.read_bytes()
    return files


def with_warps(
    frames: FrameSet, pipeline: FeaturePipeline, data: PathLike, named_config: Path | None, seed: int
) -> FrameSet:
    """The frames as simulated speakers say them. Whoever names a configuration wants them, or an error."""
    if pipeline.front_end is None:
        log.info("no warps: %s is not known to hold MFCCs; if it does, name their --mfcc-config", data)
        return frames
    if pipeline.fmllr or pipeline.norm_vars or not pipeline.norm_means:
        cause = "warps need features with normalised means alone, and no fMLLR"
        if named_config:
            raise InputError(named_config, cause)
        log.info("no warps: %s", cause)
        return frames
    log.info("warping the MFCCs that %s describes", pipeline.front_end.source)
    deviations = frames.under(None).sample(DEVIATION_FRAMES).std(axis=0, dtype=float)
    speakers = simulated_speakers(pipeline.front_end.mfcc, deviations, sum(pipeline.context) + 1, seed)
    return frames.under(folded(pipeline.projection(frames.stored_dim), speakers))
