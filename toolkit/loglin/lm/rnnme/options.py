"""Options of training, and the sizes that follow the data where none is given."""

import math
from dataclasses import dataclass

import numpy as np

from loglin.checkpoint import checkpoint_option
from loglin.errors import LoglinError
from loglin.lm.rnnme.architecture import CELLS, MAX_ORDER, Architecture
from loglin.options import Options, option, seed_option, threads_option


@dataclass(frozen=True)
class ModelOptions(Options):
    """None leaves a size to follow the amount of text."""

    cell: str | None = option(
        None,
        "The network: lstm unless given; sigmoid is rnnlm's; none is maximum entropy alone.",
        choices=CELLS,
    )
    hidden: int | None = option(None, "Hidden units; 0 is --cell none.", minimum=0, maximum=16384)
    projection: int | None = option(
        None,
        "Width of the word vectors; for the sigmoid cell, rnnlm's compression layer.",
        minimum=0,
        maximum=16384,
    )
    window: int | None = option(None, "Words that a feed-forward network sees.", minimum=1, maximum=MAX_ORDER)
    vocab_size: int | None = option(None, "Keep only this many of the most frequent words.", minimum=1)
    classes: int | None = option(None, "Word classes.", minimum=1, maximum=8192)
    class_method: str | None = option(
        None, "By default clustering, or frequency for the sigmoid cell.", choices=("clustering", "frequency")
    )
    order: int | None = option(
        None, "The longest hashed n-gram; 0 for no table.", minimum=0, maximum=MAX_ORDER
    )
    table: float | None = option(None, "Millions of slots in the hashed table.", minimum=0, maximum=1e9)
    min_count: int | None = option(
        None, "Give features only to contexts that are seen this often.", minimum=1, maximum=255
    )


@dataclass(frozen=True)
class TrainingOptions(Options):
    """None leaves a value to follow the amount of text."""

    epochs: float | None = option(
        None, "Passes over the text; the rates fall to 0 over them.", above=0, maximum=1e5
    )
    rate: float | None = option(None, "Peak rate of the cell and projection (Adam).", above=0, maximum=1e3)
    word_rate: float | None = option(
        None, "Peak rate of word and class vectors (AdaGrad).", minimum=0, maximum=1e3
    )
    table_rate: float | None = option(None, "Peak rate of hashed features.", minimum=0, maximum=1e3)
    dropout: float | None = option(
        None, "Share of the network's inputs and outputs dropped.", minimum=0, maximum=0.9
    )
    feature_dropout: float = option(0.05, "Chance to drop a context and longer ones.", minimum=0, maximum=1)
    weight_decay: float | None = option(
        None, "Peak decay of the network's weights, in an epoch.", minimum=0, maximum=10
    )
    streams: int | None = option(
        None, "Places in the text that a batch reads at once.", minimum=1, maximum=4096
    )
    bptt: int = option(32, "Steps in a batch, through which errors pass back.", minimum=1, maximum=1024)
    shuffle: bool = option(True, "Shuffle in each epoch. Turn it off to keep the order from `lm select`.")
    subsample: float = option(
        1.0, "Share of TEXT, drawn afresh, in an epoch. In-domain text is used whole.", above=0, maximum=1
    )
    patience: int | None = option(
        None, "Validations without a gain before a last, quick fall of the rates.", minimum=1
    )
    sync_words: int | None = option(
        None,
        "Words that a thread learns before MPI ranks merge, or a checkpoint can be written.",
        minimum=1,
        maximum=1 << 24,
    )
    checkpoint_minutes: float = checkpoint_option()
    threads: int = threads_option()
    seed: int = seed_option()


FREE_ON_RESUMING = ("checkpoint_minutes", "threads")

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
