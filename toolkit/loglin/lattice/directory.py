"""Rescoring decode directories and archives."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.kaldi.data import job_files
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import RESCORING, check_directory, new_directory
from loglin.kaldi.table import check_output, counter
from loglin.lattice.archive import counted, read_lattices, write_lattices
from loglin.lattice.origin import find_model
from loglin.lattice.rescore import RescoreOptions, Rescorer, RescoringModels
from loglin.runtime.progress import progress

FRAME_RATE = ("frame_subsampling_factor", "frame_shift")


def rescore_lattices(
    source: PathLike, output: PathLike, models: RescoringModels, options: RescoreOptions | None = None
) -> int:
    """Replace the language model's costs in lattices, as `loglin lattice rescore` does.

    Parameters
    ----------
    source, output : str or Path
        Two decode directories, or two specifiers such as ``ark:lat.1.gz``.
    models : RescoringModels
        The word list, the old model and the new ones.
    options : RescoreOptions, optional
        The weights and the search.

    Returns
    -------
    int
        The number of lattices.

    Examples
    --------
    >>> import loglin
    >>> models = loglin.RescoringModels("data/lang/words.txt", "data/lang_test/G.fst", ["rnnme.lm"])
    >>> loglin.rescore_lattices("exp/tri2b/decode_dev", "exp/tri2b/decode_dev_rnnme", models) > 0
    True
    """
    if os.path.isfile(source):
        raise InputError(source, f"is a file, not a decode directory; an archive is named ark:{source}")
    # The outputs are checked before the models are read, which may take minutes.
    if ":" in os.fspath(source) and not os.path.isdir(source):
        check_output(output, [Format.LATTICES], [source, *models.files()])
        return _rescore_archive(Rescorer(*models.open(), options), source, output)
    if os.fspath(output).startswith(("ark:", "ark,")):
        raise LoglinError(
            f"{source} is taken as a directory, since it is not a specifier; {output} must then be a "
            "directory too"
        )
    check_directory(output, RESCORING, [source])
    return rescore_directory(Rescorer(*models.open(), options), source, output)


def _rescore_archive(rescorer: Rescorer, rspec: PathLike, wspec: PathLike) -> int:
    rescored = rescorer.rescore_all(counted(read_lattices(rspec), rspec), rspec)
    total = counter(rspec, read_lattices)
    return write_lattices(wspec, progress(rescored, total=total, desc="rescoring", unit="lattices"))


def rescore_directory(rescorer: Rescorer, source_dir: PathLike, output_dir: PathLike) -> int:
    """Writes `lat.N.gz`, `num_jobs` and a record, all or nothing, and returns the number of lattices."""
    archives = job_files(source_dir, "lat", ".gz")
    check_directory(output_dir, RESCORING, [source_dir])
    rescorer, _ = rescorer.for_lattices(read_lattices(source_dir), source_dir)
    assert rescorer.record is not None
    record = rescorer.record
    if not record.model_dir and (model := find_model(source_dir)):  # the output need not lie below it
        record = replace(record, model_dir=os.path.realpath(model.parent))
    with new_directory(output_dir, RESCORING, record, [source_dir]) as scratch:
        count = sum(_rescore_archive(rescorer, archive, scratch / archive.name) for archive in archives)
        (scratch / "num_jobs").write_text(f"{len(archives)}\n")
        for name in FRAME_RATE:  # Kaldi keeps it with the model, which the output need not lie beside.
            places = [Path(source_dir, name), Path(source_dir, os.pardir, name)]
            if place := next(filter(Path.is_file, places), None):
                shutil.copyfile(place, scratch / name)
    return count
