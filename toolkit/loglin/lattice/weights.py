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
    """The new models' weights of lowest perplexity, with their unknown words shared as in the lattices.

    A word that no lattice can hold counts only as history.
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
