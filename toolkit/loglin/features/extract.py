"""From a data directory with audio to one with features and CMVN statistics."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loglin.arrays import Doubles, Floats
from loglin.errors import InputError, LoglinError
from loglin.features.front_end import FrontEnd, FrontEndOptions, cmvn_statistics
from loglin.features.mfcc import Mfcc
from loglin.features.mfcc_options import MfccOptions
from loglin.features.recordings import Recordings
from loglin.features.vtln import WARPS, VtlnModel, warped_speech
from loglin.files import PathLike, atomic_files, atomic_text
from loglin.kaldi.data import DataDir
from loglin.kaldi.matrix import matrix_writer
from loglin.options import option, threads_option
from loglin.parallel import ordered_map, single_threaded_blas
from loglin.progress import progress
from loglin.text import encode, read_lines, split

COPIED = ("text", "wav.scp", "segments", "spk2gender", "reco2file_and_channel", "reco2dur", "stm", "glm")
VTLN_SPEAKERS = 100  # the most that the VTLN model is trained on
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExtractOptions(FrontEndOptions):
    vtln: bool = option(False, "Train a VTLN model on these speakers, warp them, and save it as vtln.model.")
    skip_short: bool = option(False, "Leave out utterances shorter than a frame, instead of failing.")
    threads: int = threads_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vtln and self.vtln_model:
            raise LoglinError("--vtln trains a model and --vtln-model uses one: give only one of them")


DEFAULTS = ExtractOptions()


class Extracted(NamedTuple):
    utterances: int
    speakers: int
    frames: int
    skipped: int


def _write_table(path: Path, rows: Iterable[tuple[str, object]]) -> None:
    """Sorted by bytes, as Kaldi's scripts require."""
    ordered = sorted(rows, key=lambda row: encode(row[0]))
    path.write_bytes(encode("".join(f"{key} {value}\n" for key, value in ordered)))


def _finish_script(script: Path, directory: Path) -> None:
    """Sorts an scp file, and points it at the directory where its archive will be."""
    archive = directory / script.with_suffix(".ark").name
    offsets = ((split(line)[0], line.rpartition(":")[2]) for _, line in read_lines(script))
    _write_table(script, [(key, f"{archive}:{offset}") for key, offset in offsets])


def _speakers_of(data: DataDir, utterances: Iterable[str]) -> dict[str, str]:
    if not data.file("utt2spk").exists():
        log.warning("%s has no utt2spk, so each utterance is its own speaker", data.path)
        return {key: key for key in utterances}
    if unlisted := [key for key in utterances if key not in data.speakers]:
        raise InputError(data.file("utt2spk"), f"lacks the utterance {unlisted[0]}")
    return {key: data.speakers[key] for key in utterances}


def _by_speaker(speakers: Mapping[str, str]) -> dict[str, list[str]]:
    utterances = defaultdict(list)
    for key in sorted(speakers, key=encode):
        utterances[speakers[key]].append(key)
    return utterances


