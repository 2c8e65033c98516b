"""Telling from the references that a words.txt is not the lattices' own.

A word list that has gained or lost a word spells every later id as its neighbour. The hypotheses then match
the references at a shift of the ids, word after word. Confusions between words do that for an id or two.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from loglin.errors import InputError
from loglin.kaldi.symbols import SymbolTable

UTTERANCES, WORDS = 300, 100  # how many are read, and how many words of each
SHIFTS = 3  # the commonest, which are tried
LEAST_LEAD = 8  # of the ids that match only when shifted over those that match as they are, in one range


def check_word_ids(
    best: Mapping[str, Sequence[int]], references: Mapping[str, Sequence[str]], symbols: SymbolTable
) -> None:
    """`best` has the word ids of each utterance's best path."""
    pairs = [
        (
            set(best[key][:WORDS]),
            {symbols.ids[word] for word in references[key][:WORDS] if word in symbols.ids},
        )
        for key in islice((key for key in best if key in references), UTTERANCES)
    ]
    shifts = Counter(
        right - found for ours, theirs in pairs for found in ours - theirs for right in theirs - ours
    )
    for shift, _ in shifts.most_common(SHIFTS):
        gains: dict[int, list[int]] = defaultdict(list)
        for ours, theirs in pairs:
            for found in ours:
                gains[found].append((found + shift in theirs) - (found in theirs))
        run: list[int] = []
        lead = 0
        for found in sorted(gains):
            # An id that is mostly not helped counts against, or chance would add up where all are wrong.
            if 2 * sum(gains[found]) > len(gains[found]):
                lead += 1
                run.append(found)
            elif (lead := lead - 1) <= 0:
                lead, run = 0, []
            if lead >= LEAST_LEAD:
                raise InputError(
                    symbols.source,
                    f"is not the lattices' word list: their id {found} stands for "
                    f"{symbols.words[found + shift]!r} in the references, and {len(run) - 1} ids before it "
                    f"are also off by {shift}; give the words.txt of their graph, or `check_words=False`",
                )
