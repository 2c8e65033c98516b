"""The training loop: rounds of learning, each followed by validation and a checkpoint."""

import logging
import math
import time
from collections import deque
from dataclasses import asdict, dataclass
from itertools import islice
from typing import cast

import numpy as np

from loglin.errors import LoglinError
from loglin.io.checkpoint import CheckpointTimer
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.corpus import TextCorpus
from loglin.lm.rnnme.architecture import Architecture
from loglin.lm.rnnme.checkpoints import RoundCheckpoints, TrainingState
from loglin.lm.rnnme.defaults import Hyperparameters, LearningRates
from loglin.lm.rnnme.initial import initial_statistics
from loglin.lm.rnnme.model import NO_WORD, Rnnme
from loglin.lm.rnnme.options import TrainingOptions
from loglin.lm.rnnme.replicas import Replicas
from loglin.lm.rnnme.resources import require_training_memory, thread_bytes
from loglin.lm.rnnme.training_text import CHUNK_TOKENS, TrainingText, chunks, tokens_in
from loglin.lm.rnnme.workers import RateSchedule, Workers
from loglin.runtime.arrays import Longs
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import Progress, progress
from loglin.runtime.ranks import Ranks

log = logging.getLogger(__name__)

ROUND_TOKENS = 20_000_000  # a longer epoch is validated and saved in parts
MODEL_BYTES_A_TOKEN = 64  # a large model has longer rounds, so that saving it stays a small part of one
VALIDATION_TOKENS = 1 << 13
WARM_UP = 0.02  # of the run
BATCHES_PER_THREAD = 32  # in a round, at least: threads that take large steps at once undo each other
MERGES_IN_AN_EPOCH = 32  # at least, while that leaves a batch between them
DIVERGED = math.log(2)  # a rise in the validation loss
LARGEST_LOSS = 100  # nats per word; NaN fails the same test
MOST_ROLLBACKS = 6


