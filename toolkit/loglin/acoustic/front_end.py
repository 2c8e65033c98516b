"""What is known of how a data directory's features were made, and the warps that this allows."""

import logging
from pathlib import Path

from loglin.acoustic.corpus import folded
from loglin.acoustic.frames import FrameSet
from loglin.errors import InputError
from loglin.features.mfcc_options import MfccOptions
from loglin.features.pipeline import FeaturePipeline
from loglin.features.warps import IRRELEVANT_OPTIONS, simulated_speakers
from loglin.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.text import read_lines

log = logging.getLogger(__name__)

APPENDED_COLUMNS = 4  # pitch or voicedness may follow the cepstra
DEVIATION_FRAMES = 16384


def find_mfcc_config(data: PathLike) -> Path | None:
    """Kaldi copies the configuration into the data directory. That of the egs may be for other features."""
    if (own := Path(data, "conf/mfcc.conf")).is_file():
        return own
    _, first_entry = next(read_lines(DataDir(data).file("feats.scp")))
    if "raw_mfcc_" in first_entry:  # as steps/make_mfcc.sh names its archives
        for directory in (Path(data).absolute().parent.parent, Path()):
            if (common := directory / "conf/mfcc.conf").is_file():
                return common
    return None


def front_end_files(data: PathLike, named_config: Path | None) -> dict[str, bytes]:
    """The files with which a model can make its features from audio."""
    if named_config and not named_config.is_file():
        raise InputError(named_config, "no such file")
    paths = {"mfcc.conf": named_config or find_mfcc_config(data), "vtln.model": Path(data, "vtln.model")}
    return {name: path.read_bytes() for name, path in paths.items() if path and path.exists()}


def with_warps(
    frames: FrameSet, pipeline: FeaturePipeline, data: PathLike, named_config: Path | None, seed: int
) -> FrameSet:
    """The frames as simulated speakers say them. A named configuration must fit; a found one need not."""
    dim = frames.stored_dim
    try:
        if (path := named_config or find_mfcc_config(data)) is None:
            raise InputError(data, "is not known to hold MFCCs; if it does, name their --mfcc-config")
        if pipeline.fmllr or pipeline.norm_vars or not pipeline.norm_means:
            raise InputError(path, "warps need features with normalised means alone, and no fMLLR")
        config = MfccOptions.read(path, IRRELEVANT_OPTIONS)
        if not 0 <= dim - config.num_ceps <= APPENDED_COLUMNS:
            raise InputError(path, f"gives {config.num_ceps} cepstra, but the features have {dim} columns")
    except InputError as error:
        if named_config:
            raise
        log.info("no warps: %s", error)
        return frames
    log.info("warping the MFCCs that %s describes", path)
    deviations = frames.under(None).sample(DEVIATION_FRAMES).std(axis=0, dtype=float)
    speakers = simulated_speakers(config, deviations, sum(pipeline.context) + 1, seed)
    return frames.under(folded(pipeline.projection(dim), speakers))
