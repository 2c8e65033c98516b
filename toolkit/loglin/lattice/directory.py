"""Kaldi's decode directories: reading and rescoring them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from loglin.io.files import PathLike
from loglin.kaldi.counting import counter
from loglin.kaldi.data import job_files
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import RESCORING, check_directory, new_directory
from loglin.kaldi.table import check_output
from loglin.lattice.archive import Keyed, read_lattices, tallied, write_lattices
from loglin.runtime.progress import progress

if TYPE_CHECKING:
    from loglin.lattice.rescore import Rescorer

FRAME_RATE = ("frame_subsampling_factor", "frame_shift")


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
