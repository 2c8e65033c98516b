"""The options of training."""

from dataclasses import dataclass

from loglin.io.checkpoint import checkpoint_option
from loglin.lm.coverage import check_vocabulary_option
from loglin.lm.rnnme.architecture import CELLS, MAX_ORDER
from loglin.runtime.options import Options, option, seed_option, threads_option


@dataclass(frozen=True)
class ModelOptions(Options):
    """The cell and the sizes of an RNNME. None leaves a size to follow the amount of text.

    Examples
    --------
    >>> import loglin
    >>> loglin.RnnmeOptions(cell="sigmoid", hidden=100).hidden
    100
    """

    cell: str | None = option(
        None,
        "The network: lstm unless given; sigmoid is rnnlm's; none is maximum entropy alone.",
        choices=CELLS,
    )
    hidden: int | None = option(None, "Hidden units; 0 for no network.", minimum=0, maximum=16384)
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
    """How an RNNME is trained. None leaves a value to follow the amount of text.

    Examples
    --------
    >>> import loglin
    >>> loglin.RnnmeTrainingOptions(epochs=4, threads=1).epochs
    4
    """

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
        None, "Validations without a gain before a last, steep fall of the rates.", minimum=1
    )
    sync_words: int | None = option(
        None,
        "Words that a thread learns before MPI ranks merge, or a checkpoint can be written.",
        minimum=1,
        maximum=1 << 24,
    )
    checkpoint_minutes: float = checkpoint_option()
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()
    seed: int = seed_option()


FREE_ON_RESUMING = ("check_vocabulary", "checkpoint_minutes", "threads")
