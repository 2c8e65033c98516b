"""What a run keeps in OUTPUT.training/ until it ends: the latest model, the best one and the optimiser."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from loglin import store
from loglin.checkpoint import checkpoint_directory
from loglin.errors import InputError
from loglin.lm.rnnme.architecture import Arrays
from loglin.lm.rnnme.model import KIND, VERSION, Rnnme

logger = logging.getLogger(__name__)

OPTIMISER = "rnnme optimiser", 1


@dataclass
class Position:
    """How far a run has come."""

    rounds_left: int
    training_loss: float  # in the last round
    rounds: int = 0
    progress: float = 0.0  # along the schedule of rates, from 0 to 1
    updates: int = 0
    tokens: int = 0
    best_loss: float = math.inf
    best_round: int = 0
    rollbacks: int = 0


class Checkpoints:
    """`identity` stands for the text and the options, which a resumed run must share."""

    def __init__(self, output: Path, model: Rnnme, statistics: Arrays, identity: str) -> None:
        self._output, self._model, self._statistics, self._identity = output, model, statistics, identity
        self._directory = checkpoint_directory(output)
        self._optimiser = self._directory / "optimiser"

    def model_path(self, round_number: int) -> Path:
        return self._directory / f"round-{round_number}.lm"

    def can_resume(self, restart_if_changed: bool) -> bool:
        """What another run has learned is given up only if the user says so."""
        if not self._optimiser.exists():
            return False
        header = store.load(self._optimiser, *OPTIMISER).header
        if header["identity"] == self._identity:
            return True
        if header["position"]["rounds"] and not restart_if_changed:
            cause = "holds an unfinished run with other text or options. Repeat that command to resume it"
            raise InputError(self._directory, f"{cause}, or add --restart-if-changed to discard it")
        logger.warning("%s is from other text or options, so training starts afresh", self._directory)
        self.remove()
        return False

    def save(self, position: Position) -> None:
        """The optimiser's file names the models, so it is written after the new one and before the old go."""
        self._model.save(self.model_path(position.rounds))
        header = {"identity": self._identity, "position": asdict(position)}
        store.save(self._optimiser, *OPTIMISER, header, self._statistics)
        self._remove_models(but={self.model_path(position.rounds), self.model_path(position.best_round)})

    def restore(self) -> Position:
        optimiser = store.load(self._optimiser, *OPTIMISER)
        position = Position(**optimiser.header["position"])
        model = store.load(self.model_path(position.rounds), KIND, VERSION)
        self._model.notes = model.header["notes"]
        for arrays, stored in ((self._statistics, optimiser), (self._model.arrays, model)):
            for name, array in arrays.items():
                array[...] = stored.arrays[name]
        return position

    def finish(self, position: Position) -> None:
        """The checkpoint stays whole until the output is."""
        is_best = position.best_round == position.rounds
        best = (
            self._model if is_best else Rnnme.load(self.model_path(position.best_round), self._model.unknown)
        )
        best.save(self._output)
        self.remove()

    def remove(self) -> None:
        self._optimiser.unlink(missing_ok=True)
        self._remove_models(but=set())

    def _remove_models(self, but: set[Path]) -> None:
        for path in set(self._directory.glob("round-*.lm")) - but:
            path.unlink()
