"""Training: rounds of learning on threads, each followed by validation and a checkpoint."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from loglin import store
from loglin.arrays import Longs
from loglin.errors import InputError, LoglinError
from loglin.files import PathLike
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.corpus import Corpus
from loglin.lm.rnnme.architecture import require_memory, writable_copy
from loglin.lm.rnnme.feed import Feed, pieces, tokens_in
from loglin.lm.rnnme.initial import initial_statistics, new_model
from loglin.lm.rnnme.model import NO_WORD, Rnnme
from loglin.lm.rnnme.options import ModelOptions, Plan, TrainingOptions
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.parallel import ordered_map, run_workers
from loglin.progress import Progress, progress

logger = logging.getLogger(__name__)

CHECKPOINT = "rnnme checkpoint", 1
ROUND_TOKENS = 20_000_000  # a longer epoch is validated and saved in parts
VALIDATION_TOKENS = 1 << 13
WARM_UP = 0.02  # of the run
BATCHES_PER_THREAD = 32  # in a round, at least: threads that take large steps at once undo each other
DIVERGED = math.log(2)  # a rise in the validation loss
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
) -> Rnnme:
    """Trains a new model, or fine-tunes the one at `start`, and writes the best on `valid` to `output`.

    A run that was interrupted goes on from its checkpoint, if the text and the options are the same.
    """
    output, model_options, options = (
        Path(output),
        model_options or ModelOptions(),
        options or TrainingOptions(),
    )
    if output.exists() and not output.is_file():
        raise InputError(output, "is not a regular file, so a model cannot be written there")
    if start is not None and (model_options != ModelOptions() or word_list is not None):
        raise LoglinError("--start fixes the vocabulary and the sizes, so no option may set them")
    base = None if start is None else Rnnme.load(start, unknown)
    unknown = unknown if base is None else base.unknown
    word_list = None if word_list is None else list(word_list)
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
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
        feed = Feed(corpora, options.subsample, options.shuffle)
        Trainer(model, feed, validation, options, base is not None, output).run()
    return Rnnme.load(output, unknown)


@dataclass
class Position:
    """How far a run has come."""

    rounds_left: int
    rounds: int = 0
    progress: float = 0.0  # along the schedule of rates, from 0 to 1
    updates: int = 0
    tokens: int = 0
    best_loss: float = math.inf
    rounds_since_best: int = 0
    rollbacks: int = 0


class Trainer:
    """Keeps the latest state and the best model in OUTPUT.training/ until the run ends."""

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
        self.output, self.fine_tuning = output, fine_tuning
        self.plan = Plan.choose(options, model.architecture.hidden, feed.epoch_tokens, fine_tuning)
        self.directory = output.with_name(output.name + ".training")
        self.checkpoint, self.best = self.directory / "checkpoint", self.directory / "best.lm"
        self.parts = -(-feed.epoch_tokens // ROUND_TOKENS)  # rounds in an epoch
        self.position = Position(rounds_left=math.ceil(self.plan.epochs * self.parts))
        self.statistics = initial_statistics(model, fine_tuning)
        self.state = model.arrays | {f"{name} statistics": array for name, array in self.statistics.items()}
        self.learners = self._learners()
        self.lock = threading.Lock()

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

    def run(self) -> None:
        sizes = ", ".join(f"{name} {value}" for name, value in asdict(self.model.architecture).items())
        logger.info("%s; %g epochs of %s tokens", sizes, self.plan.epochs, f"{self.feed.epoch_tokens:,}")
        first_loss = self._validate()
        # The first loss stands for the starting weights and the validation text.
        self.identity = repr((self.model.architecture, self.plan, self.feed.checksum, round(first_loss, 4)))
        if not self._resume():
            if self.fine_tuning:
                self._keep_if_best(first_loss)
            self._save_checkpoint()
        while self.position.rounds_left:
            began = time.perf_counter()
            training_loss, tokens = self._learn_round()
            speed = tokens / (time.perf_counter() - began)
            loss = self._validate() if math.isfinite(training_loss) else math.nan
            if not loss < min(first_loss, self.position.best_loss) + DIVERGED * (
                1 + (self.position.rounds == 1)
            ):
                self._roll_back()
                continue
            logger.info(
                "epoch %.4g: perplexity %.2f in training, %.2f on validation; %s words a second",
                min(self.position.rounds / self.parts, self.plan.epochs),
                math.exp(training_loss),
                math.exp(loss),
                f"{speed:,.0f}",
            )
            self._keep_if_best(loss)
            if self.position.rounds_since_best >= self.plan.patience and self.position.rounds_left > 1:
                logger.info("no gain in %d validations: the next round is the last", self.plan.patience)
                self.position.rounds_left = 1
            if self.position.rounds_left:
                self._save_checkpoint()
        shutil.move(self.best, self.output.resolve())
        self._remove_directory()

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

    def _keep_if_best(self, loss: float) -> None:
        self.position.rounds_since_best += 1
        if loss < self.position.best_loss:
            self.position.best_loss, self.position.rounds_since_best = loss, 0
            self.model.notes = {
                "tokens_learned": self.position.tokens,
                "validation_perplexity": math.exp(loss),
            }
            self.model.save(self.best)

    def _save_checkpoint(self) -> None:
        header = {"identity": self.identity, "position": asdict(self.position)}
        store.save(self.checkpoint, *CHECKPOINT, header, self.state)

    def _resume(self) -> bool:
        if not self.checkpoint.exists():
            return False
        stored = store.load(self.checkpoint, *CHECKPOINT)
        if stored.header["identity"] != self.identity:
            logger.warning("%s is from other text or options, so training starts afresh", self.checkpoint)
            return False
        self._restore(stored)
        logger.info("resuming after epoch %.4g", self.position.rounds / self.parts)
        return True

    def _restore(self, stored: store.Stored) -> None:
        self.position = Position(**stored.header["position"])
        for name, array in self.state.items():
            array[...] = stored.arrays[name]

    def _roll_back(self) -> None:
        self._restore(store.load(self.checkpoint, *CHECKPOINT))
        self.learners = self._learners()  # their buffers may hold NaN
        self.position.rollbacks += 1
        if self.position.rollbacks > MOST_ROLLBACKS:
            kept = f"; the best model so far is {self.best}" if self.position.best_loss < math.inf else ""
            if not kept:
                self._remove_directory()
            raise LoglinError(f"training diverged {self.position.rollbacks} times; lower the rates{kept}")
        logger.warning("training diverged: back to the last checkpoint, with a third of the rates")
        self._save_checkpoint()

    def _remove_directory(self) -> None:
        shutil.rmtree(self.directory)
