"""Kaldi's decode directories: reading them, replacing their lattices, and rescoring."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from loglin.files import PathLike, atomic_files
from loglin.kaldi.counting import counter
from loglin.kaldi.data import job_files
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import RESCORING, check_directory, new_directory
from loglin.kaldi.table import check_output
from loglin.lattice.archive import Keyed, read_lattices, tallied, write_lattices
from loglin.progress import progress

if TYPE_CHECKING:
    from loglin.lattice.rescore import Rescorer

FIRST_ARCHIVE = "lat.1.gz"  # Kaldi's scripts, and ours, stop if it is missing
FRAME_RATE = ("frame_subsampling_factor", "frame_shift")
SCORES = ("wer_[0-9]*", "scoring_kaldi/best_wer", "scoring_kaldi/held_out.txt")


def numbered_files(directory: Path, stem: str, suffix: str = "") -> list[Path]:
    """Kaldi's scripts read `STEM.*`, so those of an earlier run with more jobs must not stay."""
    pattern = re.compile(rf"{re.escape(stem)}\.[0-9]+{re.escape(suffix)}")
    return [path for path in directory.glob(f"{stem}.*") if pattern.fullmatch(path.name)]


def new_lattices(decode_dir: Path) -> AbstractContextManager[Path]:
    """`atomic_files`, where the earlier lattices go and their scores with them."""
    scores = [path for pattern in SCORES for path in decode_dir.glob(pattern)]
    return atomic_files(decode_dir, FIRST_ARCHIVE, [*scores, *numbered_files(decode_dir, "lat", ".gz")])


def read_directory(decode_dir: PathLike) -> Iterator[Keyed]:
    """The lattices of all jobs, in order."""
    for path in job_files(decode_dir, "lat", ".gz"):
        yield from read_lattices(path)


def rescore_archive(rescorer: "Rescorer", rspec: PathLike, wspec: PathLike) -> int:
    """Returns the number of lattices. An empty one stays empty."""
    check_output(wspec, [Format.LATTICES], [rspec])
    rescored = rescorer.rescore_all(tallied(read_lattices(rspec), rspec, keep_empty=True), rspec)
    total = counter(rspec, read_lattices)
    return write_lattices(wspec, progress(rescored, total=total, desc="rescoring", unit="lattices"))


def rescore_directory(rescorer: "Rescorer", source_dir: PathLike, output_dir: PathLike) -> int:
    """Writes `lat.N.gz`, `num_jobs` and a record, all or nothing, and returns the number of lattices."""
    archives = job_files(source_dir, "lat", ".gz")
    check_directory(output_dir, RESCORING, [source_dir])
    rescorer, _ = rescorer.fitted(read_directory(source_dir), source_dir)
    assert rescorer.record is not None
    with new_directory(output_dir, RESCORING, rescorer.record, [source_dir]) as scratch:
        count = sum(rescore_archive(rescorer, archive, scratch / archive.name) for archive in archives)
        (scratch / "num_jobs").write_text(f"{len(archives)}\n")
        for name in FRAME_RATE:  # Kaldi keeps it with the model, which the output need not lie beside.
            places = [Path(source_dir, name), Path(source_dir, os.pardir, name)]
            if place := next(filter(Path.is_file, places), None):
                shutil.copyfile(place, scratch / name)
    return count
