"""`loglin score` and `loglin wer`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import click

from loglin.cli.common import (
    PATH,
    Command,
    ignore_option,
    json_option,
    options_from,
    report,
    unknown_option,
    writes,
)
from loglin.kaldi.formats import Format
from loglin.lm.vocabulary import USUAL_UNKNOWNS
from loglin.scoring import tables
from loglin.scoring.bootstrap import Interval
from loglin.scoring.comparison import WerOptions, compare_files
from loglin.scoring.directory import score_directory
from loglin.scoring.report import System
from loglin.scoring.sweep import SweepOptions, unknown_words
from loglin.scoring.wer import Counts, sum_by_speaker


def filter_options(command: Command) -> Command:
    keep = click.option("--keep-unknown", is_flag=True, help="Score the unknown word instead of dropping it.")
    return unknown_option(keep(ignore_option(command)))


def _dropped(unknown: Iterable[str], keep_unknown: bool, ignore: Iterable[str]) -> set[str]:
    return {*ignore} if keep_unknown else {*ignore, *unknown}


def _figures(counts: Counts) -> dict[str, object]:
    return {"wer": counts.wer, "errors": counts.errors, **counts._asdict()}


def _each(table: Mapping[str, Counts]) -> dict[str, object]:
    return {key: _figures(counts) for key, counts in table.items()}


@click.command()
@click.argument("data", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("decode_dir", type=PATH)
@options_from(SweepOptions)
@click.option(
    "--tuned-on",
    type=PATH,
    metavar="DECODE_DIR",
    help="Report the setting chosen there, not the best one here.",
)
@click.option(
    "--hold-out-speakers",
    is_flag=True,
    help="With no dev set: report each speaker at the others' best setting.",
)
@filter_options
@json_option
def score(
    data: Path,
    graph_dir: Path,
    decode_dir: Path,
    options: SweepOptions,
    tuned_on: Path | None,
    hold_out_speakers: bool,
    unknown: str,
    keep_unknown: bool,
    ignore: tuple[str, ...],
    as_json: bool,
) -> None:
    """Sweep the LM weight and the penalty over DECODE_DIR/lat.*.gz, and write score_kaldi.sh's files there.

    The unknown word is dropped: that of GRAPH_DIR/oov.txt or, with no such file, its usual spellings,
    such as <unk> and <OOV>. An utterance with no lattice counts as deletions.

    \b
    Example:
      loglin score data/dev exp/tri2b/graph exp/loglin/decode_dev
      loglin score data/test exp/tri2b/graph exp/loglin/decode_test --tuned-on exp/loglin/decode_dev
    """
    if tuned_on and hold_out_speakers:
        raise click.UsageError("give --tuned-on or --hold-out-speakers, not both")
    dropped = _dropped({unknown, *unknown_words(graph_dir)}, keep_unknown, ignore)
    scored = score_directory(
        data,
        graph_dir,
        decode_dir,
        options,
        ignore=dropped,
        tuned_on=tuned_on,
        hold_out_speakers=hold_out_speakers,
    )
    if not as_json:
        click.echo(scored.line)
        return
    result = {**_figures(scored.scores.total), "interval": scored.interval, **scored.setting._asdict()}
    result["hypotheses"] = str(scored.hypotheses)
    if scored.speaker_settings:
        result["speaker_settings"] = scored.speaker_settings
    report(result, as_json)


def _span(interval: Interval, sign: str = "") -> str:
    return f"95% interval [ {interval.low:{sign}.2f}, {interval.high:{sign}.2f} ]"


def _system_lines(system: System, speakers: Mapping[str, str] | None, per_utterance: bool) -> Iterator[str]:
    alignments = system.scores.alignments() if speakers or per_utterance else {}
    if per_utterance:
        yield from tables.per_utterance(alignments)
    if speakers:
        yield from tables.per_speaker(alignments, speakers)
    yield from tables.summary(system.scores.total)
    yield _span(system.interval)


def _system_json(
    system: System, speakers: Mapping[str, str] | None, per_utterance: bool
) -> dict[str, object]:
    result = {**_figures(system.scores.total), "interval": system.interval}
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
    """Word error rate with its 95 % interval; with HYP2, a paired bootstrap of HYP2 against HYP.

    Files hold lines of `utterance word word ...`. The unknown word, in its usual spellings, is dropped
    from all of them. An utterance with no hypothesis counts as deletions.

    \b
    Example:
      loglin lattice best-path ark:exp/tri2b/decode_dev/lat.1.gz ark,t:hyp.txt --words data/lang/words.txt
      loglin wer data/dev/text hyp.txt --utt2spk data/dev/utt2spk --html report.html
    """
    dropped = _dropped({unknown, *USUAL_UNKNOWNS}, keep_unknown, ignore)
    systems, comparison, speakers = compare_files(
        ref, hyp, hyp2, options, ignore=dropped, utt2spk=utt2spk, html=html
    )
    if as_json:
        result, *others = (_system_json(system, speakers, per_utterance) for system in systems)
        if comparison:
            result |= {"second": others[0], "comparison": comparison._asdict()}
        report(result, as_json)
        return
    for system in systems:
        lines = "\n".join(_system_lines(system, speakers, per_utterance))
        click.echo(f"{system.name}:\n{lines}\n" if comparison else lines)
    if comparison:
        click.echo(
            f"Second minus first: {comparison.difference:+.2f} points, {_span(comparison.interval, '+')}, "
            f"p = {comparison.p_value:.2g}\n"
            f"Probability that the second is better: {100 * comparison.probability_of_improvement:.2f} %"
        )
