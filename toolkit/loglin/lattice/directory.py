"""Rescoring archives and Kaldi decode directories."""

import os
from collections.abc import Iterator
from pathlib import Path

from loglin.errors import InputError
from loglin.files import PathLike, atomic_files
from loglin.kaldi.data import job_files
from loglin.lattice.archive import Keyed, read_lattices, tallied, write_lattices
from loglin.lattice.rescore import Rescorer
from loglin.progress import progress


def read_directory(decode_dir: PathLike) -> Iterator[Keyed]:
    """The lattices of all jobs, in order."""
    for path in job_files(decode_dir, "lat", ".gz"):
        yield from read_lattices(path)


def rescore_archive(rescorer: Rescorer, rspec: PathLike, wspec: PathLike) -> int:
    """Returns the number of lattices. An empty one stays empty."""
    rescored = rescorer.rescore_all(tallied(read_lattices(rspec), rspec, keep_empty=True), rspec)
    return write_lattices(wspec, progress(rescored, desc="rescoring", unit="lattices"))


def rescore_directory(rescorer: Rescorer, source_dir: PathLike, output_dir: PathLike) -> int:
    """Writes `lat.N.gz` and `num_jobs`, all or nothing, and returns the number of lattices."""
    archives = job_files(source_dir, "lat", ".gz")
    if os.path.exists(output_dir) and os.path.samefile(source_dir, output_dir):
        raise InputError(output_dir, "is the input too; rescored lattices need a directory of their own")
    with atomic_files(output_dir) as scratch:
        count = sum(rescore_archive(rescorer, archive, scratch / archive.name) for archive in archives)
        (scratch / "num_jobs").write_text(f"{len(archives)}\n")
        if (frame_rate := Path(source_dir, "frame_subsampling_factor")).exists():
            (scratch / frame_rate.name).write_bytes(frame_rate.read_bytes())
    job = len(archives) + 1
    while (stale := Path(output_dir, f"lat.{job}.gz")).exists():  # Kaldi's scripts would read it by lat.*.gz.
        stale.unlink()
        job += 1
    return count
