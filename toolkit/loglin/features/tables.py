"""The text tables of a data directory that `extract_features` writes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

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
