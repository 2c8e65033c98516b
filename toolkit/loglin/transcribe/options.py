"""The options of transcription."""

from dataclasses import dataclass
from pathlib import Path

from loglin.decode.corpus import DecodeOptions
from loglin.features.front_end import FrontEndOptions
from loglin.lattice.ctm import CtmOptions
from loglin.lattice.rescore import RescoreOptions
from loglin.runtime.options import inherited, option
from loglin.transcribe.segments import SegmentOptions


@dataclass(frozen=True)
class RecognizerOptions(SegmentOptions, DecodeOptions, FrontEndOptions):
    """The options of a `Recognizer`."""

    mfcc_config: Path | None = option(None, "Kaldi's MFCC options, if the model does not know its own.")
    lm_weight: float | None = option(
        None,
        "The LM weight that `loglin score` chose. [default: 1 / `acoustic_scale`]",
        minimum=0.01,
        maximum=1000,
    )
    penalty: float = option(
        0.0, "The word insertion penalty that `loglin score` chose.", minimum=-1000, maximum=1000
    )
    weights: tuple[float, ...] | None = inherited(RescoreOptions, "weights")
    boost: Path | None = inherited(RescoreOptions, "boost")
    boost_weight: float = inherited(RescoreOptions, "boost_weight")
    check_old_lm: bool = option(True, "Stop if the graph shows that it was not made with `old_lm`.")
    mbr: bool = inherited(CtmOptions, "mbr")
    channel: int | None = option(
        None, "Use only this channel, counted from 0. By default all are mixed.", minimum=0
    )
    times: bool = option(True, "Find word times and confidences. This needs the graph directory's phones/.")
