"""From samples to the features that a data directory stores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.features.description import CONFIG
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.voicedness import Voicedness
from loglin.features.vtln import VtlnModel
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import Options, option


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
    raise InputError(CONFIG, "no such file; give --mfcc-config (an empty one means Kaldi's defaults)")


class FrontEnd:
    """MFCCs, perhaps warped and with voicedness. Threads may share one."""

    def __init__(self, mfcc: MfccOptions, voicedness: bool = False, vtln: VtlnModel | None = None) -> None:
        self.mfcc, self.vtln = Mfcc(mfcc), vtln
        self.voicedness = Voicedness(self.mfcc) if voicedness else None

    def __call__(self, samples: Floats, warp: float | None = None) -> Floats:
        features = self.mfcc(samples, warp)
        return np.column_stack([features, self.voicedness(samples)]) if self.voicedness else features


def cmvn_statistics(features: Floats) -> Doubles:
    """In Kaldi's layout: the sums and then the count; below them, the sums of squares."""
    exact = features.astype(np.float64)
    statistics = np.zeros((2, features.shape[1] + 1))
    statistics[0] = *(np.ones(len(exact)) @ exact), len(exact)
    statistics[1, :-1] = np.einsum("ij,ij->j", exact, exact)
    return statistics