def _estimate_warps(
    recordings: Recordings, speakers: Mapping[str, str], mfcc: Mfcc, model: VtlnModel | None, threads: int
) -> tuple[VtlnModel, dict[str, float]]:
    utterances = _by_speaker(speakers)

    def speech(speaker: str) -> Floats:
        return warped_speech(mfcc, (samples for _, samples in recordings.read(utterances[speaker])))

    training = [] if model else list(utterances)[:: -(-len(utterances) // VTLN_SPEAKERS)]
    held = dict(zip(training, ordered_map(speech, training, threads), strict=True))
    with single_threaded_blas():
        judge = model or VtlnModel.train(list(held.values()))
    found = ordered_map(
        lambda name: judge.warp(held[name] if name in held else speech(name)), utterances, threads
    )
    warps = dict(
        zip(utterances, progress(found, total=len(utterances), desc="VTLN", unit="speakers"), strict=True)
    )
    if extreme := sum(warp in (WARPS[0], WARPS[-1]) for warp in warps.values()):
        log.warning("%d speakers have a warp at the edge of %s to %s", extreme, WARPS[0], WARPS[-1])
    return judge, warps


def _copy_tables(data: DataDir, scratch: Path, skipped: set[str]) -> None:
    by_utterance = ("text", "segments" if data.file("segments").exists() else "wav.scp")
    for name in COPIED:
        if data.file(name).exists():
            lines = (line for _, line in read_lines(data.file(name)))
            kept = (line for line in lines if name not in by_utterance or split(line)[0] not in skipped)
            (scratch / name).write_bytes(encode("".join(f"{line}\n" for line in kept)))


def _record_config(options: MfccOptions, output: Path, scratch: Path) -> None:
    """A file that already says this may be the user's own, with comments."""
    with suppress(LoglinError):
        if MfccOptions.read(output / "conf/mfcc.conf") == options:
            return
    (scratch / "conf").mkdir()
    with atomic_text(scratch / "conf/mfcc.conf") as config:
        config.write(options.config())


def _check_output(data: DataDir, output: Path, options: ExtractOptions) -> None:
    if len(split(str(output))) > 1 or "," in str(output):
        raise InputError(output, "Kaldi's scp files cannot name a path with a space or a comma")
    if (output / "segments").exists() and not data.file("segments").exists():
        raise InputError(output / "segments", f"belongs to other data, since {data.path} has none")
    if output == data.path.resolve() and options.skip_short:
        raise LoglinError("--skip-short drops transcripts, so it needs an output directory of its own")


def _describe_utterances(
    data: DataDir, output: Path, scratch: Path, speakers: Mapping[str, str], written: Iterable[str]
) -> None:
    """The tables that do not depend on the features, for the utterances that got some."""
    in_place = output == data.path.resolve()
    kept = {key: speakers[key] for key in written}
    if not in_place:
        _copy_tables(data, scratch, speakers.keys() - kept.keys())
    if not (in_place and data.file("utt2spk").exists()):
        _write_table(scratch / "utt2spk", kept.items())
    _write_table(scratch / "spk2utt", ((name, " ".join(keys)) for name, keys in _by_speaker(kept).items()))


def extract_features(
    data_dir: PathLike, output_dir: PathLike, options: ExtractOptions = DEFAULTS
) -> Extracted:
    """Writes a Kaldi data directory whose archives lie inside it. It may be `data_dir` itself."""
    data, output = DataDir(data_dir), Path(output_dir).resolve()
    _check_output(data, output, options)
    front_end = FrontEnd.from_options(options)
    recordings = Recordings(data, front_end.mfcc)
    speakers = _speakers_of(data, recordings.segments)
    warps: dict[str, float] = {}
    frames, seconds = {}, {}
    statistics: dict[str, Doubles] = {}

    def compute(keys: list[str]) -> list[tuple[str, int, Floats, Doubles]]:
        results = []
        for key, samples in recordings.read(keys):
            features = front_end(samples, warps.get(speakers[key]))
            if not len(features) and not options.skip_short:
                raise InputError(
                    data.path, "is shorter than a frame; --skip-short leaves it out", f"key {key}"
                )
            results.append((key, len(samples), features, cmvn_statistics(features)))
        return results

    outdated = [output / "spk2warp", output / "vtln.model"]  # they would describe features that are gone
    with atomic_files(output, "feats.scp", outdated) as scratch:
        if options.vtln or front_end.vtln:
            model, warps = _estimate_warps(
                recordings, speakers, front_end.mfcc, front_end.vtln, options.threads
            )
            model.save(scratch / "vtln.model")
        groups = recordings.by_recording(speakers)
        computed = ordered_map(compute, groups, options.threads)
        with matrix_writer(f"ark,scp:{scratch}/feats.ark,{scratch}/feats.scp") as write:
            for results in progress(computed, total=len(groups), desc="features", unit="recordings"):
                for key, length, features, own in results:
                    if not len(features):
                        log.warning("%s is shorter than a frame, and left out", key)
                        continue
                    write(key, features)
                    frames[key] = len(features)
                    seconds[key] = length / front_end.mfcc.options.sample_frequency
                    statistics[speakers[key]] = statistics.get(speakers[key], 0) + own
        if not frames:
            raise InputError(data.path, "has no utterance as long as a frame")
        with matrix_writer(f"ark,scp:{scratch}/cmvn.ark,{scratch}/cmvn.scp") as write:
            for speaker, total in statistics.items():
                write(speaker, total)
        for script in "feats.scp", "cmvn.scp":
            _finish_script(scratch / script, output)

        _describe_utterances(data, output, scratch, speakers, frames)
        _write_table(scratch / "utt2num_frames", frames.items())
        _write_table(scratch / "utt2dur", seconds.items())
        (scratch / "frame_shift").write_text(f"{front_end.mfcc.frame_shift}\n")
        if warps:
            _write_table(scratch / "spk2warp", ((name, warps[name]) for name in statistics))
        _record_config(front_end.mfcc.options, output, scratch)
    return Extracted(len(frames), len(statistics), sum(frames.values()), len(speakers) - len(frames))
