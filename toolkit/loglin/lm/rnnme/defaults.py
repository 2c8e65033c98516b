"""The sizes and rates that follow the amount of text, where the options leave them open."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from loglin.errors import LoglinError
from loglin.lm.rnnme.architecture import Architecture
from loglin.lm.rnnme.options import ModelOptions, TrainingOptions

# Between these sizes of text, defaults are interpolated by the logarithm of its size.
TOKENS = (5e3, 1e5, 1e6, 1.2e7, 4e8)
HIDDEN = (64, 128, 384, 512, 1024)
EPOCHS = (15, 20, 12, 6, 2)
DROPOUT = (0.4, 0.4, 0.3, 0.1, 0.0)
STREAMS = (6, 12, 30, 48, 96)
FEWEST_DECAY_STEPS = 30
FINE_TUNING_EPOCHS, TABLE_ONLY_EPOCHS = 3, 4


def _interpolated(tokens: int, values: tuple[float, ...], unit: float) -> float:
    """The value for this many tokens, to the nearest multiple of `unit`."""
    return round(float(np.interp(math.log(tokens), np.log(TOKENS), values)) / unit) * unit


def _millions_of_slots(tokens: int, min_count: int) -> float:
    """Where every context has features, a small table is too crowded."""
    millions = max(tokens, 10_000) / 1e6
    return min(max(10 * millions, min(100 * millions, 100) if min_count == 1 else 0), 1000)


def _or_default(value: float | None, default: float) -> float:
    return default if value is None else value


def _cell(options: ModelOptions) -> str:
    return options.cell or ("none" if options.hidden == 0 else "lstm")


def choose_min_count(options: ModelOptions) -> int:
    return options.min_count or (1 if _cell(options) in ("sigmoid", "none") else 3)


def choose_architecture(options: ModelOptions, tokens: int, words: int) -> Architecture:
    """The sigmoid cell is by default in the form that rnnlm can read."""
    cell = _cell(options)
    hidden = int(_or_default(options.hidden, 0 if cell == "none" else _interpolated(tokens, HIDDEN, 64)))
    projection = int(_or_default(options.projection, 0 if cell == "sigmoid" else (hidden + 1) // 2))
    window = options.window or (4 if cell == "feedforward" else 1)
    classes = min(options.classes or max(16, 16 * round(math.sqrt(words) / 14)), words)
    order = int(_or_default(options.order, 4))
    slots = int(1e6 * _or_default(options.table, _millions_of_slots(tokens, choose_min_count(options))))
    if slots == 0 or order < (1 if cell == "sigmoid" else 2):  # other cells have biases in place of unigrams
        order = slots = 0
    if cell == "none" and order == 0:
        raise LoglinError("a model needs a network or hashed features, and this one would have neither")
    return Architecture(cell, words, classes, hidden, projection, window, order, slots)


@dataclass(frozen=True)
class LearningRates:
    """The step sizes of one batch."""

    dense: float  # of the cell and the projection
    rows: float  # of the word and class vectors
    table: float
    decay: float

    def scaled(self, factor: float) -> LearningRates:
        return LearningRates(*(factor * rate for rate in vars(self).values()))


@dataclass(frozen=True)
class Hyperparameters:
    """TrainingOptions with nothing left open."""

    epochs: float
    peak: LearningRates
    dropout: float
    streams: int
    patience: int

    @classmethod
    def choose(cls, options: TrainingOptions, hidden: int, tokens: int, fine_tuning: bool) -> Self:
        usual_epochs = _interpolated(tokens, EPOCHS, 1)
        most_epochs = FINE_TUNING_EPOCHS if fine_tuning else math.inf if hidden else TABLE_ONLY_EPOCHS
        epochs = _or_default(options.epochs, min(usual_epochs, most_epochs))
        repetition = min(max(epochs - 1, 0) / (usual_epochs - 1), 1)  # text seen once cannot be overfitted
        rate_scale = 0.2 if fine_tuning else 1
        streams = int(_or_default(options.streams, _interpolated(tokens, STREAMS, 6)))
        batches = max(tokens / (streams * options.bptt), FEWEST_DECAY_STEPS)
        peak = LearningRates(
            dense=_or_default(options.rate, rate_scale * min(0.01, 1.3 / max(hidden, 1))),
            rows=_or_default(options.word_rate, 0.1 if fine_tuning else 0.3),
            table=_or_default(options.table_rate, rate_scale * min(0.2, 0.7 / epochs) * (1 if hidden else 2)),
            decay=_or_default(options.weight_decay, 0 if fine_tuning else 0.7)
            / batches,  # decay would forget
        )
        dropout = _or_default(options.dropout, _interpolated(tokens, DROPOUT, 0.01) * math.sqrt(repetition))
        return cls(epochs, peak, dropout, streams, options.patience or max(3, round(epochs / 3)))
