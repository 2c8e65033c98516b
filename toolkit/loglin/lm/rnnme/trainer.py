"""Rounds of learning, each followed by validation and a checkpoint, on one rank or several."""

import logging
import math
import time
from collections import deque
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np

from loglin.errors import LoglinError
from loglin.io.checkpoint import CheckpointTimer
from loglin.lm.corpus import Corpus
from loglin.lm.rnnme.architecture import Architecture
from loglin.lm.rnnme.checkpoints import Checkpoints, Position
from loglin.lm.rnnme.design import Plan, Rates
from loglin.lm.rnnme.feed import PIECE_TOKENS, Feed, pieces, tokens_in
from loglin.lm.rnnme.initial import initial_statistics
from loglin.lm.rnnme.model import NO_WORD, Rnnme
from loglin.lm.rnnme.needs import Room, thread_bytes
from loglin.lm.rnnme.options import TrainingOptions
from loglin.lm.rnnme.replicas import Replicas
from loglin.lm.rnnme.team import Pace, Team
from loglin.runtime.arrays import Longs
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import Progress, progress

log = logging.getLogger(__name__)

ROUND_TOKENS = 20_000_000  # a longer epoch is validated and saved in parts
MODEL_BYTES_A_TOKEN = 64  # a large model has longer rounds, so that saving it stays a small part of one
VALIDATION_TOKENS = 1 << 13
WARM_UP = 0.02  # of the run
BATCHES_PER_THREAD = 32  # in a round, at least: threads that take large steps at once undo each other
MERGES_IN_AN_EPOCH = 32  # at least, while that leaves a batch between them
DIVERGED = math.log(2)  # a rise in the validation loss
LARGEST_LOSS = 100  # nats a word; NaN fails the same test
MOST_ROLLBACKS = 6


