"""From samples to the features that a data directory stores."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.features.description import (
    CONFIG,
    GIVEN_WARPS,
    VTLN_MODEL,
    Description,
    EncoderDescription,
    FrontEndDescription,
)
from loglin.features.encoder import SAMPLE_RATE, Encoder
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.voicedness import Voicedness
from loglin.features.vtln import VtlnModel
from loglin.runtime.arrays import Floats
from loglin.runtime.options import Options, option

ENCODER_AUDIO = MfccOptions(sample_frequency=SAMPLE_RATE, allow_downsample=True, allow_upsample=True)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrontEndOptions(Options):
    mfcc_config: Path | None = option(
        None, f"Kaldi's MFCC options; by default DATA/{CONFIG}, or else {CONFIG}."
    )
    voicedness: bool = option(False, "Append the voicedness feature to the MFCCs.")
    vtln_model: Path | None = option(None, "Warp each speaker towards this model, from `features --vtln`.")
    encoder: str | None = option(
        None, "A pretrained encoder in place of MFCCs: a folder, or a Hugging Face name to download."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder and (self.mfcc_config or self.voicedness or self.vtln_model):
            raise LoglinError("`encoder` takes the place of MFCCs, and so of the options for those")


def find_config(named: Path | None, own: Path) -> Path:
    """The configuration that was named, or else a directory's own, or else that of the working directory."""
    if found := named or next((path for path in (own, Path(CONFIG)) if path.exists()), None):
        return found
    raise InputError(CONFIG, "no such file; give `mfcc_config` (an empty one means Kaldi's defaults)")


class FrontEnd:
    """MFCCs, perhaps warped and with voicedness. Threads may share one."""

    def __init__(self, mfcc: MfccOptions, voicedness: bool = False, vtln: VtlnModel | None = None) -> None:
        self.mfcc, self.vtln = Mfcc(mfcc), vtln
        self.voicedness = Voicedness(self.mfcc) if voicedness else None

    @property
    def frame_shift(self) -> float:
        return self.mfcc.frame_shift

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        features = self.mfcc(samples, warp)
        return np.column_stack([features, self.voicedness(samples)]) if self.voicedness else features


class EncoderFrontEnd(FrontEnd):
    """An encoder's features. Its `mfcc` only says how audio is read: the channel, and the rate."""

    def __init__(self, encoder: Callable[[Floats], Floats]) -> None:
        super().__init__(ENCODER_AUDIO)
        self._encoder = encoder

    @property
    def frame_shift(self) -> float:
        return EncoderDescription.frame_shift

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        return self._encoder(samples)


def _model_encoder(directory: Path, trained: EncoderDescription, options: FrontEndOptions) -> Encoder:
    """A model may be a stranger's, so the encoder that it names is downloaded only if the user names it."""
    if options.mfcc_config or options.voicedness or options.vtln_model:
        raise InputError(directory, f"was trained on {trained}, so the options for MFCCs do not apply")
    name = options.encoder or trained.name
    if name == trained.name and trained.revision:
        name = f"{name}@{trained.revision}"
    return Encoder(name, trained.layers, download=bool(options.encoder), expected=trained)


def model_front_end(directory: Path, trained: Description | None, options: FrontEndOptions) -> FrontEnd:
    """The options may say what `trained` does not, and may differ from it only harmlessly."""
    if isinstance(trained, EncoderDescription):
        return EncoderFrontEnd(_model_encoder(directory, trained, options))
    if options.encoder:
        raise InputError(directory, "was not trained on the features of an `encoder`")
    own_config, own_vtln = directory / "mfcc.conf", directory / VTLN_MODEL
    if trained and not options.mfcc_config:
        mfcc = trained.mfcc
    else:
        mfcc = MfccOptions.read(find_config(options.mfcc_config, own_config))
    vtln_model = options.vtln_model or (own_vtln if own_vtln.exists() else None)
    vtln = VtlnModel.load(vtln_model) if vtln_model else None
    voicedness = options.voicedness or bool(trained and trained.voicedness)
    if trained:
        made = FrontEndDescription(mfcc, voicedness, vtln.fingerprint if vtln else None)
        if trained.other_columns and made.dim < trained.dim:
            is_pitch = trained.other_columns > 1
            remedy = (
                "for pitch, use `loglin decode`"
                if is_pitch
                else "give `voicedness` if that is the last feature"
            )
            cause = f"takes {trained.dim} features, of which only {made.dim} are known; {remedy}"
            raise InputError(directory, cause)
        if differences := made.differences(trained):
            cause = (
                f"was trained on other features than these, where {'; '.join(differences)}. Leave out the "
                f"options for the front end or, if the model's {own_config.name} is wrong, correct it"
            )
            raise InputError(directory, cause)
        if trained.vtln == GIVEN_WARPS and not vtln:
            log.warning("%s was trained with warps, but has no %s to choose any", directory, VTLN_MODEL)
    return FrontEnd(mfcc, voicedness, vtln)
