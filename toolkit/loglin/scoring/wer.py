"""Word errors of hypotheses against references."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from loglin.errors import InputError, LoglinError
from loglin.io.files import PathLike
from loglin.io.text import read_keyed, word_set
from loglin.kaldi.data import read_utt2spk
from loglin.kernels import edit_distance
from loglin.lm.coverage import require_coverage

Words = Sequence[str]
Transcripts = Mapping[str, Words]

MAX_WORDS = 1 << 16  # in one utterance; its alignment then takes up to 1.6 GB
_NOT_SPELLED = re.compile(r"\[.*\]|<.*>|!SIL")  # what Kaldi's score_kaldi_cer.sh keeps whole
log = logging.getLogger(__name__)


class Counts(NamedTuple):
    """Of one utterance or of many. `words` are the reference's; `missing` utterances have no hypothesis."""

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0
    missing: int = 0

    @classmethod
    def of_edits(cls, edits: str, missing: bool = False) -> Counts:
        correct, inserted, deleted, substituted = map(edits.count, "CIDS")
        wrong = correct < len(edits)
        return cls(len(edits) - inserted, inserted, deleted, substituted, 1, int(wrong), int(missing))

    @classmethod
    def sum(cls, parts: Iterable[Counts]) -> Counts:
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def wer(self) -> float:
        """In percent. Errors against no reference words count as against one."""
        return 100 * self.errors / max(self.words, 1)


class Pair(NamedTuple):
    """One step of an alignment. `edit` is C, S, I or D; the side that has no word is None."""

    edit: str
    reference: str | None
    hypothesis: str | None


def _edits(reference: Words, hypothesis: Words, diagonal_first: bool) -> str:
    if max(len(reference), len(hypothesis)) > MAX_WORDS:
        raise LoglinError(
            f"an utterance of more than {MAX_WORDS:,} words or characters cannot be scored; split it"
        )
    return edit_distance.align(reference, hypothesis, diagonal_first)


def count_errors(reference: Words, hypothesis: Words | None) -> Counts:
    """Splits the errors as Kaldi's compute-wer does. With no hypothesis, every word is deleted."""
    return Counts.of_edits(_edits(reference, hypothesis or (), False), missing=hypothesis is None)


def align(reference: Words, hypothesis: Words, as_counted: bool = False) -> list[Pair]:
    """Pairs the words as Kaldi's align-text does, or else as `count_errors` does; they differ on ties."""
    said, heard = iter(reference), iter(hypothesis)
    return [
        Pair(edit, None if edit == "I" else next(said), None if edit == "D" else next(heard))
        for edit in _edits(reference, hypothesis, not as_counted)
    ]


def sum_by_speaker(counts: Mapping[str, Counts], speakers: Mapping[str, str]) -> dict[str, Counts]:
    groups = defaultdict(list)
    for key, utterance in counts.items():
        groups[speakers[key]].append(utterance)
    return {speaker: Counts.sum(groups[speaker]) for speaker in sorted(groups)}


@dataclass(frozen=True, repr=False)
class Scores:
    """One system on one set. `utterances` has the counts of every reference, in their order."""

    references: Transcripts
    hypotheses: Transcripts
    utterances: Mapping[str, Counts]

    def __repr__(self) -> str:
        return f"Scores({self.total})"

    @cached_property
    def total(self) -> Counts:
        return Counts.sum(self.utterances.values())

    @cached_property
    def characters(self) -> Scores:
        """The same by character, without spaces, so that its `total.wer` is the character error rate."""
        references, hypotheses = in_characters(self.references), in_characters(self.hypotheses)
        counts = {key: count_errors(said, hypotheses.get(key)) for key, said in references.items()}
        return Scores(references, hypotheses, counts)

    def alignments(self, as_counted: bool = False) -> dict[str, list[Pair]]:
        return {
            key: align(words, self.hypotheses.get(key, ()), as_counted)
            for key, words in self.references.items()
        }


def in_characters(transcripts: Transcripts) -> Transcripts:
    """Marks such as <unk> and [noise] count as one character."""
    return {
        key: [unit for word in words for unit in ([word] if _NOT_SPELLED.search(word) else word)]
        for key, words in transcripts.items()
    }


def _some(keys: Sequence[str]) -> str:
    return ", ".join(keys[:10]) + (f" and {len(keys) - 10} more" if len(keys) > 10 else "")


def check_utterances(references: Transcripts, keys: Collection[str], source: object) -> None:
    """Names the utterances that only one side has, and refuses two sides with none in common."""
    if not any(references.values()):
        raise LoglinError("the references have no words, so there is no error rate")
    missing = [key for key in references if key not in keys]
    if len(missing) == len(references):
        raise InputError(source, f"has none of the references' utterances, such as {missing[0]}")
    if missing:
        log.warning("%s: these have no hypothesis, and count as deletions: %s", source, _some(missing))
    if extra := [key for key in keys if key not in references]:
        log.warning("%s: these have no reference, and are not scored: %s", source, _some(extra))


def word_counts(transcripts: Iterable[Words]) -> Counter[str]:
    return Counter(chain.from_iterable(transcripts))


def check_shared_words(references: Transcripts, hypotheses: Transcripts, source: object) -> None:
    heard = word_counts(words for key, words in hypotheses.items() if key in references)
    require_coverage(
        source, heard, set(chain.from_iterable(references.values())), "the references' vocabulary"
    )


def score(
    references: Transcripts,
    hypotheses: Transcripts,
    source: object = "hypotheses",
    *,
    check_vocabulary: bool = True,
) -> Scores:
    """Scores word lists by utterance. `source` names the hypotheses in messages."""
    check_utterances(references, hypotheses, source)
    if check_vocabulary:
        check_shared_words(references, hypotheses, source)
    counts = {key: count_errors(words, hypotheses.get(key)) for key, words in references.items()}
    return Scores(references, hypotheses, counts)


def read_transcripts(path: PathLike, ignore: Collection[str] = ()) -> Transcripts:
    """Lines of `utterance word word ...`, without the words to ignore."""
    transcripts, dropped = read_keyed(path), word_set(ignore)
    for words in transcripts.values():
        if not dropped.isdisjoint(words):
            words[:] = [word for word in words if word not in dropped]
    return transcripts


def read_speakers(path: PathLike, utterances: Iterable[str]) -> dict[str, str]:
    """The speakers of these utterances, from a utt2spk file."""
    table = read_utt2spk(path)
    try:
        return {key: table[key] for key in utterances}
    except KeyError as error:
        raise InputError(path, f"lacks the utterance {error.args[0]}") from None
