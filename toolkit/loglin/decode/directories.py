"""What decoding and alignment may replace in the directory that they write to."""

import filecmp
from pathlib import Path

from loglin.errors import InputError
from loglin.files import PathLike


def _refuse_files(directory: Path, *names: str) -> None:
    """One `num_jobs` counts all the numbered files of a directory, so a new one would hide some of these."""
    for name in names:
        if (directory / name).exists():
            raise InputError(directory, f"holds another run's {name}; give this one a directory of its own")


def check_decode_dir(directory: Path) -> None:
    _refuse_files(directory, "trans.1", "ali.1.gz")
    system = directory.resolve().parent
    of_kaldi = (system / "final.mdl").exists() and not (system / "final.loglin").exists()
    if of_kaldi and (directory / "lat.1.gz").exists():
        cause = "holds lattices that may be those of the Kaldi model above it; remove them or write elsewhere"
        raise InputError(directory, cause)


def check_ali_dir(directory: Path, model_dir: Path, transform_dir: PathLike | None) -> None:
    if transform_dir is not None and directory.resolve() == Path(transform_dir).resolve():
        raise InputError(directory, "holds the transforms to read; align into another directory")
    _refuse_files(directory, "lat.1.gz")
    model = directory / "final.mdl"
    is_system = any(directory.glob("graph*")) or (directory / "final.loglin").exists()
    if is_system and model.exists() and not filecmp.cmp(model, model_dir / "final.mdl", shallow=False):
        raise InputError(model, "is another system's model; align into another directory")
