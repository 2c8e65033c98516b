"""`loglin score`, and the options that it shares with `wer`."""

from collections.abc import Iterable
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
)
from loglin.scoring import tables
from loglin.scoring.directory import score_directory
from loglin.scoring.sweep import SweepOptions, unknown_words
from loglin.scoring.wer import Counts, Scores


def filter_options(command: Command) -> Command:
    keep = click.option("--keep-unknown", is_flag=True, help="Score the unknown word instead of dropping it.")
    return unknown_option(keep(ignore_option(command)))


def dropped_words(unknown: Iterable[str], keep_unknown: bool, ignore: Iterable[str]) -> set[str]:
    return {*ignore} if keep_unknown else {*ignore, *unknown}


def figures(counts: Counts) -> dict[str, object]:
    return {"wer": counts.wer, "errors": counts.errors, **counts._asdict()}


def character_figures(scores: Scores) -> dict[str, object]:
    total = scores.characters.total
    return {"cer": total.wer, "character_errors": total.errors, "characters": total.words}


def cer_line(scores: Scores) -> str:
    return tables.wer_line(scores.characters.total, "CER")


@click.command()
@click.argument("data", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("decode_dir", type=PATH)
@options_from(SweepOptions)
@click.option(
    "--tuned-on",
    type=PATH,
    metavar="DECODE_DIR",
    help="Report the LM weight and penalty that were chosen in this decode directory.",
)
@click.option(
    "--hold-out-speakers",
    is_flag=True,
    help="Score each speaker at the setting that is best for the others. It needs no dev set.",
)
@click.option("--cer", is_flag=True, help="Give the character error rate too, at the same setting.")
@filter_options
@json_option
def score(
    data: Path,
    graph_dir: Path,
    decode_dir: Path,
    options: SweepOptions,
    tuned_on: Path | None,
    hold_out_speakers: bool,
    cer: bool,
    unknown: str,
    keep_unknown: bool,
    ignore: tuple[str, ...],
    as_json: bool,
) -> None:
    """Sweep the LM weight and the penalty over DECODE_DIR/lat.*.gz, and write score_kaldi.sh's files there.

    The unknown word of GRAPH_DIR/oov.txt is dropped. Without that file, its usual spellings are dropped,
    such as <unk> and <OOV>. An utterance with no lattice counts as deletions.

    \b
    Example:
      loglin score data/dev exp/tri2b/graph exp/loglin/decode_dev
      loglin score data/test exp/tri2b/graph exp/loglin/decode_test --tuned-on exp/loglin/decode_dev
    """
    dropped = dropped_words({unknown, *unknown_words(graph_dir)}, keep_unknown, ignore)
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
        click.echo(f"{scored.line}\n{cer_line(scored.scores)}" if cer else scored.line)
        return
    result = {**figures(scored.scores.total), "interval": scored.interval, **scored.setting._asdict()}
    result["hypotheses"] = str(scored.hypotheses)
    if cer:
        result |= character_figures(scored.scores)
    if scored.speaker_settings:
        result["speaker_settings"] = scored.speaker_settings
    report(result, as_json)
