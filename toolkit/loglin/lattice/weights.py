"""Tuning mixture weights on text, with the scores that rescoring will mix."""

from itertools import compress

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import read_lines
from loglin.lattice.rescore import RescoreOptions, Rescorer, RescoringModels
from loglin.lm.mixture import best_weights
from loglin.lm.protocol import number_words


def weights_for_text(
    text: PathLike, models: RescoringModels, options: RescoreOptions | None = None
) -> list[float]:
    """Choose the mixture weights for rescoring on a text, as `loglin lattice weights` does.

    Unknown words are shared as in the lattices. A word that no lattice can hold counts only as history.

    Parameters
    ----------
    text : str or Path
        Held-out text, with one sentence per line.
    models : RescoringModels
        The word list, the old model and the new ones.
    options : RescoreOptions, optional
        Those that the rescoring will use.

    Returns
    -------
    list of float
        The new models' weights of lowest perplexity.

    Examples
    --------
    >>> import loglin
    >>> new = ["rnnme.lm", "4gram.bin"]
    >>> models = loglin.RescoringModels("data/lang/words.txt", "data/lang_test/G.fst", new)
    >>> options = loglin.RescoreOptions(weights=loglin.weights_for_text("lm/dev.txt", models))
    """
    replacement = Rescorer(*models.open(), options).replacement
    words, tokens = number_words([line for _, line in read_lines(text)])
    possible = set(compress(replacement.words, replacement.vocabulary))
    if possible.isdisjoint(words):
        raise InputError(text, "has no word that the lattices can hold; do they differ in case or spelling?")
    counted = np.array([*(word in possible for word in words), True])[tokens]  # END is the last
    scores = [
        model.score_text(words, tokens, True) + share.of(model, words)[tokens]
        for model, share in zip(replacement.new, replacement.shares, strict=False)
    ]
    return list(map(float, best_weights(np.stack(scores)[:, counted])))
