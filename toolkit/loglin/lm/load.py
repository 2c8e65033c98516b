"""Opening a language model of any kind."""

from loglin.files import PathLike
from loglin.kaldi.stream import as_file
from loglin.lm.protocol import LanguageModel
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.store import is_stored


def load_model(path: PathLike, unknown: str = DEFAULT_UNKNOWN) -> LanguageModel:
    """Opens a model of `lm train` or `lm import`, a KenLM binary or an ARPA file, told apart by content."""
    with as_file(path) as file:
        if is_stored(file):
            from loglin.lm.rnnme import Rnnme

            return Rnnme.load(file, unknown)
        from loglin.lm.ngram.model import NgramModel

        return NgramModel(file, unknown)
