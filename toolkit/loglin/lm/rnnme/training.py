"""Training: rounds of learning on threads, each followed by validation and a checkpoint."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np

from loglin.arrays import Longs
from loglin.checkpoint import claimed
from loglin.errors import InputError, LoglinError
from loglin.files import PathLike, is_stream
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.corpus import Corpus
from loglin.lm.rnnme.architecture import writable_copy
from loglin.lm.rnnme.checkpoints import Checkpoints, Position
from loglin.lm.rnnme.feed import Feed, pieces, tokens_in
from loglin.lm.rnnme.initial import initial_statistics, new_model
from loglin.lm.rnnme.model import NO_WORD, Rnnme
from loglin.lm.rnnme.options import ModelOptions, Plan, TrainingOptions
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.memory import require_memory
from loglin.parallel import ordered_map, run_workers
from loglin.progress import Progress, progress

logger = logging.getLogger(__name__)

ROUND_TOKENS = 20_000_000  # a longer epoch is validated and saved in parts
VALIDATION_TOKENS = 1 << 13
WARM_UP = 0.02  # of the run
BATCHES_PER_THREAD = 32  # in a round, at least: threads that take large steps at once undo each other
DIVERGED = math.log(2)  # a rise in the validation loss
LARGEST_LOSS = 100  # nats a word; NaN fails the same test
MOST_ROLLBACKS = 6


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
    start: PathLike | None = None,
    restart_if_changed: bool = False,
) -> Rnnme:
    """Trains a new model, or fine-tunes the one at `start`, and writes the best on `valid` to `output`.

    A run that was interrupted goes on from its checkpoint, if the text and the options are the same.
    If they are not, that is an error, unless `restart_if_changed` allows the checkpoint to be discarded.
    """
    output = Path(output)
    model_options, options = model_options or ModelOptions(), options or TrainingOptions()
    if is_stream(output):
        raise InputError(output, "is not a regular file, so a model cannot be written there")
    if not texts:
        raise LoglinError("there is no text to train on")
    if start is not None and (model_options != ModelOptions() or word_list is not None):
        raise LoglinError("--start fixes the vocabulary and the sizes, so no option may set them")
    base = None if start is None else Rnnme.load(start, unknown)
    unknown = base.unknown if base else unknown
    word_list = None if word_list is None else list(word_list)
    with claimed(output), ExitStack() as stack:
        validation = stack.enter_context(Corpus([valid], None, unknown, output.parent))
        corpora = [
            stack.enter_context(Corpus(paths, word_list, unknown, output.parent))
            for paths in (texts, in_domain)
            if paths
        ]
        if base is None:
            model = new_model(corpora, model_options, options.seed)
        else:
            require_memory(base.architecture.bytes, "this model")
            model = Rnnme(base.architecture, writable_copy(base.arrays), base.spellings, unknown)
        for corpus in (*corpora, validation):
            corpus.use(model.vocabulary)
        _warn_if_mostly_unknown(validation, valid)
        if base is not None:
            _warn_if_mostly_unknown(corpora[0], texts[0])
        feed = Feed(corpora, options.subsample, options.shuffle)
        Trainer(model, feed, validation, options, base is not None, output).run(restart_if_changed)
        return Rnnme.load(output, unknown)


def _warn_if_mostly_unknown(corpus: Corpus, name: PathLike) -> None:
    """Such a text gives a low perplexity that means nothing."""
    counts = corpus.vocabulary.counts
    share = counts[corpus.vocabulary.words.index(corpus.vocabulary.unknown)] / counts[1:].sum()
    if share > 0.5:
        logger.warning("%s: the model lacks %.0f %% of its words; is the case the same?", name, 100 * share)


class Trainer:
    """Learns in place, in the arrays of `model`."""

    def __init__(
        self,
        model: Rnnme,
        feed: Feed,
        validation: Corpus,
        options: TrainingOptions,
        fine_tuning: bool,
        output: Path,
    ) -> None:
        self.model, self.feed, self.validation, self.options = model, feed, validation, options
        self.plan = Plan.choose(options, model.architecture.hidden, feed.epoch_tokens, fine_tuning)
        self.parts = -(-feed.epoch_tokens // ROUND_TOKENS)  # rounds in an epoch
        self.statistics = initial_statistics(model, fine_tuning)
        self.learners = self._learners()
        self.lock = threading.Lock()
        self.first_loss = self._validate()
        # The first loss stands for the starting weights and the validation text.
        identity = repr((model.architecture, self.plan, feed.checksum, round(self.first_loss, 4)))
        self.checkpoints = Checkpoints(output, model, self.statistics, identity)
        self.position = Position(math.ceil(self.plan.epochs * self.parts), self.first_loss)
        if fine_tuning:
            self._record(self.first_loss)

    def _learners(self) -> list[kernel.Learner]:
        options, shapes = self.options, self.model.architecture.shapes
        batch = self.plan.streams * options.bptt
        threads = min(
            options.threads, max(1, self.feed.epoch_tokens // self.parts // (batch * BATCHES_PER_THREAD))
        )
        buffers = 4 * batch * (sum(shapes["cell"]) + 3 * shapes["start"][0]) + 20 * math.prod(shapes["cell"])
        largest_class = int(np.diff(self.model.arrays["class_start"]).max())
        buffers += 4 * largest_class * (3 * self.model.architecture.width + 640)
        needed = self.model.architecture.bytes + threads * buffers
        require_memory(needed, "training", "; lower --streams, --bptt or --threads")
        settings = self.plan.streams, options.bptt, self.plan.dropout, options.feature_dropout
        return [kernel.Learner(self.model.network, self.statistics, *settings) for _ in range(threads)]

    def run(self, restart_if_changed: bool) -> None:
        sizes = ", ".join(f"{name} {value}" for name, value in asdict(self.model.architecture).items())
        logger.info("%s; %g epochs of %s tokens", sizes, self.plan.epochs, f"{self.feed.epoch_tokens:,}")
        if self.checkpoints.can_resume(restart_if_changed):
            self.position = self.checkpoints.restore()
            logger.info("resuming after epoch %.4g", self.position.rounds / self.parts)
        while self.position.rounds_left:
            self.checkpoints.save(self.position)
            self._run_round()
        if not self.position.best_round:
            logger.warning("fine-tuning gained nothing on the validation text, so the weights are unchanged")
        self.checkpoints.finish(self.position)

    def _run_round(self) -> None:
        position, began = self.position, time.perf_counter()
        training_loss, tokens = self._learn_round()
        speed = tokens / (time.perf_counter() - began)
        loss = self._validate()
        # Overfitting also raises the validation loss, but not the training loss with it.
        worse = loss > min(self.first_loss, position.best_loss) + DIVERGED
        if (worse and training_loss > position.training_loss) or not loss + training_loss < LARGEST_LOSS:
            self._roll_back()
            return
        logger.info(
            "epoch %.4g: perplexity %.2f in training, %.2f on validation; %s words a second",
            min(position.rounds / self.parts, self.plan.epochs),
            math.exp(training_loss),
            math.exp(loss),
            f"{speed:,.0f}",
        )
        position.training_loss = training_loss
        self._record(loss)
        if position.rounds - position.best_round >= self.plan.patience and position.rounds_left > 1:
            logger.info("no gain in %d validations: the next round is the last", self.plan.patience)
            position.rounds_left = 1

    def _round_blocks(self) -> tuple[Longs, float]:
        """The text of the next round, and its share of what is left of the schedule."""
        epoch, part = divmod(self.position.rounds, self.parts)
        blocks = self.feed.epoch(self.options.seed, epoch)
        blocks = np.array_split(blocks, min(self.parts, len(blocks)))[part % len(blocks)]
        left = min(self.position.rounds_left, self.plan.epochs * self.parts - self.position.rounds)
        return (blocks[: math.ceil(left * len(blocks))], 1.0) if left < 1 else (blocks, 1 / left)

    def _learn_round(self) -> tuple[float, int]:
        """Returns the mean loss and the number of tokens."""
        position, streams = self.position, self.plan.streams
        blocks, share = self._round_blocks()
        tokens = tokens_in(blocks)
        stride = share * (1 - position.progress) / tokens
        waiting = iter(pieces(blocks, len(self.learners)))
        stop = threading.Event()

        def next_batch(size: float) -> tuple[float, int]:
            with self.lock:
                middle = position.progress + stride * size / 2
                position.progress += stride * size
                position.updates += 1
                bar.update(size)
                return min(middle / WARM_UP, 1 - middle) / 3**position.rollbacks, position.updates

        def work(worker: int) -> float:
            total = 0.0
            try:
                for piece in waiting:
                    ids = self.model.from_vocabulary(self.feed.read(piece))
                    length = -(-len(ids) // streams)
                    for step in range(0, length, self.options.bptt):
                        if stop.is_set() or not math.isfinite(total):
                            stop.set()
                            return total
                        factor, update = next_batch(len(ids) * min(self.options.bptt, length - step) / length)
                        rates, seed = self.plan.peak.scaled(factor), self.options.seed << 32 ^ update
                        total += self.learners[worker].learn(ids, step, rates, update, seed)[0]
            except BaseException:
                stop.set()
                raise
            return total

        bar: Progress[None]
        with progress(total=tokens, desc=f"epoch {position.rounds // self.parts + 1}", unit="words") as bar:
            loss = sum(run_workers(work, len(self.learners)))
        position.rounds += 1
        position.rounds_left -= 1
        position.tokens += tokens
        return loss / tokens, tokens

    def _validate(self) -> float:
        self.model.scoring_weights.refresh()
        blocks = map(self.model.from_vocabulary, self.validation.blocks(VALIDATION_TOKENS))
        scores = ordered_map(
            lambda ids: self.model.score_ids(ids)[ids != NO_WORD], blocks, self.options.threads
        )
        totals = np.sum([(block.sum(dtype=np.float64), len(block)) for block in scores], axis=0)
        return float(-totals[0] / totals[1])

    def _record(self, loss: float) -> None:
        self.model.notes = {"tokens_learned": self.position.tokens, "validation_perplexity": math.exp(loss)}
        if loss < self.position.best_loss:
            self.position.best_loss, self.position.best_round = loss, self.position.rounds

    def _roll_back(self) -> None:
        self.position = self.checkpoints.restore()
        self.learners = self._learners()  # their buffers may hold NaN
        self.position.rollbacks += 1
        if self.position.rollbacks <= MOST_ROLLBACKS:
            logger.warning("training diverged: back to the last checkpoint, with a third of the rates")
            return
        message = f"training diverged {self.position.rollbacks} times; lower the rates"
        if self.position.best_round:
            message += f". The best model so far is {self.checkpoints.model_path(self.position.best_round)}"
        else:
            self.checkpoints.remove()
        raise LoglinError(message)
