"""From a data directory with audio to one with features and CMVN statistics."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loglin.errors import InputError, LoglinError, OverwriteError
from loglin.features import encoder_resume
from loglin.features.description import ARCHIVE, CONFIG, GIVEN_WARPS, VTLN_MODEL, FrontEndDescription
from loglin.features.encoder import Encoder
from loglin.features.front_end import ENCODER_AUDIO, EncoderFrontEnd, FrontEnd, FrontEndOptions, find_config
from loglin.features.mfcc_options import MfccOptions
from loglin.features.recordings import Recordings
from loglin.features.speaker_warps import Warps, estimate_warps, own_warps
from loglin.features.tables import check_location, copy_tables, finish_script, write_speakers, write_table
from loglin.features.transforms import cmvn_statistics
from loglin.features.vtln import VtlnModel
from loglin.io.files import PathLike
from loglin.kaldi.data import DataDir
from loglin.kaldi.formats import Format
from loglin.kaldi.matrix import compress_matrix, encode_matrix, matrix_writer
from loglin.kaldi.outputs import DATA, FEATURES, check_directory, is_among, is_overwriting, new_directory
from loglin.kaldi.record import Record
from loglin.kaldi.table import table_writer
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExtractOptions(FrontEndOptions):
    """The options of `extract_features`."""

    vtln: bool = option(False, "Train a VTLN model on these speakers, warp them, and save it as vtln.model.")
    layer: tuple[int, ...] = option(
        (),
        "Store these layers, from 1. [default: the last of Whisper, or 3/4 of the way up another model]",
        minimum=1,
    )
    skip_short: bool = option(True, "Leave out utterances shorter than a frame, instead of failing.")
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vtln and self.vtln_model:
            raise LoglinError("`vtln` trains a model and `vtln_model` uses one: give only one of them")
        if self.encoder and self.vtln:
            raise LoglinError("`vtln` is for MFCCs, not for an `encoder`")
        if self.layer and not self.encoder:
            raise LoglinError("`layer` needs an `encoder`")


class Extracted(NamedTuple):
    utterances: int
    speakers: int
    frames: int
    skipped: int


def _speakers_of(data: DataDir, utterances: Iterable[str]) -> dict[str, str]:
    if not data.file("utt2spk").exists():
        log.warning("%s has no utt2spk, so each utterance is its own speaker", data.path)
        return {key: key for key in utterances}
    return {key: data.speaker(key) for key in utterances}


def _own_files(directory: Path, mfcc: MfccOptions, options: ExtractOptions) -> set[str]:
    """The user's own files about the front end, which a run in place must leave as they are, or not start."""
    record, names = Record.as_written(directory) or Record(), (CONFIG, "spk2warp", "utt2warp", VTLN_MODEL)
    own = {name for name in names if (directory / name).exists() and not record.lists(directory, name)}
    replaced = {CONFIG}
    with suppress(LoglinError):
        replaced = set() if MfccOptions.read(directory / CONFIG) == mfcc else replaced
    if options.vtln or options.vtln_model:
        is_model = options.vtln_model and is_among(options.vtln_model, [directory / VTLN_MODEL])
        replaced |= {"spk2warp"} if is_model else {"spk2warp", VTLN_MODEL}
    if own & replaced and not is_overwriting():
        raise OverwriteError(directory / min(own & replaced), "would be replaced by that of other features")
    return own - replaced


def _write_features(
    scratch: Path,
    recordings: Recordings,
    speakers: Mapping[str, str],
    front_end: FrontEnd,
    warps: Warps | None,
    options: ExtractOptions,
) -> dict[str, int]:
    """The features, their statistics and their lengths. Returns the frames of each utterance that has any."""
    frames, seconds, faults = {}, {}, recordings.faults
    statistics: dict[str, Doubles] = {}

    def compute(keys: list[str]) -> list[tuple[str, int, Floats, Doubles]]:
        results = []
        for key, samples in recordings.read(keys):
            features = front_end(samples, warps.factors[warps.key(key, speakers[key])] if warps else None)
            if len(features):
                results.append((key, len(samples), features, cmvn_statistics(features)))
                continue
            faults[key] = InputError(recordings.directory, "is shorter than a frame", f"key {key}")
            if not options.skip_short:
                raise faults[key]
        return results

    groups = recordings.by_recording(speakers)
    computed = ordered_map(compute, groups, options.threads)
    encode = compress_matrix if options.encoder else encode_matrix
    archive = table_writer(f"ark,scp:{scratch}/{ARCHIVE},{scratch}/feats.scp", encode, Format.MATRICES)
    with archive as write:
        for results in progress(computed, total=len(groups), desc="features", unit="recordings"):
            recordings.require_most()
            for key, length, features, own in results:
                write(key, features)
                frames[key] = len(features)
                seconds[key] = length / front_end.mfcc.options.sample_frequency
                statistics[speakers[key]] = statistics.get(speakers[key], 0) + own
    recordings.require_most()
    with matrix_writer(f"ark,scp:{scratch}/cmvn.ark,{scratch}/cmvn.scp") as write:
        for speaker, total in statistics.items():
            write(speaker, total)
    write_table(scratch / "utt2num_frames", frames.items())
    write_table(scratch / "utt2dur", seconds.items())
    return frames


