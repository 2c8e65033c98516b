"""Opening a language model of any kind."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from loglin.errors import InputError
from loglin.io.files import PathLike, open_binary
from loglin.io.store import is_stored
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.fst import MAGIC
from loglin.kaldi.stream import as_file
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.lm.kaldi import CONST_ARPA_MAGIC, ConstArpa, Grammar
from loglin.lm.protocol import LanguageModel
from loglin.lm.sentence_model import SentenceModel, SentenceScores
from loglin.lm.vocabulary import DEFAULT_UNKNOWN

KALDI_RNNLM_FILES = ("word_embedding.final.mat", "feat_embedding.final.mat", "special_symbol_opts.txt")
NNET3_MAGICS = (b"\0B<Nnet3>", b"<Nnet3>")


class KenlmModel(Protocol):
    """A `kenlm.Model`, whose file is opened again to be scored in batches."""

    path: bytes


ModelSource = LanguageModel | PathLike | KenlmModel | SentenceScores
ModelSources = ModelSource | Sequence[ModelSource]


def load_model(
    path: PathLike,
    unknown: str = DEFAULT_UNKNOWN,
    symbols: SymbolTable | None = None,
    exact_backoff: bool = False,
) -> LanguageModel:
    """Open an RNNME, a KenLM binary, an ARPA file, a G.carpa or a G.fst, told apart by content.

    Parameters
    ----------
    path : path
        A file or a pipe.
    unknown : str, default "<unk>"
        The token for words outside the vocabulary, if the model was trained on it; otherwise its own is used.
    symbols : SymbolTable, optional
        Spells the ids of a G.carpa or a G.fst that is for lattices. G.fst then costs what it does in a
        decoding graph. By default the words.txt beside the file spells them, and G.fst scores text as the
        ARPA model that it was made of.
    exact_backoff : bool, default False
        With `symbols`, let G.fst back off only where it lacks the n-gram.

    Returns
    -------
    LanguageModel
        It has the calls of `kenlm.Model`.

    Examples
    --------
    >>> import loglin
    >>> loglin.load_model("4gram.bin")
    NgramModel('4gram.bin')
    """
    if os.path.isdir(path):
        is_rnnlm = any(Path(path, name).exists() for name in KALDI_RNNLM_FILES)
        raise _kaldi_rnnlm(path) if is_rnnlm else InputError(path, "is a directory, not a language model")
    with as_file(path) as file:
        with open_binary(file) as opened:
            head = opened.read(len(CONST_ARPA_MAGIC))
        model: LanguageModel
        if head.startswith(NNET3_MAGICS):
            raise _kaldi_rnnlm(path)
        if head.startswith(MAGIC):
            if symbols is None:
                model = Grammar(Path(file), _symbols_beside(path), True, unknown)
            else:
                model = Grammar(Path(file), symbols, exact_backoff)
        elif head == CONST_ARPA_MAGIC:
            model = ConstArpa(file, symbols or _symbols_beside(path))
        elif is_stored(file):
            from loglin.lm.rnnme import Rnnme

            model = Rnnme.load(file, unknown)
        else:
            from loglin.lm.ngram.model import NgramModel

            model = NgramModel(file, unknown)
    model.path = path  # Later errors name the pipe, not its copy.
    return model


def as_sources(models: ModelSources) -> list[ModelSource]:
    """One model or several."""
    return list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]


def as_model(model: ModelSource, unknown: str = DEFAULT_UNKNOWN) -> LanguageModel:
    if isinstance(model, LanguageModel):
        return model
    if callable(model):
        return SentenceModel(model)
    return load_model(model if isinstance(model, str | os.PathLike) else os.fsdecode(model.path), unknown)


def _symbols_beside(path: PathLike) -> SymbolTable:
    words = maybe_gzipped(Path(path).with_name("words.txt"))
    if not (os.path.isfile(path) and words.is_file()):
        raise InputError(path, "holds word ids, so it must be a file with its words.txt beside it")
    return read_symbols(words)


def _kaldi_rnnlm(path: PathLike) -> InputError:
    return InputError(
        path,
        "is a Kaldi-RNNLM or another nnet3 network, which loglin cannot run; rescore with Kaldi's "
        "rnnlm/lmrescore_pruned.sh, or train a network on the same text with `loglin lm train`",
    )
