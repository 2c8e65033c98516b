"""The model files of Mikolov's rnnlm, which Kaldi's lattice-lmrescore-rnnlm also reads."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike, atomic_file, open_binary
from loglin.io.text import clean_blocks, decode, encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.rnnme.architecture import Architecture, Arrays
from loglin.lm.rnnme.classes import frequency_starts
from loglin.lm.rnnme.model import Rnnme
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, spelled_unknown
from loglin.runtime.arrays import Floats, Ints, Longs

log = logging.getLogger(__name__)

VERSION = 10
LONGEST_LINE = 4096
LONGEST_WORD = 99  # bytes
CHUNK = 1 << 18  # floats
ENTRY = re.compile(rb"(\d{1,18})\s+(\d{1,18})[ \t]+([^ \t]+)\s+(\d{1,9})")

# Each field's label, and what a written file has in it unless the model says otherwise.
HEADER: dict[str, tuple[str, object]] = {
    "version": ("version", VERSION),
    "binary": ("file format", 1),
    "train": ("training data file", "none"),
    "valid": ("validation data file", "none"),
    "valid_score": ("last probability of validation data", -1e8),
    "epochs": ("number of finished iterations", 0),
    "position": ("current position in training data", 0),
    "train_score": ("current probability of training data", 0),
    "save_interval": ("save after processing # words", 0),
    "tokens": ("# of training words", 0),
    "inputs": ("input layer size", 0),
    "hidden": ("hidden layer size", 0),
    "compression": ("compression layer size", 0),
    "outputs": ("output layer size", 0),
    "slots": ("direct connections", 0),
    "order": ("direct order", 0),
    "bptt": ("bptt", 5),
    "bptt_block": ("bptt block", 10),
    "words": ("vocabulary size", 0),
    "classes": ("class size", 0),
    "old_classes": ("old classes", 0),
    "independent": ("independent sentences mode", 1),
    "first_rate": ("starting learning rate", 0.1),
    "rate": ("current learning rate", 0.1),
    "halving": ("learning rate decrease", 0),
}
NEEDED = ("version", "binary", "hidden", "compression", "slots", "order", "words", "classes", "independent")


def _in_file_order(sizes: Architecture, arrays: Arrays) -> Iterator[Floats]:
    """Views of the weights, each a run of the file's numbers."""
    hidden = sizes.hidden
    yield arrays["start"][:hidden]
    for unit in range(hidden):
        yield arrays["word_inputs"][:, unit]
        yield arrays["cell"][:hidden, unit]
    yield arrays["projection"][:hidden, : sizes.projection].T
    output = arrays["output"][: sizes.words + sizes.classes, : sizes.projection or hidden]
    yield from np.array_split(output, 1 + output.size // CHUNK)
    yield from np.array_split(arrays["table"][: sizes.slots], 1 + sizes.slots // CHUNK)


def read_rnnlm(path: PathLike, unknown: str = DEFAULT_UNKNOWN) -> Rnnme:
    """Read a model of Mikolov's rnnlm, as `loglin lm import` does.

    Parameters
    ----------
    path : path
        The model, in its text or binary form.
    unknown : str, default "<unk>"
        The token that stands for words outside the vocabulary.

    Returns
    -------
    Rnnme
        Its `save` stores it for `load_model`.

    Examples
    --------
    >>> import loglin
    >>> sizes, options = loglin.RnnmeOptions(cell="sigmoid", hidden=16), loglin.RnnmeTrainingOptions(epochs=1)
    >>> model = loglin.train_rnnme("lm/train.txt.gz", "lm/dev.txt", "sigmoid.lm", sizes, options)
    >>> loglin.write_rnnlm(model, "rnnlm.bin")
    >>> loglin.read_rnnlm("rnnlm.bin").save("imported.lm")
    """
    with open_binary(path) as file:
        lines = (line.strip() for line in iter(lambda: file.readline(LONGEST_LINE), b"") if line.strip())
        try:
            header = _parse_header(list(islice(lines, len(HEADER) + 1)))
            sizes = _architecture(header)
            words, counts, class_start = _parse_vocabulary(lines, sizes)
            arrays = sizes.zeros(lazy=True)  # the header may promise more than the file holds
            numbers = _binary_numbers(file) if header["binary"] else _text_numbers(file, path)
            _fill(_in_file_order(sizes, arrays), numbers)
            arrays |= {"counts": counts, "class_start": class_start, "contexts": np.zeros(0, np.uint8)}
            unknown = spelled_unknown(unknown, words)
            model = Rnnme(sizes, arrays, words, unknown, {"imported_from": "rnnlm"})
        except InputError:
            raise
        except LoglinError as error:
            raise InputError(path, str(error)) from error
    if header["independent"]:
        arrays["start"][: sizes.hidden] = 1
    else:
        log.warning(
            "%s was trained without -independent; here each sentence starts from its saved state", path
        )
    return model


def _parse_header(lines: list[bytes]) -> dict[str, int]:
    if len(lines) <= len(HEADER) or b"version:" not in lines[0] or lines[-1] != b"Vocabulary:":
        raise LoglinError(
            "is not a model of rnnlm 0.3 or 0.4, or is cut short (faster-rnnlm's are different)"
        )
    values = {name: line.partition(b":")[2].strip() for name, line in zip(HEADER, lines, strict=False)}
    for name in NEEDED:
        if not values[name].isdigit():
            raise LoglinError(f"header: the {HEADER[name][0]} is not a count")
    header = {name: int(values[name]) for name in NEEDED}
    if header["version"] != VERSION or header["binary"] > 1:
        raise LoglinError(f"header: only version {VERSION}, as text or binary, can be read")
    return header


def _architecture(header: dict[str, int]) -> Architecture:
    if header["hidden"] == 0:
        raise LoglinError("it has no hidden units")
    sizes = {name: header[name] for name in ("words", "classes", "hidden", "slots")}
    order = header["order"] if header["slots"] else 0
    return Architecture("sigmoid", projection=header["compression"], window=1, order=order, **sizes)


def _parse_vocabulary(lines: Iterator[bytes], sizes: Architecture) -> tuple[list[str], Longs, Ints]:
    words, counts, classes = [], [], []
    for index in range(sizes.words):
        entry = ENTRY.fullmatch(next(lines, b""))
        if not entry or int(entry[1]) != index:
            raise LoglinError(f"vocabulary entry {index}: expected its index, count, word and class")
        counts.append(int(entry[2]))
        words.append(decode(entry[3]))
        classes.append(int(entry[4]))
    if classes != sorted(classes) or classes[-1] >= sizes.classes or sizes.classes > 100 * sizes.words:
        raise LoglinError("the vocabulary is not in the order of its classes, or their number is wrong")
    class_start = np.searchsorted(classes, np.arange(sizes.classes + 1)).astype(np.int32)
    return words, np.array(counts, np.int64), class_start


def _binary_numbers(file: io.BufferedReader) -> Iterator[Floats]:
    while data := file.read(4 * CHUNK):
        yield np.frombuffer(data, np.float32, len(data) // 4)


def _text_numbers(file: io.BufferedReader, path: PathLike) -> Iterator[Floats]:
    for data in clean_blocks(file, path, must_end=True):
        if b":" in data:
            data = re.sub(rb"(?m)^.*:\s*$", b"", data)  # the headings
        try:
            with np.errstate(over="ignore"):
                numbers = np.array(data.split(), np.float32)
        except ValueError as error:
            raise LoglinError(f"a weight is not a number ({error})") from error
        yield numbers


def _fill(views: Iterator[Floats], numbers: Iterator[Floats]) -> None:
    pending = np.zeros(0, np.float32)
    for view in views:
        while len(pending) < view.size:
            if (more := next(numbers, None)) is None:
                raise LoglinError("is cut short: there are fewer weights than its header says")
            pending = np.concatenate([pending, more])
        if not np.isfinite(pending[: view.size]).all():
            raise LoglinError("holds weights that are not finite: its training diverged")
        view[...], pending = pending[: view.size].reshape(view.shape), pending[view.size :]
    if len(pending) or any(map(len, numbers)):
        raise LoglinError("has more weights than its header says")


def write_rnnlm(model: Rnnme | PathLike, path: PathLike) -> None:
    """Write a model in rnnlm's binary form, as `loglin lm export` does.

    Parameters
    ----------
    model : Rnnme or path
        A model that was imported, or trained with ``cell="sigmoid"``.
    path : path
        The file to write.

    Examples
    --------
    >>> import loglin
    >>> sizes, options = loglin.RnnmeOptions(cell="sigmoid", hidden=16), loglin.RnnmeTrainingOptions(epochs=1)
    >>> model = loglin.train_rnnme("lm/train.txt.gz", "lm/dev.txt", "sigmoid.lm", sizes, options)
    >>> loglin.write_rnnlm(model, "rnnlm.bin")
    """
    check_file(path, [Format.RNNLM])
    model = model if isinstance(model, Rnnme) else Rnnme.load(model)
    sizes, arrays, counts = model.architecture, model.arrays, model.arrays["counts"]
    # rnnlm ignores the classes in a file and derives them from the counts, by one of two rules.
    derived = (frequency_starts(counts, sizes.classes, square_root) for square_root in (True, False))
    rules = [np.array_equal(starts, arrays["class_start"]) for starts in derived]
    longest = max(len(encode(word)) for word in model.spellings)
    obstacles = {
        f"its cell is {sizes.cell}": sizes.cell != "sigmoid",
        "its classes are not by frequency": not any(rules),
        "its features have a minimum count": arrays["contexts"].size > 0,
        f"a word has more than {LONGEST_WORD} bytes": longest > LONGEST_WORD,
        "its text had more than 2^31 words": counts.sum() >= 2**31,
    }
    if found := [obstacle for obstacle, present in obstacles.items() if present]:
        remedy = "It can hold one that is trained with the sigmoid cell's defaults"
        raise LoglinError(f"rnnlm's format cannot hold this model: {'; '.join(found)}. {remedy}")
    values = vars(sizes) | {
        "tokens": counts.sum(),
        "inputs": sizes.words + sizes.hidden,
        "compression": sizes.projection,
        "outputs": sizes.words + sizes.classes,
        "old_classes": rules.index(True),
        "independent": int((arrays["start"][: sizes.hidden] == 1).all()),
    }
    word_class = np.repeat(np.arange(sizes.classes), np.diff(arrays["class_start"]))
    lines = [f"{label}: {values.get(name, default)}" for name, (label, default) in HEADER.items()]
    lines.append("\nVocabulary:")
    for index, entry in enumerate(zip(counts.tolist(), model.spellings, word_class.tolist(), strict=True)):
        lines.append("{:6}\t{:10}\t{}\t{}".format(index, *entry))
    with atomic_file(path) as file:
        file.write(encode("\n".join(lines) + "\n"))
        for view in _in_file_order(sizes, arrays):
            file.write(view.tobytes())
