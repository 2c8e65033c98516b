"""The one rule for what an output may replace: an earlier output of its own kind, and nothing else.

So it never replaces a file that the job reads, a file of a Kaldi directory that the job is not there to
write, a file of another format, or a directory that Kaldi made. `overwriting` lifts the rule.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from loglin.errors import InputError, OverwriteError
from loglin.io.files import PathLike, atomic_files, is_stream, is_unfinished, refuse_file
from loglin.io.staging import is_scratch
from loglin.kaldi.formats import Format
from loglin.kaldi.record import RECORD_FILE, Record
from loglin.runtime.memory import nearest_existing

_overwriting = ContextVar("overwriting", default=False)


@contextmanager
def overwriting(allowed: bool = True) -> Iterator[None]:
    """Let outputs replace anything within a ``with`` block, as ``--overwrite`` does.

    Parameters
    ----------
    allowed : bool
        If False, the block changes nothing.

    Returns
    -------
    context manager
        It holds for the thread that enters it.

    Examples
    --------
    >>> import loglin
    >>> _ = loglin.write_lattices("ark:scratch", loglin.read_lattices("exp/tri2b/decode_dev"))
    >>> with loglin.overwriting(), loglin.matrix_writer("ark:scratch"):
    ...     pass
    """
    token = _overwriting.set(allowed or _overwriting.get())
    try:
        yield
    finally:
        _overwriting.reset(token)


def is_overwriting() -> bool:
    return _overwriting.get()


@dataclass(frozen=True)
class Kind:
    """A kind of directory that loglin writes. Files are given as patterns."""

    name: str  # as the record and messages give it
    key_file: str  # readers cannot do without it, so it is written last; "" if there is none
    files: tuple[str, ...]  # all that such an output may have; those not written again are removed
    derived: tuple[str, ...] = ()  # what others made of the earlier output, which goes with it
    inside: str = ""  # the Kaldi directory that it is there to add to, where it replaces `files` freely


_PIPELINE = ("final.mdl", "tree", "phones.txt", "cmvn_opts", "splice_opts", "delta_opts", "final.mat")
_FRAME_RATE = ("frame_subsampling_factor", "frame_shift")
_SCORES = ("wer_[0-9]*", "cer_[0-9]*", "scoring_kaldi/**/*", "scoring/**/*", "score_[0-9]*/**/*")
_LATTICES = ("lat.[0-9]*.gz", "num_jobs", *_FRAME_RATE)
_FEATURES = ("feats.scp", "feats.ark", "cmvn.scp", "cmvn.ark", "utt2num_frames", "utt2dur", "frame_shift")
_DERIVED = (
    "cmvn.scp",
    "vad.scp",
    "spk2utt",
    "utt2dur",
    "utt2num_frames",
    "reco2dur",
)  # Kaldi makes them again
_TABLES = ("text", "wav.scp", "segments", "utt2*", "spk2*", "reco2*", "stm", "glm", "vad.scp")
_MODEL_FILES = ("final.loglin", "history.jsonl", "gmm.mdl", *_PIPELINE, "mfcc.conf", "vtln.model")

MODEL = Kind("an acoustic model", "final.loglin", _MODEL_FILES)
ALIGNMENTS = Kind("alignments", "ali.1.gz", ("ali.[0-9]*.gz", "trans.[0-9]*", "num_jobs", *_PIPELINE))
DECODING = Kind("first-pass lattices", "lat.1.gz", (*_LATTICES, "trans.[0-9]*"), _SCORES)
RESCORING = Kind("rescored lattices", "lat.1.gz", _LATTICES, _SCORES)
DATA = Kind("a copy of data", "feats.scp", (*_FEATURES, *_TABLES, "conf/mfcc.conf", "vtln.model"), _DERIVED)
FEATURES = Kind("data with its features", "feats.scp", _FEATURES, inside="data")
SLF = Kind("SLF files", "", ("*.slf", "*.slf.gz"))

# Kaldi's directories: the files that show one, and the others that belong to it.
_KALDI_DIRECTORIES = {
    "data": (("utt2spk", "utt2spk.gz", "wav.scp"), (*_FEATURES, *_TABLES, "text.gz", "conf/*", "vtln.model")),
    "graph": (("HCLG.fst*", "HCLr.fst"), ("*.fst", "words.txt*", "phones.txt", "num_pdfs", "phones/*")),
    "lang": (
        ("L.fst*", "G.fst*", "G.carpa"),
        ("*.fst", "words.txt*", "phones.txt", "oov.*", "topo", "phones/*"),
    ),
    "feature": (("raw_*.[0-9]*.scp",), ("raw_*.ark", "cmvn_*.ark", "cmvn_*.scp")),
    "dict": (("nonsilence_phones.txt",), ("lexicon*.txt", "*silence*.txt", "extra_questions.txt")),
    "decode": (("lat.1.gz",), (*_LATTICES, "trans.*", *_SCORES[:2], "scoring_kaldi/best_wer")),
    "alignment": (("ali.1.gz",), (*ALIGNMENTS.files, "final.*", "fsts.*.gz", *_FRAME_RATE)),
    "model": (("final.mdl", "final.loglin", "tree"), (*MODEL.files, "final.*", "[0-9]*.mdl", *_FRAME_RATE)),
}


def _kaldi_directories(directory: Path) -> list[str]:
    """The sorts of Kaldi directory that this is. A GMM's directory has its alignments too."""
    names = os.listdir(directory) if directory.is_dir() and os.access(directory, os.R_OK) else []
    return [sort for sort, (signs, _) in _KALDI_DIRECTORIES.items() if _any_match(names, signs)]


