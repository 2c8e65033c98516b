"""Scores as text, in the layouts of Kaldi's compute-wer and of its wer_details files."""

from collections import Counter
from collections.abc import Iterator, Mapping

from loglin.io.text import encode
from loglin.scoring.wer import Counts, Pair, sum_by_speaker

Alignments = Mapping[str, list[Pair]]

GAP = "***"
EDIT_NAMES = {"C": "correct", "D": "deletion", "I": "insertion", "S": "substitution"}
SPEAKER_COLUMNS = ("#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err")


def wer_line(counts: Counts, name: str = "WER") -> str:
    return (
        f"%{name} {counts.wer:.2f} [ {counts.errors} / {counts.words}, {counts.insertions} ins, "
        f"{counts.deletions} del, {counts.substitutions} sub ]{' [PARTIAL]' if counts.missing else ''}"
    )


def summary(counts: Counts) -> Iterator[str]:
    wrong, sentences = counts.wrong_sentences, counts.sentences
    yield wer_line(counts)
    yield f"%SER {100 * wrong / sentences:.2f} [ {wrong} / {sentences} ]"
    yield f"Scored {sentences} sentences, {counts.missing} not present in hyp."


def _edits(pairs: list[Pair]) -> str:
    return "".join(pair.edit for pair in pairs)


def per_utterance(alignments: Alignments) -> Iterator[str]:
    for key, pairs in alignments.items():
        said, heard = [pair.reference or GAP for pair in pairs], [pair.hypothesis or GAP for pair in pairs]
        widths = list(map(max, map(len, said), map(len, heard), strict=True))
        edits = _edits(pairs)
        for name, row in ("ref", said), ("hyp", heard), ("op ", edits):
            # An odd space goes to the left of the word.
            cells = [
                (cell + " " * ((width - len(cell)) // 2)).rjust(width)
                for cell, width in zip(row, widths, strict=True)
            ]
            yield f"{key} {name}  {'  '.join(cells)}"
        yield f"{key} #csid {' '.join(str(edits.count(edit)) for edit in 'CSID')}"


def per_speaker(alignments: Alignments, speakers: Mapping[str, str]) -> Iterator[str]:
    utterances = {key: Counts.of_edits(_edits(pairs)) for key, pairs in alignments.items()}
    rows = [*sum_by_speaker(utterances, speakers).items(), ("SUM", Counts.sum(utterances.values()))]
    width = max(15, *(len(name) for name, _ in rows))

    def line(name: str, kind: str, *cells: object) -> str:
        return f"{name:{width}} {kind:3} " + " ".join(f"{cell:>10}" for cell in cells)

    yield line("SPEAKER", "id", *SPEAKER_COLUMNS)
    for name, counts in rows:
        correct = counts.words - counts.substitutions - counts.deletions
        words = (correct, counts.substitutions, counts.insertions, counts.deletions, counts.errors)
        yield line(name, "raw", counts.sentences, counts.words, *words, counts.wrong_sentences)
        if counts.words:
            rates = [100 * count / counts.words for count in words]
            rates.append(100 * counts.wrong_sentences / counts.sentences)
            yield line(name, "sys", counts.sentences, counts.words, *(f"{rate:.2f}" for rate in rates))


def operations(alignments: Alignments) -> Iterator[str]:
    """Every pair of words with its count: by kind, then the commonest first."""
    counted = Counter(pair for pairs in alignments.values() for pair in pairs)
    rows = [
        (EDIT_NAMES[pair.edit], count, pair.reference or GAP, pair.hypothesis or GAP)
        for pair, count in counted.items()
    ]
    rows.sort(key=lambda row: (row[0], -row[1], encode(row[2]), encode(row[3])))
    width = min(16, max(len(word) for row in rows for word in row[2:]))
    digits = len(str(max(counted.values())))
    for name, count, said, heard in rows:
        yield f"{name:14}{said:>{width}}    {heard:>{width}}    {count:{digits}}"