def rounds_per_epoch(tokens: int, sizes: Architecture) -> int:
    return -(-tokens // max(ROUND_TOKENS, sizes.bytes // MODEL_BYTES_A_TOKEN))


def tokens_between_merges(epoch_tokens: int, threads: int, batch: int) -> int:
    """For each of the threads of all ranks."""
    return min(max(epoch_tokens // (threads * MERGES_IN_AN_EPOCH), batch), CHUNK_TOKENS)


@dataclass(frozen=True)
class TrainingJob:
    """What the first rank has prepared for all."""

    text: TrainingText
    validation: TextCorpus
    fine_tuning: bool
    resuming: bool


class TrainingLoop:
    """Learns in place, in the arrays of `model`. All ranks see the same losses, and so decide alike."""

    state: TrainingState

    def __init__(
        self,
        model: Rnnme,
        job: TrainingJob,
        options: TrainingOptions,
        ranks: Ranks,
        checkpoints: RoundCheckpoints | None,
    ) -> None:
        self.model, self.job, self.options, self.checkpoints = model, job, options, checkpoints
        self.ranks = ranks
        sizes, tokens = model.architecture, job.text.epoch_tokens
        self.settings = Hyperparameters.choose(options, sizes.hidden, tokens, job.fine_tuning)
        self.epoch_rounds = rounds_per_epoch(tokens, sizes)
        batch = self.settings.streams * options.bptt
        useful_threads = max(1, tokens // self.epoch_rounds // (batch * BATCHES_PER_THREAD * ranks.size))
        self.threads = min(useful_threads, *ranks.gather(ranks.threads(options.threads)))
        self.all_threads = self.threads * ranks.size
        usual = tokens_between_merges(tokens, self.all_threads, batch) if ranks.size > 1 else CHUNK_TOKENS
        self.chunk_tokens = options.sync_words or usual
        largest_class = int(np.diff(model.arrays["class_start"]).max())
        require_training_memory(sizes, ranks, self.threads * thread_bytes(sizes, batch, largest_class))
        self.statistics = initial_statistics(model, job.fine_tuning)
        self.replicas = None
        if ranks.size > 1:
            self.replicas = Replicas(model.weights, self.statistics, ranks, self.threads)
        self.workers = self._new_workers()
        self.checkpoint_timer = CheckpointTimer(options.checkpoint_minutes)
        self.merging_seconds = 0.0  # in this round, waiting for other ranks included

    def _new_workers(self) -> Workers:
        seed = (self.options.seed + 0x9E3779B9 * self.ranks.rank) % 2**32
        touched = self.replicas.touched_in_table if self.replicas else None
        model, text, streams, bptt = self.model, self.job.text, self.settings.streams, self.options.bptt
        arguments = streams, bptt, self.settings.dropout, self.options.feature_dropout, touched
        learners = [kernel.Learner(model.network, self.statistics, *arguments) for _ in range(self.threads)]
        return Workers(learners, lambda chunk: model.from_vocabulary(text.read(chunk)), streams, bptt, seed)

    def run(self) -> None:
        sizes = ", ".join(f"{name} {value}" for name, value in asdict(self.model.architecture).items())
        log.info("%s; %g epochs of %s tokens", sizes, self.settings.epochs, f"{self.job.text.epoch_tokens:,}")
        if self.job.resuming:
            self._restore()
            within = self.state.blocks_done and self.state.blocks_done / len(self._round_blocks()[0])
            log.info("resuming after epoch %.4g", (self.state.rounds + within) / self.epoch_rounds)
        else:
            self._begin()
        while self.state.rounds_left:
            self._run_round()
            if self.state.rounds_left:
                self._save()
        if not self.state.best_round:
            log.warning("fine-tuning gained nothing on the validation text, so the weights are unchanged")
        if self.checkpoints:
            self.checkpoints.finish(self.model, self.state)

    def _begin(self) -> None:
        if self.replicas:
            self.replicas.synchronise()
        loss = self._validate()
        self.state = TrainingState(math.ceil(self.settings.epochs * self.epoch_rounds), loss, loss)
        if self.job.fine_tuning:
            self._record(loss)
        self._save()

    def _save(self) -> None:
        if self.checkpoints:
            began = time.perf_counter()
            with self.checkpoint_timer.writing():
                self.checkpoints.save(self.model, self.statistics, self.state)
            if (seconds := time.perf_counter() - began) > 1:
                log.info("wrote a checkpoint in %.1f s", seconds)

    def _restore(self) -> None:
        restored = self.checkpoints and self.checkpoints.restore(self.model, self.statistics)
        self.state = cast(TrainingState, self.ranks.broadcast(restored))
        if self.replicas:
            self.replicas.synchronise()

    def _run_round(self) -> None:
        state, began, sent = self.state, time.perf_counter(), self.ranks.sent
        self.merging_seconds = 0
        training_loss, tokens = self._learn_round()
        seconds = time.perf_counter() - began
        loss = self._validate()
        # Overfitting also raises the validation loss, but not the training loss with it.
        worse = loss > min(state.first_loss, state.best_loss) + DIVERGED
        if (worse and training_loss > state.training_loss) or not loss + training_loss < LARGEST_LOSS:
            self._roll_back()
            return
        merging = f" on {self.ranks.size} ranks, which merged {(self.ranks.sent - sent) / 1e6:,.1f} MB"
        log.info(
            "epoch %.4g: perplexity %.2f in training, %.2f on validation; %s words per second%s",
            min(state.rounds / self.epoch_rounds, self.options.epochs or math.inf),
            math.exp(training_loss),
            math.exp(loss),
            f"{tokens / seconds:,.0f}",
            f"{merging} in {self.merging_seconds:.2f} s" if self.replicas else "",
        )
        state.training_loss = training_loss
        self._record(loss)
        if state.rounds - state.best_round >= self.settings.patience and state.rounds_left > 1:
            log.info("no gain in %d validations: the next round is the last", self.settings.patience)
            state.rounds_left = 1

    def _round_blocks(self) -> tuple[Longs, float]:
        """The text of the next round, and its share of what is left of the schedule."""
        epoch, part = divmod(self.state.rounds, self.epoch_rounds)
        blocks = self.job.text.epoch(self.options.seed, epoch)
        blocks = np.array_split(blocks, min(self.epoch_rounds, len(blocks)))[part % len(blocks)]
        # A run of the default length keeps the one that it began with, which another version may have chosen.
        most = (self.options.epochs or math.inf) * self.epoch_rounds - self.state.rounds
        left = min(self.state.rounds_left, most)
        return (blocks[: math.ceil(left * len(blocks))], 1.0) if left < 1 else (blocks, 1 / left)

    def _learn_round(self) -> tuple[float, int]:
        """Returns the round's mean loss, and the tokens learned now, which are fewer if it was resumed."""
        state = self.state
        blocks, share = self._round_blocks()
        tokens, earlier = tokens_in(blocks), tokens_in(blocks[: state.blocks_done])
        if not earlier:
            state.stride = share * (1 - state.progress) / tokens
        queue = deque(chunks(blocks, self.all_threads, self.chunk_tokens, state.blocks_done))

        def rate_schedule(size: float) -> tuple[LearningRates, int]:
            size *= self.ranks.size  # the others learn as much meanwhile
            middle = state.progress + state.stride * size / 2
            state.progress += state.stride * size
            state.updates += 1
            bar.update(size)
            factor = max(min(middle / WARM_UP, 1 - middle), 0) / 3**state.rollbacks
            return self.settings.peak.scaled(factor), state.updates

        bar: Progress[None]
        epoch = f"epoch {state.rounds // self.epoch_rounds + 1}"
        with progress(total=tokens, done=earlier, desc=epoch, unit="words") as bar:
            while queue and math.isfinite(state.summed_loss):
                if self.replicas:
                    loss, due = self._learn_and_merge(queue, rate_schedule, self.replicas)
                else:
                    loss, due = self.workers.learn(queue, rate_schedule, self.checkpoint_timer.due), True
                state.summed_loss += loss
                if due and queue and math.isfinite(loss):
                    state.blocks_done = len(blocks) - sum(map(len, queue))
                    self._save()
        mean_loss, state.summed_loss, state.blocks_done = state.summed_loss / tokens, 0.0, 0
        state.rounds += 1
        state.rounds_left -= 1
        state.tokens += tokens
        return mean_loss, tokens - earlier

    def _learn_and_merge(
        self, queue: deque[Longs], rate_schedule: RateSchedule, replicas: Replicas
    ) -> tuple[float, bool]:
        """A chunk for each thread of each rank. Returns their loss, and whether a checkpoint is due."""
        state, before = self.state, self.state.progress
        taken = [queue.popleft() for _ in range(min(self.all_threads, len(queue)))]
        loss = self.workers.learn(deque(taken[self.ranks.rank :: self.ranks.size]), rate_schedule)
        began = time.perf_counter()
        reports = self.ranks.gather((loss, state.updates, self.checkpoint_timer.due()))
        losses, updates, due = zip(*reports, strict=True)
        state.progress = before + state.stride * sum(map(tokens_in, taken))
        state.updates = max(updates)
        replicas.merge()
        self.merging_seconds += time.perf_counter() - began
        return sum(losses), due[0]

    def _validate(self) -> float:
        self.model.scoring_weights.refresh()
        own = islice(self.job.validation.blocks(VALIDATION_TOKENS), self.ranks.rank, None, self.ranks.size)
        scores = ordered_map(
            lambda ids: self.model.score_ids(ids)[ids != NO_WORD],
            map(self.model.from_vocabulary, own),
            self.ranks.threads(self.options.threads),
        )
        totals = sum((np.array([block.sum(dtype=np.float64), len(block)]) for block in scores), np.zeros(2))
        self.ranks.sum(totals)
        return float(-totals[0] / totals[1])

    def _record(self, loss: float) -> None:
        self.model.notes = {"tokens_learned": self.state.tokens, "validation_perplexity": math.exp(loss)}
        if loss < self.state.best_loss:
            self.state.best_loss, self.state.best_round = loss, self.state.rounds

    def _roll_back(self) -> None:
        if self.checkpoints:
            self.checkpoints.remove_partial()
        self._restore()
        self.workers = self._new_workers()  # its buffers may hold NaN
        self.state.rollbacks += 1
        if self.state.rollbacks <= MOST_ROLLBACKS:
            log.warning("training diverged, so the round is repeated at a third of the learning rates")
            return
        message = f"training diverged {self.state.rollbacks} times; lower the learning rates"
        if self.checkpoints and self.state.best_round:
            message += f". The best model so far is {self.checkpoints.model_path(self.state.best_round)}"
        elif self.checkpoints:
            self.checkpoints.remove()
        raise LoglinError(message)
