"""The words of a lang or graph directory."""

from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_value, split
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.symbols import SymbolTable, read_symbols


def read_words(directory: PathLike) -> SymbolTable:
    return read_symbols(maybe_gzipped(existing_directory(directory) / "words.txt"))


def read_optional_silence(directory: PathLike) -> list[int] | None:
    """The phones that may stand between words; None if the directory does not list them."""
    path = Path(directory, "phones/optional_silence.csl")
    if not path.exists():
        return None
    phones = read_value(path).split(":")
    if not all(map(str.isdecimal, phones)):
        raise InputError(path, "should hold the numbers of phones, with colons between them")
    return list(map(int, phones))


def read_unknown_word(directory: PathLike) -> str | None:
    """None without an oov.txt, as in every graph directory."""
    path = Path(directory, "oov.txt")
    if not path.exists():
        return None
    if len(words := split(read_value(path))) != 1:
        raise InputError(path, "should hold one word, the unknown word")
    return words[0]


def check_phones(of_lang: Path, of_model: Path) -> None:
    """Compares two phones.txt, if both exist. Their disambiguation symbols may differ."""
    if of_lang.exists() and of_model.exists():
        lang_ids = read_symbols(of_lang).ids
        for phone, index in read_symbols(of_model).ids.items():
            if not phone.startswith("#") and lang_ids.get(phone) != index:
                raise InputError(of_lang, f"does not give {phone} the id {index}, as {of_model} does")
