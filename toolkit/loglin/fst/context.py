"""From phones to phones in context: the C of HCLG."""

from collections.abc import Container

from loglin.fst.hmm import EXIT, Context, Hmms
from loglin.kaldi.fst import Fst
from loglin.kernels.fst_context import compose

END = -1


def add_context(fst: Fst, hmms: Hmms, symbols: Container[int] = ()) -> Fst:
    """Replaces phones by their HMMs' labels, which are odd. The disambiguation `symbols` become even labels.

    A phone's HMM is laid down once its right context is known, so it lags behind the other labels.
    Contexts that have one HMM have one label.
    """
    centre = hmms.tree.centre
    histories: list[Context] = [(0,) * (hmms.tree.width - 1)]  # phone 0 is the edge of the utterance
    numbers = {histories[0]: 0}

    def step(number: int, label: int) -> tuple[int, int]:
        if label == 0 or label in symbols:
            return 2 * label, number
        if label == END and not any(histories[number][centre:]):
            return END, number
        context = (*histories[number], max(label, 0))
        if (following := numbers.setdefault(context[1:], len(histories))) == len(histories):
            histories.append(context[1:])
        # The first phone gets an empty HMM, not epsilon, which would hide whether a symbol came before it.
        return 2 * (hmms.entry(context) if context[centre] else EXIT) + 1, following

    return Fst.from_kernel(compose(fst, step))
