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
        "The type of network. sigmoid is rnnlm's, and none is maximum entropy alone. [default: lstm]",
        choices=CELLS,
    )
    hidden: int | None = option(None, "The hidden size. 0 leaves the network out.", minimum=0, maximum=16384)
    projection: int | None = option(
        None,
        "The embedding size. For the sigmoid cell, it is the size of rnnlm's compression layer.",
        minimum=0,
        maximum=16384,
    )
    window: int | None = option(
        None,
        "The number of previous words that a feed-forward network sees. [default: 4]",
        minimum=1,
        maximum=MAX_ORDER,
    )
    vocab_size: int | None = option(None, "Keep only this many of the most frequent words.", minimum=1)
    classes: int | None = option(
        None, "The number of word classes in the output layer.", minimum=1, maximum=8192
    )
    class_method: str | None = option(
        None,
        "How words are put into classes. [default: clustering; frequency for sigmoid]",
        choices=("clustering", "frequency"),
    )
    order: int | None = option(
        None, "The order of the hashed n-gram features. 0 leaves them out.", minimum=0, maximum=MAX_ORDER
    )
    table: float | None = option(None, "The hash size, in millions of slots.", minimum=0, maximum=1e9)
    min_count: int | None = option(
        None, "Give hashed features only to contexts seen at least this often.", minimum=1, maximum=255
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
        None, "The number of epochs. The learning rates fall to 0 over them.", above=0, maximum=1e5
    )
    rate: float | None = option(
        None, "The peak learning rate of the cell and the projection (Adam).", above=0, maximum=1e3
    )
    word_rate: float | None = option(
        None, "The peak learning rate of the word and class embeddings (AdaGrad).", minimum=0, maximum=1e3
    )
    table_rate: float | None = option(
        None, "The peak learning rate of the hashed features (SGD).", minimum=0, maximum=1e3
    )
    dropout: float | None = option(
        None, "The dropout probability of the network's inputs and outputs.", minimum=0, maximum=0.9
    )
    feature_dropout: float = option(
        0.05, "The probability of dropping a hashed context and all longer ones.", minimum=0, maximum=1
    )
    weight_decay: float | None = option(
        None, "The network's weight decay per epoch, at the peak learning rate.", minimum=0, maximum=10
    )
    streams: int | None = option(
        None, "The batch size: the number of sequences that are read side by side.", minimum=1, maximum=4096
    )
    bptt: int = option(32, "The number of steps of backpropagation through time.", minimum=1, maximum=1024)
    shuffle: bool = option(True, "Shuffle in each epoch. Turn it off to keep the order from `lm select`.")
    subsample: float = option(
        1.0,
        "Train each epoch on a fresh random share of the text. In-domain text is used whole.",
        above=0,
        maximum=1,
    )
    patience: int | None = option(
        None, "Stop early after this many validations without a gain, and one last round.", minimum=1
    )
    sync_words: int | None = option(
        None,
        "The words that each thread trains on between MPI merges. Checkpoints wait for a merge too.",
        minimum=1,
        maximum=1 << 24,
    )
    checkpoint_minutes: float = checkpoint_option()
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()
    seed: int = seed_option()


FREE_ON_RESUMING = ("check_vocabulary", "checkpoint_minutes", "threads")
