"""From samples to the features that a data directory stores."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.features.description import CONFIG, GIVEN_WARPS, VTLN_MODEL, FrontEndDescription
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.voicedness import Voicedness
from loglin.features.vtln import VtlnModel
from loglin.runtime.arrays import Floats
from loglin.runtime.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrontEndOptions(Options):
    mfcc_config: Path | None = option(
        None, f"Kaldi's MFCC options; by default DATA/{CONFIG}, or else {CONFIG}."
    )
    voicedness: bool = option(False, "Append the voicedness feature to the MFCCs.")
    vtln_model: Path | None = option(None, "Warp each speaker towards this model, from `features --vtln`.")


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

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        features = self.mfcc(samples, warp)
        return np.column_stack([features, self.voicedness(samples)]) if self.voicedness else features


def model_front_end(
    directory: Path, trained: FrontEndDescription | None, options: FrontEndOptions
) -> FrontEnd:
    """The options may say what `trained` does not, and may differ from it only harmlessly."""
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
            remedy = "for pitch, use `loglin decode`" if is_pitch else "give `voicedness` if the last is that"
            cause = f"takes {trained.dim} features, of which only {made.dim} are known; {remedy}"
            raise InputError(directory, cause)
        if differences := made.differences(trained):
            cause = (
                f"was trained on other features than these, where {'; '.join(differences)}. Leave out the "
                f"options for the front end or, if the model's {own_config.name} is wrong, put that right"
            )
            raise InputError(directory, cause)
        if trained.vtln == GIVEN_WARPS and not vtln:
            log.warning("%s was trained with warps, but has no %s to choose any", directory, VTLN_MODEL)
    return FrontEnd(mfcc, voicedness, vtln)