def _any_match(names: Iterable[str], patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _refuse(path: PathLike, cause: str) -> None:
    if not is_overwriting():
        raise OverwriteError(path, cause)


def _was_gzipped_here(path: Path) -> bool:
    """Whether loglin wrote this archive: its header names no system, and that of gzip names Unix."""
    if not (_any_match([path.name], ["lat.*.gz", "ali.*.gz"]) and path.is_file()):
        return False
    with open(path, "rb") as file:
        return (head := file.read(10))[:2] + head[9:] == b"\x1f\x8b\xff"


def is_among(path: PathLike, others: Iterable[PathLike]) -> bool:
    """Whether it exists, and one of the others is the same file or directory under any name."""
    return os.path.exists(path) and any(
        os.path.exists(other) and os.path.samefile(path, other) for other in others
    )


def check_file(output: PathLike, formats: Collection[Format], inputs: Iterable[PathLike] = ()) -> None:
    """Refuses an output that would replace anything but a file of one of these formats, if any are given."""
    if not os.path.isfile(output) or is_stream(output) or is_scratch(Path(output)) or is_overwriting():
        return
    if is_among(output, inputs):
        _refuse(output, "is an input too, which the output would replace")
    for path in {Path(output).absolute(), Path(output).resolve()}:
        for directory in path.parents[:2]:
            name, record = str(path.relative_to(directory)), Record.as_written(directory)
            if record and record.kind != SLF.name and (name == RECORD_FILE or record.lists(directory, name)):
                _refuse(output, f"is part of a directory of {record.kind}")
            for sort in () if _was_gzipped_here(path) else _kaldi_directories(directory):
                signs, others = _KALDI_DIRECTORIES[sort]
                is_alone = sort in ("decode", "alignment") and not (directory / "num_jobs").exists()
                depth = [each for each in (*signs, *others) if each.count("/") == name.count("/")]
                if not is_alone and _any_match([name], depth):
                    _refuse(output, f"is part of a Kaldi {sort} directory")
    if formats and not any(each.is_of(Path(output)) for each in formats):
        _refuse(output, f"exists, and is not {next(iter(formats)).description}, as the output would be")


def _present(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in directory.glob(pattern) if not path.is_dir()})


def _shows_its_kind(directory: Path, kind: Kind) -> bool:
    """Whether a directory with no record is plainly such an output, as jobs of `lattice generate` leave."""
    if (directory / MODEL.key_file).exists():
        return kind is MODEL
    return kind in (DECODING, ALIGNMENTS) and _was_gzipped_here(directory / kind.key_file)


def check_directory(output: PathLike, kind: Kind, inputs: Iterable[PathLike] = ()) -> None:
    """Refuses a directory that holds anything that this output would replace, hide or be mistaken for."""
    directory = Path(output)
    refuse_file(directory)
    if not (nearest := nearest_existing(directory)).is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(nearest, f"is not a writable directory, so it cannot take {kind.name}")
    if not directory.exists() or is_scratch(directory) or is_overwriting():
        return
    record, sorts = Record.as_written(directory), _kaldi_directories(directory)
    if kind.inside in sorts:
        return
    if is_among(directory, inputs):
        _refuse(output, f"is an input too, and {kind.name} cannot be written into it")
    if record and record.kind != kind.name:
        _refuse(output, f"holds {record.kind}, not {kind.name}")
    if is_unfinished(directory) or (not record and _shows_its_kind(directory, kind)):
        return  # a killed run leaves the files of two runs, which no record lists
    if sorts and not record:
        _refuse(output, f"is a Kaldi {sorts[0]} directory, or one of loglin 0.1: it has no {RECORD_FILE}")
    for path in sorted({*_present(directory, kind.files)} - {*_present(directory, kind.derived)}):
        if not (record and record.lists(directory, str(path.relative_to(directory)))):
            _refuse(path, f"would be replaced, and is not the file that loglin wrote for {kind.name}")


@contextmanager
def new_directory(
    output: PathLike, kind: Kind, record: Record | Callable[[], Record], inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Checks the directory and keeps other runs out. Yields an empty one, whose files move in on success.

    What is left of the earlier output goes then, and `record` is written with the list of the new files.
    """
    directory = Path(output)
    check_directory(directory, kind, inputs)
    outdated: list[Path] = []
    with atomic_files(directory, kind.key_file or None, outdated) as scratch:
        yield scratch
        check_directory(directory, kind)  # hours may have passed
        (record() if callable(record) else record).write(scratch, kind.name, kind.key_file)
        outdated += _present(directory, (*kind.files, *kind.derived))
