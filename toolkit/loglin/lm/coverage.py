"""Refusing text that does not fit its vocabulary, from which any result would be wrong."""

import heapq
import math
import string
from collections.abc import Collection, Mapping
from typing import Any

from loglin.errors import InputError
from loglin.lm.protocol import LanguageModel
from loglin.lm.vocabulary import BEGIN_WORD, END_WORD, USUAL_UNKNOWNS
from loglin.runtime.options import option

SWITCH = "`check_vocabulary=False`"
MOST_MISCASED = 0.05  # of the tokens; sentence case makes about twice as many
MOST_INTEGERS = 0.8
FEWEST_INTEGERS = 3
FEWEST_MISCASED = 20  # tokens, where the vocabulary has both cases
ONE_CASE = 0.98  # of a vocabulary's words
DISCOUNT = 0.75  # a word that occurs once is little evidence: any vocabulary lacks rare words
_NOT_WORDS = frozenset((BEGIN_WORD, END_WORD, *USUAL_UNKNOWNS))

Words = Collection[str] | LanguageModel


def check_vocabulary_option() -> Any:
    """The field `check_vocabulary` of an Options class."""
    return option(True, "Refuse text that does not fit the vocabulary, such as text in another case.")


def require_coverage(
    source: object,
    counts: Mapping[str, int],
    vocabulary: Words,
    name: object = "the vocabulary",
    unknown: str | None = None,
    *,
    partial: bool = False,
) -> None:
    """Refuses the text `source`, whose words have these counts, if too many are not in the vocabulary `name`.

    Unknown tokens that the text itself holds count neither way. Unless it is in doubt, the vocabulary is
    only asked for words, not listed. A `partial` one may lack any words, so long as it spells them alike.
    """
    known: dict[str, int] = {}
    lacking: dict[str, int] = {}
    for word, count in counts.items():
        if count and word not in _NOT_WORDS and word != unknown:
            (known if word in vocabulary else lacking)[word] = count
    lacked = sum(lacking.values())
    tokens = lacked + sum(known.values())
    if lacked <= MOST_MISCASED * tokens:
        return
    cause = _likely_cause(lacking, tokens, vocabulary)
    if cause is None and not partial and _lacks_frequent_words(known, lacking, vocabulary):
        cause = "is it in the same language, case and spelling?"
    if cause:
        examples = ", ".join(heapq.nlargest(3, lacking, key=lacking.__getitem__))
        share = f"{100 * lacked / tokens:.0f} % of its words, such as {examples}, are not in {name}"
        raise InputError(source, f"{share}: {cause} ({SWITCH} accepts it as it is)")


def require_model_coverage(
    source: object, counts: Mapping[str, int], model: LanguageModel, partial: bool = False
) -> None:
    """The same for a model, and for each that it combines: one in another case would add nothing."""
    if len(model.parts) != 1:
        name = "the vocabulary of one of the models" if partial else "the model's vocabulary"
        name = f"the vocabulary of {model.path}" if model.path else name
        require_coverage(source, counts, model, name, model.unknown, partial=partial)
    for part in model.parts:
        require_model_coverage(source, counts, part, partial or len(model.parts) > 1)


def _listed(vocabulary: Words) -> list[str]:
    try:
        return list(vocabulary)
    except InputError:  # build_binary -v leaves the list out
        return []


def _likely_cause(lacking: Mapping[str, int], tokens: int, vocabulary: Words) -> str | None:
    """A cause that shows even in one sentence."""
    integers = sum(count for word, count in lacking.items() if word.isdigit())
    if integers >= max(FEWEST_INTEGERS, MOST_INTEGERS * tokens):
        return "they look like integer ids; turn them into words, as utils/int2sym.pl does"
    for case, convert in (("upper", str.upper), ("lower", str.lower)):
        miscased = sum(
            count
            for word, count in lacking.items()
            if (other := convert(word)) != word
            and (other in vocabulary or other.strip(string.punctuation) in vocabulary)
        )
        if miscased > MOST_MISCASED * tokens:
            # Where both cases are words, `Baker` is not a slip for `baker`.
            spelled = [convert(word) == word for word in _listed(vocabulary) if word[:1].isalpha()]
            if sum(spelled) >= ONE_CASE * len(spelled) or miscased > max(tokens / 2, FEWEST_MISCASED):
                return f"they are there in {case} case, so convert the text"
    return None


def _lacks_frequent_words(known: Mapping[str, int], lacking: Mapping[str, int], vocabulary: Words) -> bool:
    """Whether it lacks most of the words for which it has room, by more than chance explains.

    A shortlist lacks most tokens too, but has the text's most frequent words. Words come in bursts, so
    one weighs by the root of its count.
    """
    if sum(lacking.values()) <= sum(known.values()):
        return False
    counts = {**known, **lacking}
    frequent = heapq.nlargest(len(_listed(vocabulary)), counts, key=counts.__getitem__)
    missed = sum(math.sqrt(lacking[word]) - DISCOUNT for word in frequent if word in lacking)
    found = sum(math.sqrt(count) - DISCOUNT for count in known.values())
    return missed - 2 * found > 4 * math.sqrt(missed + found)
