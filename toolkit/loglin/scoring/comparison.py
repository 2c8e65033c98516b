"""Files of hypotheses against a file of references, as `loglin wer` scores them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from loglin.io.files import PathLike, atomic_text
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file
from loglin.lm.coverage import check_vocabulary_option
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.runtime.options import option
from loglin.scoring.bootstrap import BootstrapOptions, Comparison, paired_bootstrap, wer_interval
from loglin.scoring.directory import reported_hypotheses
from loglin.scoring.report import SystemScores, html_report
from loglin.scoring.wer import check_shared_words, in_characters, read_speakers, read_transcripts, score


@dataclass(frozen=True)
class WerOptions(BootstrapOptions):
    """How `compute_wer` checks its files and draws its intervals."""

    check_vocabulary: bool = check_vocabulary_option()
    cer: bool = option(False, "Give the character error rate too. It ignores spaces.")


DEFAULTS = WerOptions()


class Compared(NamedTuple):
    systems: list[SystemScores]
    comparison: Comparison | None  # of the second system against the first
    speakers: dict[str, str] | None

    def __repr__(self) -> str:
        return f"<WER {' and '.join(f'{each.scores.total.wer:.2f}' for each in self.systems)}>"


def compute_wer(
    reference: PathLike,
    hypotheses: PathLike,
    second: PathLike | None = None,
    options: WerOptions = DEFAULTS,
    *,
    ignore: Collection[str] = USUAL_UNKNOWNS,
    utt2spk: PathLike | None = None,
    html: PathLike | None = None,
) -> Compared:
    """Compute the WER of one system or the paired test of two, as `loglin wer` does.

    Parameters
    ----------
    reference, hypotheses : str or Path
        Files of lines ``utterance word word ...``. An utterance with no hypothesis counts as deletions.
        A scored decode directory stands for the hypotheses at its chosen LM weight and penalty.
    second : str or Path, optional
        Another system's hypotheses, to compare with the first.
    options : WerOptions, optional
        The bootstrap's settings.
    ignore : collection of str
        Words to leave out of the WER; by default the usual spellings of the unknown word.
    utt2spk : str or Path, optional
        The speakers, for the report.
    html : str or Path, optional
        A report of the aligned errors to write.

    Returns
    -------
    Compared
        Its `systems` have each file's `scores` and 95 % `interval`, and `comparison` is the paired test.

    Examples
    --------
    >>> import loglin
    >>> loglin.compute_wer("data/dev/text", "data/dev/text").systems[0].scores.total.wer
    0.0
    """
    given = [Path(path) for path in (hypotheses, second) if path]
    paths = [reported_hypotheses(path) if path.is_dir() else path for path in given]
    if html:
        check_file(html, [Format.HTML], filter(None, [reference, *paths, utt2spk]))
    references = read_transcripts(reference, ignore)
    speakers = read_speakers(utt2spk, references) if utt2spk else None
    systems = []
    for path, name in zip(paths, _short_names(given), strict=True):
        heard = read_transcripts(path, ignore)
        scores = score(references, heard, path, check_vocabulary=options.check_vocabulary and not options.cer)
        if options.check_vocabulary and options.cer:
            check_shared_words(in_characters(references), in_characters(heard), path)
        systems.append(SystemScores(name, scores, wer_interval(scores.utterances, options)))
    comparison = None
    if second:
        comparison = paired_bootstrap(systems[0].scores.utterances, systems[1].scores.utterances, options)
    if html:
        with atomic_text(html) as file:
            file.write(html_report(systems, comparison, speakers))
    return Compared(systems, comparison, speakers)


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Without the directories that all have in common."""
    folders = [path.parent.parts for path in paths]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    return [str(Path(*path.parts[shared:])) for path in paths]
