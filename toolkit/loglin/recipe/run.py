"""Runs the stages on an egs directory, and makes the table that they end with."""

import logging
import shlex
from contextlib import chdir
from pathlib import Path

from loglin.io.files import PathLike, atomic_text
from loglin.kaldi.data import existing_directory
from loglin.recipe.egs import FIRST_PASS, MIXTURE, NGRAM, Layout, System
from loglin.recipe.options import LAST_STAGE, RecipeOptions
from loglin.recipe.runner import Runner, refuse_foreign
from loglin.recipe.stages import STAGES

ACOUSTIC_NAMES = {"gmm": "GMM", "loglin": "log-linear"}
TABLE_NOTE = "Seconds are those of that row's decoding or rescoring."
log = logging.getLogger(__name__)


def _markdown(rows: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(cells: list[str]) -> str:
        padded = [
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return f"| {' | '.join(padded)} |"

    return [line(rows[0]), line(["-" * width for width in widths]), *map(line, rows[1:])]


def _row(layout: Layout, runner: Runner, system: System) -> list[str]:
    ngram = f"{len(runner.result('ngram')['ngrams'])}-gram"
    language = {FIRST_PASS: "first pass", NGRAM: ngram, MIXTURE: f"{ngram} + RNNME"}[system.language]
    scores = [runner.result(f"score_{system.step(name)}") for name in layout.sets]
    row = [ACOUSTIC_NAMES[system.acoustic], language, *(f"{score['wer']:.2f}" for score in scores)]
    if layout.options.dev:
        row.append(f"{scores[0]['lm_weight']}, {scores[0]['penalty']}")
    if system == ("gmm", FIRST_PASS):
        return [*row, "-"]
    return [*row, f"{sum(runner.seconds(system.step(name)) for name in layout.sets):.1f}"]


def _table(layout: Layout, runner: Runner) -> str:
    options = layout.options
    heading = ["acoustic model", "language model", *(f"{name} WER %" for name in layout.sets)]
    heading += ["LM weight, penalty", "seconds"] if options.dev else ["seconds"]
    rows = [heading, *(_row(layout, runner, system) for system in layout.systems)]
    rounds = [f"am_{number}{part}" for number in range(options.realign) for part in ("", "_ali")]
    acoustic_seconds = sum(map(runner.seconds, [*rounds, "am"]))
    chosen_on = f"on {options.dev}" if options.dev else "for each speaker on the other speakers"
    lines = [
        f"## {options.title or Path.cwd().name}: {options.system}",
        "",
        *_markdown(rows, text_columns=2),
        "",
        f"Weights are chosen {chosen_on}. {TABLE_NOTE}",
        f"Training: acoustic model {acoustic_seconds:.1f} s, n-gram {runner.seconds('ngram'):.1f} s, "
        f"RNNME {runner.seconds('rnnme'):.1f} s.",
    ]
    return "\n".join(lines) + "\n"


def run_recipe(egs: PathLike, work: PathLike, options: RecipeOptions) -> str | None:
    """Returns the table, also in WORK/results.md, if the last stage ran. Changes to EGS while it runs."""
    layout = Layout(options, Path(work).resolve())
    runner = Runner(layout.work, options.threads, shlex.split(options.launcher))
    results = layout.work / "results.md"
    with chdir(existing_directory(egs)):
        layout.check()
        if results.exists() and TABLE_NOTE.encode() not in results.read_bytes():
            refuse_foreign(results)
        with runner.locked():
            for stage, name, output, kind in layout.outputs():
                if options.stage <= stage <= options.stop_stage:
                    runner.claim(name, output, kind)
            for number, (title, steps) in STAGES.items():
                if options.stage <= number <= options.stop_stage:
                    log.info("Stage %d: %s", number, title)
                    for step in steps(layout, runner):
                        runner.run(step, outdates=results)
                elif number < options.stage and options.stop_stage >= LAST_STAGE:  # the table rests on it
                    for step in steps(layout, runner):
                        runner.skip(step)
            if options.stop_stage < LAST_STAGE:
                return None
            table = _table(layout, runner)
            with atomic_text(results) as file:
                file.write(table)
    return table
