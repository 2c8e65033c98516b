"""What a run keeps in OUTPUT.training/ until it ends.

`round-N.lm` is the model after N rounds; the latest and the best are kept. `optimiser` has the rest of the
state at the start of the present round, to which a run that diverges returns. `partial` is from within it.
"""

import math
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from loglin.io import store
from loglin.io.checkpoint import Identity, checked_header, checkpoint_directory, is_same_run
from loglin.io.files import atomic_path
from loglin.lm.rnnme.architecture import Arrays
from loglin.lm.rnnme.model import KIND, VERSION, Rnnme

OPTIMISER = "rnnme optimiser", 1
PARTIAL = "rnnme within a round", 1


@dataclass
class TrainingState:
    """How far a run has come."""

    rounds_left: int
    first_loss: float  # on validation, before training
    training_loss: float  # in the last round
    rounds: int = 0
    progress: float = 0.0  # along the schedule of rates, from 0 to 1
    updates: int = 0
    tokens: int = 0
    best_loss: float = math.inf
    best_round: int = 0
    rollbacks: int = 0
    # Within the present round:
    blocks_done: int = 0
    summed_loss: float = 0.0
    stride: float = 0.0  # the progress that a token makes


class RoundCheckpoints:
    """Of several ranks, only the first has these."""

    def __init__(self, output: Path, identity: Identity) -> None:
        self._output, self._identity = output, identity
        self.directory = checkpoint_directory(output)
        self._optimiser, self._partial = self.directory / "optimiser", self.directory / "partial"

    def model_path(self, round_number: int) -> Path:
        return self.directory / f"round-{round_number}.lm"

    def resumable_model(self, restart_if_changed: bool) -> Path | None:
        """The latest model of an earlier run of the same command. What another run left is removed."""
        if self._optimiser.exists():
            header = checked_header(self._optimiser, *OPTIMISER)
            rounds, best_round = header["position"]["rounds"], header["position"]["best_round"]
            may_discard = restart_if_changed or not (
                rounds or self._partial.exists()
            )  # it has learned nothing
            if is_same_run(self.directory, header["identity"], self._identity, may_discard):
                for number in {rounds, best_round}:  # the best may not be needed until the very end
                    checked_header(self.model_path(number), KIND, VERSION)
                if self._partial.exists():
                    checked_header(self._partial, *PARTIAL, "Remove it to resume from the start of its round")
                return self.model_path(rounds)
        self.remove()
        return None

    def save(self, model: Rnnme, statistics: Arrays, state: TrainingState) -> None:
        """The optimiser's file names the models, so it is written after the new one and before the old go."""
        if state.blocks_done:
            store.save(self._partial, *PARTIAL, asdict(state), model.weights | _prefixed(statistics))
            return
        model.save(self.model_path(state.rounds))
        header = {"identity": self._identity, "position": asdict(state)}
        store.save(self._optimiser, *OPTIMISER, header, _prefixed(statistics))
        self.remove_partial()
        for path in self._models() - {self.model_path(state.rounds), self.model_path(state.best_round)}:
            path.unlink()

    def remove_partial(self) -> None:
        self._partial.unlink(missing_ok=True)

    def restore(self, model: Rnnme, statistics: Arrays) -> TrainingState:
        optimiser = store.load(self._optimiser, *OPTIMISER)
        state = TrainingState(**optimiser.header["position"])
        latest = store.load(self.model_path(state.rounds), KIND, VERSION)
        model.notes, stored = latest.header["notes"], latest.arrays | optimiser.arrays
        if self._partial.exists():
            partial = store.load(self._partial, *PARTIAL)
            if partial.header["rounds"] == state.rounds:  # or else a kill kept it from being removed
                state, stored = TrainingState(**partial.header), partial.arrays
        for name, array in (model.weights | _prefixed(statistics)).items():
            array[...] = stored[name]
        return state

    def finish(self, model: Rnnme, state: TrainingState) -> None:
        """The checkpoint stays whole until the output is."""
        if state.best_round == state.rounds:
            model.save(self._output)
        else:
            with atomic_path(self._output) as scratch:
                shutil.copyfile(self.model_path(state.best_round), scratch)
        self.remove()

    def remove(self) -> None:
        for path in (self._optimiser, self._partial, *self._models()):
            path.unlink(missing_ok=True)

    def _models(self) -> set[Path]:
        return set(self.directory.glob("round-*.lm"))


def _prefixed(statistics: Arrays) -> Arrays:
    """Statistics have the names of their weights."""
    return {f"statistics of {name}": array for name, array in statistics.items()}
