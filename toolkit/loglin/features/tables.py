"""The text tables of a data directory that `extract_features` writes."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from loglin.errors import InputError
from loglin.io.text import encode, read_lines, split
from loglin.kaldi.data import DataDir
from loglin.kaldi.segments import Segment

# What is copied, by what a line's first field names.
COPIED = {
    "utterance": ("text", "segments", "utt2lang", "utt2uniq"),
    "speaker": ("spk2gender",),
    "recording": ("wav.scp", "reco2file_and_channel", "reco2dur"),
    "": ("stm", "glm"),
}


def check_location(directory: Path) -> None:
    if len(split(str(directory))) > 1 or "," in str(directory):
        raise InputError(directory, "Kaldi's scp files cannot name a path with a space or a comma")


def write_table(path: Path, rows: Iterable[tuple[str, object]]) -> None:
    """Sorted by bytes, as Kaldi's scripts require."""
    ordered = sorted(rows, key=lambda row: encode(row[0]))
    path.write_bytes(encode("".join(f"{key} {value}\n" for key, value in ordered)))


def finish_script(script: Path, directory: Path) -> None:
    """Sorts an scp file, and points it at the directory where its archive will be."""
    archive = directory / script.with_suffix(".ark").name
    offsets = ((split(line)[0], line.rpartition(":")[2]) for _, line in read_lines(script))
    write_table(script, [(key, f"{archive}:{offset}") for key, offset in offsets])


def by_speaker(speakers: Mapping[str, str]) -> dict[str, list[str]]:
    utterances = defaultdict(list)
    for key in sorted(speakers, key=encode):
        utterances[speakers[key]].append(key)
    return utterances


def write_speakers(directory: Path, speakers: Mapping[str, str], with_utt2spk: bool = True) -> None:
    write_table(directory / "spk2utt", ((who, " ".join(keys)) for who, keys in by_speaker(speakers).items()))
    if with_utt2spk:
        write_table(directory / "utt2spk", speakers.items())


def copy_tables(
    data: DataDir,
    directory: Path,
    speakers: Mapping[str, str],
    segments: Mapping[str, Segment],
    kept: Collection[str],
) -> None:
    """Leaves out the utterances that were not kept, and the speakers and recordings that only they had."""
    recordings = {key: segment.recording for key, segment in segments.items()}
    dropped = {"": set(), "utterance": speakers.keys() - kept}
    for sort, owners in ("speaker", speakers), ("recording", recordings):
        dropped[sort] = set(owners.values()) - {owners[key] for key in kept}
    for sort, names in COPIED.items():
        for name in names:
            if (path := data.file(name)).exists():
                lines = (line for _, line in read_lines(path) if split(line)[0] not in dropped[sort])
                (directory / name).write_bytes(encode("".join(f"{line}\n" for line in lines)))
    write_speakers(directory, {key: speakers[key] for key in kept})


def join_directories(parts: list[Path], directory: Path, whole: Path, destination: Path) -> None:
    """Joins the directories that were made of the parts of `whole` into one, which will be `destination`."""
    for table in "feats", "cmvn":
        rows = []
        with open(directory / f"{table}.ark", "wb") as joined:
            for part in parts:
                for _, line in read_lines(part / f"{table}.scp"):
                    offset = joined.tell() + int(line.rpartition(":")[2])
                    rows.append((split(line)[0], f"{destination / table}.ark:{offset}"))
                with open(part / f"{table}.ark", "rb") as archive:
                    shutil.copyfileobj(archive, joined)
        write_table(directory / f"{table}.scp", rows)
    own = ("utt2spk", "spk2utt", "utt2num_frames", "utt2dur", "frame_shift")
    for name in (*own, *COPIED["utterance"], *COPIED["speaker"], *COPIED["recording"]):
        if paths := [part / name for part in parts if (part / name).exists()]:
            lines = {encode(f"{line}\n") for path in paths for _, line in read_lines(path)}
            (directory / name).write_bytes(b"".join(sorted(lines)))
    for name in COPIED[""]:
        if (whole / name).exists():
            shutil.copyfile(whole / name, directory / name)
