"""Dynamic evaluation: the model goes on learning from the text that it has scored."""

from collections.abc import Iterable, Iterator, Sequence

from loglin.errors import LoglinError
from loglin.kernels.simd import rnnme as kernel
from loglin.lm.rnnme.defaults import LearningRates
from loglin.lm.rnnme.initial import initial_statistics
from loglin.lm.rnnme.model import Rnnme
from loglin.runtime.arrays import Floats
from loglin.runtime.memory import require_memory

RATES = LearningRates(dense=1e-4, rows=0.15, table=0.05, decay=0)
STEPS = 64


def adapting_scores(model: Rnnme, sentences: Iterable[Sequence[str]], rate: float = 1.0) -> Iterator[Floats]:
    """The natural log probabilities of each sentence's words and </s>, given all sentences before it.

    A sentence is learned, by a copy of the model, only after it is scored. `rate` scales the usual rates.
    """
    if not 0 <= rate <= 10:
        raise LoglinError(f"the learning rate of dynamic evaluation must be from 0 to 10, not {rate}")
    require_memory(model.architecture.bytes, "a copy of the model")
    model = model.writable_copy()
    learner = kernel.Learner(model.network, initial_statistics(model, trained=True), 1, STEPS, 0, 0)
    rates, updates = RATES.scaled(rate), 0
    for sentence in sentences:
        ids = model.numbering(sentence)
        yield model.score_ids(ids)
        for step in range(0, len(ids), STEPS):
            updates += 1
            learner.learn(ids, step, rates, updates, 0)
        model.scoring_weights.refresh()
