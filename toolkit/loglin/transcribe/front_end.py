"""The front end that a model was trained with."""

import logging
from pathlib import Path

from loglin.errors import InputError
from loglin.features.description import GIVEN_WARPS, VTLN_MODEL, FrontEndDescription
from loglin.features.front_end import FrontEnd, FrontEndOptions, find_config
from loglin.features.mfcc_options import MfccOptions
from loglin.features.vtln import VtlnModel

log = logging.getLogger(__name__)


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
            remedy = (
                "give --voicedness if the last is that"
                if trained.other_columns == 1
                else "for pitch, use `loglin decode`"
            )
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
