"""The words of a lang or graph directory."""

from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode, read_value, split
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.runtime.arrays import Ints

SPELLED_AND_NUMBERED = [("oov.txt", "oov.int"), ("phones/align_lexicon.txt", "phones/align_lexicon.int")]
BACKOFF_SYMBOL = "#0"  # it follows the last word
TAIL_BYTES = 1 << 14
REMEDY = "restore the words.txt that the directory was made with"


def read_words(directory: PathLike, fst: object = None, labels: Ints | None = None) -> SymbolTable:
    """Refuses a words.txt that the directory's other files, or the output `labels` of its `fst`, contradict.

    A list that has gained or lost a word spells every later id as its neighbour, so late words tell.
    """
    words = read_symbols(maybe_gzipped(existing_directory(directory) / "words.txt"))
    for spelled, numbered in SPELLED_AND_NUMBERED:
        entry, ids = _last_line(Path(directory, spelled)), _last_line(Path(directory, numbered))
        is_pair = entry and len(entry) == len(ids) and entry[0] in words.ids and ids[0].isdecimal()
        if is_pair and str(words.ids[entry[0]]) != ids[0]:
            cause = f"gives {entry[0]} the id {words.ids[entry[0]]}, and {numbered} beside it {ids[0]}"
            raise InputError(words.source, f"{cause}; {REMEDY}")
    highest = 0 if labels is None else int(labels.max(initial=0))
    if highest >= len(words) or words.words[highest] == BACKOFF_SYMBOL:
        raise InputError(
            words.source, f"has no word for the id {highest}, which is an output label of {fst}; {REMEDY}"
        )
    return words


def _last_line(path: Path) -> list[str]:
    """Its fields, if the file is there. A lexicon is long, so only its end is read."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return split(decode(file.read().rstrip().rpartition(b"\n")[2]))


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
