"""`loglin wer`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from loglin.cli.common import (
    PATH,
    json_option,
    options_from,
    report,
    writes,
)
from loglin.cli.score import cer_line, character_figures, dropped_words, figures, filter_options
from loglin.kaldi.formats import Format
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.scoring import tables
from loglin.scoring.bootstrap import Interval
from loglin.scoring.comparison import WerOptions, compute_wer
from loglin.scoring.report import SystemScores
from loglin.scoring.wer import Counts, sum_by_speaker


def _each(table: Mapping[str, Counts]) -> dict[str, object]:
    return {key: figures(counts) for key, counts in table.items()}


def _span(interval: Interval, sign: str = "") -> str:
    return f"95% interval [ {interval.low:{sign}.2f}, {interval.high:{sign}.2f} ]"


def _system_lines(
    system: SystemScores, speakers: Mapping[str, str] | None, per_utterance: bool, cer: bool
) -> Iterator[str]:
    alignments = system.scores.alignments() if speakers or per_utterance else {}
    if per_utterance:
        yield from tables.per_utterance(alignments)
    if speakers:
        yield from tables.per_speaker(alignments, speakers)
    yield from tables.summary(system.scores.total)
    yield _span(system.interval)
    if cer:
        yield cer_line(system.scores)


def _system_json(
    system: SystemScores, speakers: Mapping[str, str] | None, per_utterance: bool, cer: bool
) -> dict[str, object]:
    result = {**figures(system.scores.total), "interval": system.interval}
    if cer:
        result |= character_figures(system.scores)
    if speakers:
        result["speakers"] = _each(sum_by_speaker(system.scores.utterances, speakers))
    if per_utterance:
        result["utterances"] = _each(system.scores.utterances)
    return result


@click.command()
@click.argument("ref", type=PATH)
@click.argument("hyp", type=PATH)
@click.argument("hyp2", type=PATH, required=False)
@click.option("--utt2spk", type=PATH, help="Add each speaker's figures.")
@click.option("--per-utterance", is_flag=True, help="Add each utterance's alignment, or its figures in JSON.")
@click.option("--html", type=PATH, help="Write a report with the aligned errors, as one file.")
@filter_options
@options_from(WerOptions)
@json_option
@writes(html=Format.HTML)
def wer(
    ref: Path,
    hyp: Path,
    hyp2: Path | None,
    utt2spk: Path | None,
    per_utterance: bool,
    html: Path | None,
    unknown: str,
    keep_unknown: bool,
    ignore: tuple[str, ...],
    options: WerOptions,
    as_json: bool,
) -> None:
    """Measure the word error rate and its 95 % interval. With HYP2, test whether that system is better.

    Files hold lines of `utterance word word ...`. HYP and HYP2 may also be scored decode directories, which
    give the hypotheses at their chosen LM weight and penalty. The unknown word, in its usual spellings, is
    dropped. An utterance with no hypothesis counts as deletions.

    \b
    Example:
      loglin score data/dev exp/tri2b/graph exp/tri2b/decode_dev
      loglin wer data/dev/text exp/tri2b/decode_dev --utt2spk data/dev/utt2spk --html report.html
    """
    dropped = dropped_words({unknown, *USUAL_UNKNOWNS}, keep_unknown, ignore)
    systems, comparison, speakers = compute_wer(
        ref, hyp, hyp2, options, ignore=dropped, utt2spk=utt2spk, html=html
    )
    if as_json:
        result, *others = (_system_json(system, speakers, per_utterance, options.cer) for system in systems)
        if comparison:
            result |= {"second": others[0], "comparison": comparison._asdict()}
        report(result, as_json)
        return
    for system in systems:
        lines = "\n".join(_system_lines(system, speakers, per_utterance, options.cer))
        click.echo(f"{system.name}:\n{lines}\n" if comparison else lines)
    if comparison:
        click.echo(
            f"Second minus first: {comparison.difference:+.2f} points, {_span(comparison.interval, '+')}, "
            f"p = {comparison.p_value:.2g}\n"
            f"Probability that the second is better: {100 * comparison.probability_of_improvement:.2f} %"
        )
