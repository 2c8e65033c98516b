"""Writing a model in the format that the output's name asks for."""

from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, atomic_file
from loglin.kaldi.formats import Format
from loglin.lm.ngram.arpa import write_arpa
from loglin.lm.ngram.probing import write_probing
from loglin.lm.ngram.tables import Tables

FORMATS = {
    ".bin": Format.KENLM,
    ".binary": Format.KENLM,
    ".klm": Format.KENLM,
    ".fst": Format.FST,
    ".carpa": Format.CONST_ARPA,
}


def format_of(output: PathLike, for_kaldi: bool = False) -> Format:
    """ARPA, unless the suffix names another. Kaldi's formats are refused unless `for_kaldi`."""
    path = Path(output)
    is_compressed = path.suffix in COMPRESSED_SUFFIXES
    form = FORMATS.get(Path(path.stem).suffix if is_compressed else path.suffix, Format.ARPA)
    if form in (Format.FST, Format.CONST_ARPA) and not for_kaldi:
        raise InputError(
            path, f"names {form.description}; write an ARPA file, and give that to `ngram compile`"
        )
    if is_compressed and form in (Format.KENLM, Format.CONST_ARPA):
        raise InputError(
            path, f"{form.description} cannot be opened if it is compressed; leave out {path.suffix}"
        )
    return form


def write_tables(tables: Tables, scratch: Path, form: Format, threads: int, temp_dir: Path) -> None:
    if form is Format.KENLM:
        write_probing(tables, scratch, threads, temp_dir)
    else:
        with atomic_file(scratch) as file:
            write_arpa(tables, file, threads)