def _write_front_end(
    scratch: Path, mfcc: MfccOptions, warps: Warps | None, speakers: Mapping[str, str], own: set[str]
) -> None:
    if CONFIG not in own:
        (scratch / CONFIG).parent.mkdir()
        (scratch / CONFIG).write_text(mfcc.config())
    if warps and warps.table not in own:
        keys = {warps.key(key, speaker) for key, speaker in speakers.items()}
        write_table(scratch / warps.table, (row for row in warps.factors.items() if row[0] in keys))
    if warps and warps.model and VTLN_MODEL not in own:
        warps.model.save(scratch / VTLN_MODEL)


def _mfcc_front_end(data: DataDir, options: ExtractOptions) -> FrontEnd:
    mfcc = MfccOptions.read(config := find_config(options.mfcc_config, data.path / CONFIG))
    log.info("computing the MFCCs that %s describes", config)
    model = VtlnModel.load(options.vtln_model) if options.vtln_model else None
    return FrontEnd(mfcc, options.voicedness, model)


def _warps(
    data: DataDir,
    recordings: Recordings,
    speakers: Mapping[str, str],
    front_end: FrontEnd,
    options: ExtractOptions,
) -> Warps | None:
    if options.vtln or front_end.vtln:
        return estimate_warps(recordings, speakers, front_end.mfcc, front_end.vtln, options.threads)
    if warps := own_warps(data):
        for key, speaker in speakers.items():
            if (name := warps.key(key, speaker)) not in warps.factors:
                recordings.faults[key] = InputError(data.file(warps.table), f"has no warp for {name}")
    return warps


def extract_features(
    data_dir: PathLike, output_dir: PathLike, options: ExtractOptions | None = None
) -> Extracted:
    """Compute MFCCs, or a pretrained encoder's features, from audio, as `loglin features` does.

    Utterances that cannot be read are named and left out, unless they are most. With an encoder, the same
    call resumes a run that was stopped.

    Parameters
    ----------
    data_dir : path
        A Kaldi data directory with `wav.scp`, and perhaps `segments` and `utt2spk`.
    output_dir : path
        The data directory to write, with its archives inside it. It may be `data_dir` itself.
    options : ExtractOptions, optional
        The MFCC configuration, VTLN and voicedness; or the encoder and its layers.

    Returns
    -------
    Extracted
        The numbers of utterances, speakers and frames, and of skipped utterances.

    Examples
    --------
    >>> import loglin
    >>> loglin.extract_features("data/samples", "data/samples_mfcc").skipped
    0
    """
    options = options or ExtractOptions()
    data, output = DataDir(data_dir), Path(output_dir).resolve()
    check_location(output)
    in_place = is_among(output, [data.path])
    kind = FEATURES if in_place else DATA
    check_directory(output_dir, kind)
    front_end = FrontEnd(ENCODER_AUDIO) if options.encoder else _mfcc_front_end(data, options)
    mfcc = front_end.mfcc.options
    own = _own_files(data.path, mfcc, options) if in_place and not options.encoder else set()
    recordings = Recordings(data, front_end.mfcc)
    speakers = _speakers_of(data, recordings.utterances)
    encoder = Encoder(options.encoder, options.layer) if options.encoder else None
    warps = None if encoder else _warps(data, recordings, speakers, front_end, options)
    vtln = None if warps is None else warps.model.fingerprint if warps.model else GIVEN_WARPS
    description = encoder.description if encoder else FrontEndDescription(mfcc, options.voicedness, vtln)

    record = Record(front_end=description.to_json(), frame_shift=description.frame_shift)
    with new_directory(output_dir, kind, record) as scratch, ExitStack() as stack:
        if encoder:
            log.info("computing %s", description)
            front_end = EncoderFrontEnd(stack.enter_context(encoder_resume.resumable(encoder, output)))
        frames = _write_features(scratch, recordings, speakers, front_end, warps, options)
        kept = {key: speakers[key] for key in frames}
        for script in "feats.scp", "cmvn.scp":
            finish_script(scratch / script, output)
        (scratch / "frame_shift").write_text(f"{description.frame_shift}\n")
        if not encoder:
            _write_front_end(scratch, mfcc, warps, speakers if in_place else kept, own)
        if in_place:
            write_speakers(scratch, speakers, with_utt2spk=not data.file("utt2spk").exists())
        else:
            copy_tables(data, scratch, speakers, recordings.segments, kept)
    encoder_resume.forget(output)
    for key in speakers:
        if key not in kept:
            log.warning("skipped %s: %s", key, recordings.faults[key])
    if in_place and len(kept) < len(speakers):
        log.warning(
            "the other tables still list them; Kaldi's scripts need utils/fix_data_dir.sh %s", data.path
        )
    return Extracted(len(kept), len(set(kept.values())), sum(frames.values()), len(speakers) - len(kept))
