"""Opening a language model of any kind."""

import os
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import PathLike, open_binary
from loglin.io.store import is_stored
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.fst import MAGIC
from loglin.kaldi.stream import as_file
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.lm.kaldi import CONST_ARPA_MAGIC, ConstArpa, Grammar
from loglin.lm.protocol import LanguageModel
from loglin.lm.vocabulary import DEFAULT_UNKNOWN

KALDI_RNNLM_FILES = ("word_embedding.final.mat", "feat_embedding.final.mat", "special_symbol_opts.txt")
NNET3_MAGICS = (b"\0B<Nnet3>", b"<Nnet3>")


def load_model(
    path: PathLike,
    unknown: str = DEFAULT_UNKNOWN,
    symbols: SymbolTable | None = None,
    exact_backoff: bool = False,
) -> LanguageModel:
    """Opens an RNNME, a KenLM binary, ARPA, G.carpa or G.fst, told apart by content, from a file or a pipe.

    G.carpa and G.fst hold ids. `symbols` spells them where the model is for lattices, and G.fst then costs
    what it does in a decoding graph, unless `exact_backoff`. Without `symbols` the words.txt beside the file
    spells them, and G.fst scores text as the ARPA model that it was made of.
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
