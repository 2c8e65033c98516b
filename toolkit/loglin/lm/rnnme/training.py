"""From text to a trained model: reading the inputs, finding a checkpoint, and handing both to the ranks."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

from loglin.errors import InputError, LoglinError
from loglin.io.checkpoint import checkpoint_directory, claimed, identity
from loglin.io.files import PathLike, as_paths, is_stream
from loglin.io.store import checksum
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import TextCorpus, estimate_tokens
from loglin.lm.rnnme.checkpoints import RoundCheckpoints
from loglin.lm.rnnme.defaults import choose_architecture
from loglin.lm.rnnme.initial import new_model
from loglin.lm.rnnme.loop import TrainingJob, TrainingLoop
from loglin.lm.rnnme.model import Rnnme
from loglin.lm.rnnme.options import FREE_ON_RESUMING, ModelOptions, TrainingOptions
from loglin.lm.rnnme.resources import require_resources, require_training_memory
from loglin.lm.rnnme.training_text import TrainingText
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, WordList, WordSource, as_word_list
from loglin.runtime.ranks import Ranks, mpi_ranks


class _Inputs(NamedTuple):
    texts: Sequence[PathLike]
    in_domain: Sequence[PathLike]
    valid: PathLike
    word_list: WordList | None
    unknown: str
    initial: PathLike | None
    model_options: ModelOptions
    options: TrainingOptions


def train(
    texts: PathLike | Sequence[PathLike],
    valid: PathLike,
    output: PathLike,
    model_options: ModelOptions | None = None,
    options: TrainingOptions | None = None,
    *,
    word_list: WordSource | None = None,
    unknown: str = DEFAULT_UNKNOWN,
    in_domain: PathLike | Sequence[PathLike] = (),
    initial: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Rnnme:
    """Train an RNNME, or fine-tune one, and write the model that is best on the validation text.

    A run that was interrupted goes on from its checkpoint, if the text and the options are the same.
    Under an MPI launcher all ranks call this, and they must share the directory of `output`.

    Parameters
    ----------
    texts : path or list of paths
        Text with one sentence per line, plain or compressed.
    valid : path
        The validation text, which picks the best model.
    output : path
        The model's file. Checkpoints go in a directory beside it.
    model_options : RnnmeOptions, optional
        The cell and the sizes. By default they follow the amount of text.
    options : RnnmeTrainingOptions, optional
        Epochs, learning rates and threads.
    word_list : path or list of str, optional
        The words to keep, or a file of them such as words.txt. By default, all of the text's.
    unknown : str, default "<unk>"
        The token that stands for all other words.
    in_domain : path or list of paths, optional
        More text, which `options.subsample` leaves whole.
    initial : path, optional
        A model to fine-tune, keeping its words and sizes.
    restart_if_changed : bool, default False
        Discard an unfinished run that had other text or options, which is otherwise an error.

    Returns
    -------
    Rnnme
        The model that was written.

    Examples
    --------
    >>> import loglin
    >>> sizes, options = loglin.RnnmeOptions(hidden=16), loglin.RnnmeTrainingOptions(epochs=1)
    >>> model = loglin.train_rnnme("lm/train.txt.gz", "lm/dev.txt", "small.lm", sizes, options)
    >>> model.architecture.hidden
    16
    """
    output, texts, in_domain = Path(output), as_paths(texts), as_paths(in_domain)
    model_options, options = model_options or ModelOptions(), options or TrainingOptions()
    if is_stream(output):
        raise InputError(output, "is not a regular file, so a model cannot be written there")
    if not texts:
        raise LoglinError("there is no text to train on")
    if initial is not None and (model_options != ModelOptions() or word_list is not None):
        raise LoglinError("`initial` fixes the vocabulary and the sizes, so no option may set them")
    with mpi_ranks() as ranks, ExitStack() as stack:
        checkpoints = None
        if ranks.first:
            words = as_word_list(word_list)
            others = [*([initial] if initial else []), *(words.files if words else [])]
            check_file(output, [Format.RNNME], [*texts, *in_domain, valid, *others])
            stack.enter_context(claimed(output))
            inputs = _Inputs(texts, in_domain, valid, words, unknown, initial, model_options, options)
            model, job, checkpoints = _prepare(inputs, output, ranks, restart_if_changed, stack)
        if ranks.size > 1:
            shared = ranks.broadcast((model.without_weights(), job) if ranks.first else None)
            if shared and not ranks.first:
                skeleton, job = shared
                require_training_memory(skeleton.architecture, ranks)
                model = skeleton.with_zero_weights()
        TrainingLoop(model, job, options, ranks, checkpoints).run()
        unknown = model.unknown
        del model  # before its file is opened and checked
    return Rnnme.load(output, unknown)


def _prepare(
    inputs: _Inputs, output: Path, ranks: Ranks, restart_if_changed: bool, stack: ExitStack
) -> tuple[Rnnme, TrainingJob, RoundCheckpoints]:
    """The first rank's work: reads the texts, and makes the model that training starts or goes on from."""
    texts, in_domain, valid, word_list, unknown, initial, model_options, options = inputs
    directory = checkpoint_directory(output)
    require = partial(require_resources, ranks, directory)
    tokens = estimate_tokens([*texts, *in_domain])
    if base := None if initial is None else Rnnme.load(initial, unknown):
        unknown, least_sizes = base.unknown, base.architecture
    else:  # what is known before the text is read
        words = len(word_list) if word_list and not model_options.vocab_size else 1
        least_sizes = choose_architecture(replace(model_options, classes=1), max(tokens, 1), words)
    require(least_sizes, tokens)

    def read(paths: Sequence[PathLike], words: WordList | None) -> TextCorpus:
        corpus = TextCorpus(paths, words, unknown, directory, ranks.size > 1, options.check_vocabulary)
        return stack.enter_context(corpus)

    validation = read([valid], None)
    corpora = [read(paths, word_list) for paths in (texts, in_domain) if paths]
    if options.check_vocabulary:
        _require_coverage(inputs, corpora, validation, base)
    data = {  # checkpoints store these names
        "the text": corpora[0].digest,
        "the text of --in-domain": [corpus.digest for corpus in corpora[1:]],
        "the text of --valid": validation.digest,
        "the list of --vocab": word_list and crc32(encode("\n".join(word_list))),
        "the token of --unknown": unknown,
        "the model of --initial": base and list(map(checksum, base.arrays.values())),
    }
    checkpoints = RoundCheckpoints(output, identity([model_options, options], data, FREE_ON_RESUMING))
    if resumed := checkpoints.resumable_model(restart_if_changed):
        skeleton = Rnnme.load(resumed, unknown).without_weights()
        require(skeleton.architecture)
        model = skeleton.with_zero_weights()
    else:
        model = base.writable_copy() if base else new_model(corpora, model_options, options.seed, require)
    for corpus in (*corpora, validation):
        corpus.use(model.vocabulary)
    text = TrainingText(corpora, options.subsample, options.shuffle)
    return model, TrainingJob(text, validation, base is not None, resumed is not None), checkpoints


def _require_coverage(
    inputs: _Inputs, corpora: list[TextCorpus], validation: TextCorpus, base: Rnnme | None
) -> None:
    """`TextCorpus` has already checked the training texts against a word list."""
    own = corpora[0].vocabulary
    if base:
        vocabulary, name, texts = base.vocabulary, str(inputs.initial), [*corpora, validation]
    elif inputs.word_list:
        vocabulary, name, texts = own, inputs.word_list.source, [validation]
    else:
        vocabulary, name, texts = own, "the training text", [*corpora[1:], validation]
    for text in texts:
        text.require_coverage(vocabulary.ids, name, vocabulary.unknown)
