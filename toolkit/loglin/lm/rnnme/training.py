"""From text to a trained model: reading the inputs, finding a checkpoint, and handing both to the ranks."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from isal.isal_zlib import crc32

from loglin.errors import InputError, LoglinError
from loglin.io.checkpoint import checkpoint_directory, claimed, identity
from loglin.io.files import PathLike, is_stream
from loglin.io.store import checksum
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.corpus import Corpus, foreseen_tokens
from loglin.lm.rnnme.architecture import Architecture, writable_copy
from loglin.lm.rnnme.checkpoints import Checkpoints
from loglin.lm.rnnme.design import Design
from loglin.lm.rnnme.feed import Feed
from loglin.lm.rnnme.initial import new_model
from loglin.lm.rnnme.model import Rnnme
from loglin.lm.rnnme.needs import Room
from loglin.lm.rnnme.options import FREE_ON_RESUMING, ModelOptions, TrainingOptions
from loglin.lm.rnnme.trainer import Task, Trainer
from loglin.lm.vocabulary import DEFAULT_UNKNOWN, WordList, as_word_list
from loglin.runtime.ranks import mpi_ranks


@dataclass(frozen=True)
class _Inputs:
    texts: Sequence[PathLike]
    in_domain: Sequence[PathLike]
    valid: PathLike
    word_list: WordList | None
    unknown: str
    initial: PathLike | None
    model_options: ModelOptions
    options: TrainingOptions


def train(
    texts: Sequence[PathLike],
    valid: PathLike,
    output: PathLike,
    model_options: ModelOptions | None = None,
    options: TrainingOptions | None = None,
    *,
    word_list: Iterable[str] | None = None,
    unknown: str = DEFAULT_UNKNOWN,
    in_domain: Sequence[PathLike] = (),
    initial: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Rnnme:
    """Trains a new model, or fine-tunes the one at `initial`, and writes the best on `valid` to `output`.

    A run that was interrupted goes on from its checkpoint, if the text and the options are the same.
    If they are not, that is an error, unless `restart_if_changed` allows the checkpoint to be discarded.
    Under an MPI launcher all ranks call this, and they must share the directory of `output`.
    """
    output = Path(output)
    model_options, options = model_options or ModelOptions(), options or TrainingOptions()
    if is_stream(output):
        raise InputError(output, "is not a regular file, so a model cannot be written there")
    if not texts:
        raise LoglinError("there is no text to train on")
    if initial is not None and (model_options != ModelOptions() or word_list is not None):
        raise LoglinError("--initial fixes the vocabulary and the sizes, so no option may set them")
    word_list = as_word_list(word_list)
    inputs = _Inputs(texts, in_domain, valid, word_list, unknown, initial, model_options, options)
    with mpi_ranks() as ranks, ExitStack() as stack:
        room, checkpoints = Room(ranks, checkpoint_directory(output)), None
        if ranks.first:
            others = [*([initial] if initial else []), *(word_list.files if word_list else [])]
            check_file(output, [Format.RNNME], [*texts, *in_domain, valid, *others])
            stack.enter_context(claimed(output))
            model, task, checkpoints = _prepare(inputs, output, room, restart_if_changed, stack)
        if ranks.size > 1:
            shared = ranks.broadcast((model.outline(), task) if ranks.first else None)
            if shared and not ranks.first:
                room.require_memory(shared[0].architecture)
                model, task = shared[0].blank(), shared[1]
        Trainer(model, task, options, room, checkpoints).run()
        unknown = model.unknown
        del model  # before its file is opened and checked
    return Rnnme.load(output, unknown)


def _prepare(
    inputs: _Inputs, output: Path, room: Room, restart_if_changed: bool, stack: ExitStack
) -> tuple[Rnnme, Task, Checkpoints]:
    base = None if inputs.initial is None else Rnnme.load(inputs.initial, inputs.unknown)
    unknown = base.unknown if base else inputs.unknown
    tokens = foreseen_tokens([*inputs.texts, *inputs.in_domain])
    room.require(base.architecture if base else _least_sizes(inputs, tokens), tokens)

    def read(paths: Sequence[PathLike], word_list: WordList | None) -> Corpus:
        shared, check = room.ranks.size > 1, inputs.options.check_vocabulary
        return stack.enter_context(Corpus(paths, word_list, unknown, room.directory, shared, check))

    validation = read([inputs.valid], None)
    corpora = [read(paths, inputs.word_list) for paths in (inputs.texts, inputs.in_domain) if paths]
    if inputs.options.check_vocabulary:
        _require_coverage(inputs, corpora, validation, base)
    data = {
        "the text": corpora[0].digest,
        "the text of --in-domain": [corpus.digest for corpus in corpora[1:]],
        "the text of --valid": validation.digest,
        "the list of --vocab": inputs.word_list and crc32(encode("\n".join(inputs.word_list))),
        "the token of --unknown": unknown,
        "the model of --initial": base and list(map(checksum, base.arrays.values())),
    }
    checkpoints = Checkpoints(
        output, identity([inputs.model_options, inputs.options], data, FREE_ON_RESUMING)
    )
    if resumed := checkpoints.resumable_model(restart_if_changed):
        outline = Rnnme.load(resumed, unknown).outline()
        room.require(outline.architecture)
        model = outline.blank()
    elif base:
        model = Rnnme(base.architecture, writable_copy(base.arrays), base.spellings, unknown)
    else:
        model = new_model(corpora, inputs.model_options, inputs.options.seed, room.require)
    for corpus in (*corpora, validation):
        corpus.use(model.vocabulary)
    feed = Feed(corpora, inputs.options.subsample, inputs.options.shuffle)
    return model, Task(feed, validation, base is not None, resumed is not None), checkpoints


def _least_sizes(inputs: _Inputs, tokens: int) -> Architecture:
    """What is known before the text is read."""
    words = 1 if inputs.model_options.vocab_size else max(len(inputs.word_list or ()), 1)
    return Design.choose(inputs.model_options, max(tokens, 1), words).architecture(words, 1)


def _require_coverage(inputs: _Inputs, corpora: list[Corpus], validation: Corpus, base: Rnnme | None) -> None:
    """`Corpus` has already judged the training texts by a word list."""
    own = corpora[0].vocabulary
    if base:
        vocabulary, name, texts = base.vocabulary, str(inputs.initial), [*corpora, validation]
    elif inputs.word_list:
        vocabulary, name, texts = own, inputs.word_list.source, [validation]
    else:
        vocabulary, name, texts = own, "the training text", [*corpora[1:], validation]
    for text in texts:
        text.require_coverage(vocabulary.ids, name, vocabulary.unknown)
