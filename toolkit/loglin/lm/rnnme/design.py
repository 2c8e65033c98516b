"""The sizes and rates that follow the amount of text, where the options leave them open."""

import math
from dataclasses import dataclass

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


def _following(tokens: int, values: tuple[float, ...], unit: float) -> float:
    return round(float(np.interp(math.log(tokens), np.log(TOKENS), values)) / unit) * unit


def _millions_of_slots(tokens: int, min_count: int) -> float:
    """Where every context has features, a small table is too crowded."""
    millions = max(tokens, 10_000) / 1e6
    return min(max(10 * millions, min(100 * millions, 100) if min_count == 1 else 0), 1000)


def _first(*values: float | None) -> float:
    return next(value for value in values if value is not None)


@dataclass(frozen=True)
class Design:
    """ModelOptions with nothing left open."""

    cell: str
    hidden: int
    projection: int
    window: int
    classes: int
    clustered: bool
    order: int
    slots: int
    min_count: int

    @classmethod
    def choose(cls, options: ModelOptions, tokens: int, words: int) -> "Design":
        cell = options.cell or ("none" if options.hidden == 0 else "lstm")
        sigmoid = cell == "sigmoid"  # by default in the form that rnnlm can read
        hidden = int(_first(options.hidden, 0 if cell == "none" else _following(tokens, HIDDEN, 64)))
        order = int(_first(options.order, 4))
        min_count = options.min_count or (1 if sigmoid or cell == "none" else 3)
        slots = int(1e6 * _first(options.table, _millions_of_slots(tokens, min_count)))
        if slots == 0 or order < (1 if sigmoid else 2):  # other cells have biases in place of unigrams
            order = slots = 0
        if cell == "none" and order == 0:
            raise LoglinError("a model needs a network or hashed features, and this one would have neither")
        return cls(
            cell=cell,
            hidden=hidden,
            projection=int(_first(options.projection, 0 if sigmoid else (hidden + 1) // 2)),
            window=options.window or (4 if cell == "feedforward" else 1),
            classes=min(options.classes or max(16, 16 * round(math.sqrt(words) / 14)), words),
            clustered=(options.class_method or ("frequency" if sigmoid else "clustering")) == "clustering",
            order=order,
            slots=slots,
            min_count=min_count,
        )

    def architecture(self, words: int, classes: int) -> Architecture:
        sizes = self.hidden, self.projection, self.window, self.order, self.slots
        return Architecture(self.cell, words, classes, *sizes)


@dataclass(frozen=True)
class Rates:
    """What one batch is learned with."""

    dense: float
    rows: float
    table: float
    decay: float

    def scaled(self, factor: float) -> "Rates":
        return Rates(*(factor * rate for rate in vars(self).values()))


@dataclass(frozen=True)
class Plan:
    """TrainingOptions with nothing left open."""

    options: TrainingOptions
    epochs: float
    peak: Rates
    dropout: float
    streams: int
    patience: int

    @classmethod
    def choose(cls, options: TrainingOptions, hidden: int, tokens: int, fine_tuning: bool) -> "Plan":
        usual_epochs = _following(tokens, EPOCHS, 1)
        most_epochs = FINE_TUNING_EPOCHS if fine_tuning else math.inf if hidden else TABLE_ONLY_EPOCHS
        epochs = _first(options.epochs, min(usual_epochs, most_epochs))
        repetition = min(max(epochs - 1, 0) / (usual_epochs - 1), 1)  # text seen once cannot be overfitted
        gentleness = 0.2 if fine_tuning else 1
        streams = int(_first(options.streams, _following(tokens, STREAMS, 6)))
        batches = max(tokens / (streams * options.bptt), FEWEST_DECAY_STEPS)
        peak = Rates(
            dense=_first(options.rate, gentleness * min(0.01, 1.3 / max(hidden, 1))),
            rows=_first(options.word_rate, 0.1 if fine_tuning else 0.3),
            table=_first(options.table_rate, gentleness * min(0.2, 0.7 / epochs) * (1 if hidden else 2)),
            decay=_first(options.weight_decay, 0 if fine_tuning else 0.7) / batches,  # decay would forget
        )
        return cls(
            options=options,
            epochs=epochs,
            peak=peak,
            dropout=_first(options.dropout, _following(tokens, DROPOUT, 0.01) * math.sqrt(repetition)),
            streams=streams,
            patience=options.patience or max(3, round(epochs / 3)),
        )