def rounds_in_an_epoch(tokens: int, sizes: Architecture) -> int:
    return -(-tokens // max(ROUND_TOKENS, sizes.bytes // MODEL_BYTES_A_TOKEN))


def tokens_between_merges(epoch_tokens: int, threads: int, batch: int) -> int:
    """For each of the threads of all ranks."""
    return min(max(epoch_tokens // (threads * MERGES_IN_AN_EPOCH), batch), PIECE_TOKENS)


@dataclass(frozen=True)
class Task:
    """What the first rank has prepared for all."""

    feed: Feed
    validation: Corpus
    fine_tuning: bool
    resuming: bool


class Trainer:
    """Learns in place, in the arrays of `model`. All ranks see the same losses, and so decide alike."""

    position: Position

    def __init__(
        self, model: Rnnme, task: Task, options: TrainingOptions, room: Room, checkpoints: Checkpoints | None
    ) -> None:
        self.model, self.task, self.options, self.checkpoints = model, task, options, checkpoints
        self.ranks = ranks = room.ranks
        sizes, tokens = model.architecture, task.feed.epoch_tokens
        self.plan = Plan.choose(options, sizes.hidden, tokens, task.fine_tuning)
        self.parts = rounds_in_an_epoch(tokens, sizes)
        batch = self.plan.streams * options.bptt
        useful = max(1, tokens // self.parts // (batch * BATCHES_PER_THREAD * ranks.size))
        self.threads = min(useful, *ranks.gather(ranks.threads(options.threads)))
        self.workers = self.threads * ranks.size
        usual = tokens_between_merges(tokens, self.workers, batch) if ranks.size > 1 else PIECE_TOKENS
        self.piece_tokens = options.sync_words or usual
        largest_class = int(np.diff(model.arrays["class_start"]).max())
        room.require_memory(sizes, self.threads * thread_bytes(sizes, batch, largest_class))
        self.statistics = initial_statistics(model, task.fine_tuning)
        self.replicas = (
            Replicas(model.weights, self.statistics, ranks, self.threads) if ranks.size > 1 else None
        )
        self.team = self._new_team()
        self.schedule = CheckpointTimer(options.checkpoint_minutes)
        self.merging_seconds = 0.0  # in this round, waiting for other ranks included

    def _new_team(self) -> Team:
        seed = (self.options.seed + 0x9E3779B9 * self.ranks.rank) % 2**32
        touched = self.replicas.touched_in_table if self.replicas else None
        return Team(self.model, self.statistics, self.task.feed, self.plan, self.threads, seed, touched)

    def run(self) -> None:
        sizes = ", ".join(f"{name} {value}" for name, value in asdict(self.model.architecture).items())
        log.info("%s; %g epochs of %s tokens", sizes, self.plan.epochs, f"{self.task.feed.epoch_tokens:,}")
        if self.task.resuming:
            self._restore()
            within = self.position.blocks_done and self.position.blocks_done / len(self._round_blocks()[0])
            log.info("resuming after epoch %.4g", (self.position.rounds + within) / self.parts)
        else:
            self._begin()
        while self.position.rounds_left:
            self._run_round()
            if self.position.rounds_left:
                self._save()
        if not self.position.best_round:
            log.warning("fine-tuning gained nothing on the validation text, so the weights are unchanged")
        if self.checkpoints:
            self.checkpoints.finish(self.model, self.position)

    def _begin(self) -> None:
        if self.replicas:
            self.replicas.broadcast_array()
        loss = self._validate()
        self.position = Position(math.ceil(self.plan.epochs * self.parts), loss, loss)
        if self.task.fine_tuning:
            self._record(loss)
        self._save()

    def _save(self) -> None:
        if self.checkpoints:
            began = time.perf_counter()
            with self.schedule.writing():
                self.checkpoints.save(self.model, self.statistics, self.position)
            if (seconds := time.perf_counter() - began) > 1:
                log.info("wrote a checkpoint in %.1f s", seconds)

    def _restore(self) -> None:
        position = self.checkpoints.restore(self.model, self.statistics) if self.checkpoints else None
        position = self.ranks.broadcast(position)
        assert position
        self.position = position
        if self.replicas:
            self.replicas.broadcast_array()

    def _run_round(self) -> None:
        position, began, sent = self.position, time.perf_counter(), self.ranks.sent
        self.merging_seconds = 0
        training_loss, tokens = self._learn_round()
        seconds = time.perf_counter() - began
        loss = self._validate()
        # Overfitting also raises the validation loss, but not the training loss with it.
        worse = loss > min(position.first_loss, position.best_loss) + DIVERGED
        if (worse and training_loss > position.training_loss) or not loss + training_loss < LARGEST_LOSS:
            self._roll_back()
            return
        merging = f" on {self.ranks.size} ranks, which merged {(self.ranks.sent - sent) / 1e6:,.1f} MB"
        log.info(
            "epoch %.4g: perplexity %.2f in training, %.2f on validation; %s words a second%s",
            min(position.rounds / self.parts, self.plan.epochs),
            math.exp(training_loss),
            math.exp(loss),
            f"{tokens / seconds:,.0f}",
            f"{merging} in {self.merging_seconds:.2f} s" if self.replicas else "",
        )
        position.training_loss = training_loss
        self._record(loss)
        if position.rounds - position.best_round >= self.plan.patience and position.rounds_left > 1:
            log.info("no gain in %d validations: the next round is the last", self.plan.patience)
            position.rounds_left = 1

    def _round_blocks(self) -> tuple[Longs, float]:
        """The text of the next round, and its share of what is left of the schedule."""
        epoch, part = divmod(self.position.rounds, self.parts)
        blocks = self.task.feed.epoch(self.options.seed, epoch)
        blocks = np.array_split(blocks, min(self.parts, len(blocks)))[part % len(blocks)]
        left = min(self.position.rounds_left, self.plan.epochs * self.parts - self.position.rounds)
        return (blocks[: math.ceil(left * len(blocks))], 1.0) if left < 1 else (blocks, 1 / left)

    def _learn_round(self) -> tuple[float, int]:
        """Returns the round's mean loss, and the tokens learned now, which are fewer if it was resumed."""
        position = self.position
        blocks, share = self._round_blocks()
        tokens, earlier = tokens_in(blocks), tokens_in(blocks[: position.blocks_done])
        if not earlier:
            position.stride = share * (1 - position.progress) / tokens
        waiting = deque(pieces(blocks, self.workers, self.piece_tokens, position.blocks_done))

        def pace(size: float) -> tuple[Rates, int]:
            size *= self.ranks.size  # the others learn as much meanwhile
            middle = position.progress + position.stride * size / 2
            position.progress += position.stride * size
            position.updates += 1
            bar.update(size)
            factor = max(min(middle / WARM_UP, 1 - middle), 0) / 3**position.rollbacks
            return self.plan.peak.scaled(factor), position.updates

        bar: Progress[None]
        epoch = f"epoch {position.rounds // self.parts + 1}"
        with progress(total=tokens, done=earlier, desc=epoch, unit="words") as bar:
            while waiting and math.isfinite(position.summed_loss):
                if self.replicas:
                    loss, due = self._learn_and_merge(waiting, pace, self.replicas)
                else:
                    loss, due = self.team.learn(waiting, pace, self.schedule.due), True
                position.summed_loss += loss
                if due and waiting and math.isfinite(loss):
                    position.blocks_done = len(blocks) - sum(map(len, waiting))
                    self._save()
        mean_loss, position.summed_loss, position.blocks_done = position.summed_loss / tokens, 0.0, 0
        position.rounds += 1
        position.rounds_left -= 1
        position.tokens += tokens
        return mean_loss, tokens - earlier

    def _learn_and_merge(self, waiting: deque[Longs], pace: Pace, replicas: Replicas) -> tuple[float, bool]:
        """A piece for each thread of each rank. Returns their loss, and whether a checkpoint is due."""
        position, before = self.position, self.position.progress
        taken = [waiting.popleft() for _ in range(min(self.workers, len(waiting)))]
        loss = self.team.learn(deque(taken[self.ranks.rank :: self.ranks.size]), pace)
        began = time.perf_counter()
        losses, updates, due = zip(
            *self.ranks.gather((loss, position.updates, self.schedule.due())), strict=True
        )
        position.progress = before + position.stride * sum(map(tokens_in, taken))
        position.updates = max(updates)
        replicas.merge()
        self.merging_seconds += time.perf_counter() - began
        return sum(losses), due[0]

    def _validate(self) -> float:
        self.model.scoring_weights.refresh()
        own = islice(self.task.validation.blocks(VALIDATION_TOKENS), self.ranks.rank, None, self.ranks.size)
        scores = ordered_map(
            lambda ids: self.model.score_ids(ids)[ids != NO_WORD],
            map(self.model.from_vocabulary, own),
            self.ranks.threads(self.options.threads),
        )
        totals = sum((np.array([block.sum(dtype=np.float64), len(block)]) for block in scores), np.zeros(2))
        self.ranks.sum(totals)
        return float(-totals[0] / totals[1])

    def _record(self, loss: float) -> None:
        self.model.notes = {"tokens_learned": self.position.tokens, "validation_perplexity": math.exp(loss)}
        if loss < self.position.best_loss:
            self.position.best_loss, self.position.best_round = loss, self.position.rounds

    def _roll_back(self) -> None:
        if self.checkpoints:
            self.checkpoints.forget_partial()
        self._restore()
        self.team = self._new_team()  # its buffers may hold NaN
        self.position.rollbacks += 1
        if self.position.rollbacks <= MOST_ROLLBACKS:
            log.warning("training diverged: back to the start of the round, with a third of the rates")
            return
        message = f"training diverged {self.position.rollbacks} times; lower the rates"
        if self.checkpoints and self.position.best_round:
            message += f". The best model so far is {self.checkpoints.model_path(self.position.best_round)}"
        elif self.checkpoints:
            self.checkpoints.remove()
        raise LoglinError(message)
