"""Runs the stages on an egs directory, and makes the table that they end with."""

import logging
import shlex
from contextlib import chdir
from pathlib import Path

from loglin.io.files import PathLike, atomic_text
from loglin.kaldi.data import existing_directory
from loglin.recipe.egs import FIRST_PASS, GMM_FIRST_PASS, MIXTURE, NGRAM, Layout, Row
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


def _cells(layout: Layout, runner: Runner, row: Row) -> list[str]:
    ngram = f"{len(runner.result('ngram')['ngrams'])}-gram"
    language = {FIRST_PASS: "first pass", NGRAM: ngram, MIXTURE: f"{ngram} + RNNME"}[row.language]
    scores = [runner.result(f"score_{row.step(name)}") for name in layout.sets]
    cells = [ACOUSTIC_NAMES[row.acoustic], language, *(f"{score['wer']:.2f}" for score in scores)]
    if layout.options.dev:
        cells.append(f"{scores[0]['lm_weight']}, {scores[0]['penalty']}")
    if row == GMM_FIRST_PASS:
        return [*cells, "-"]
    return [*cells, f"{sum(runner.seconds(row.step(name)) for name in layout.sets):.1f}"]


def _table(layout: Layout, runner: Runner) -> str:
    options = layout.options
    heading = ["acoustic model", "language model", *(f"{name} WER %" for name in layout.sets)]
    heading += ["LM weight, penalty", "seconds"] if options.dev else ["seconds"]
    rows = [heading, *(_cells(layout, runner, row) for row in layout.rows)]
    rounds = [f"am_{number}{part}" for number in range(options.realign) for part in ("", "_ali")]
    acoustic_seconds = sum(map(runner.seconds, [*rounds, "am"]))
    sets = dict.fromkeys([options.train, *layout.sets] if options.encoder else [])
    encoding = sum(runner.seconds(f"features_{name}") for name in sets)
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
    lines += [f"The features of {options.encoder} took {encoding:.1f} s."] if options.encoder else []
    return "\n".join(lines) + "\n"


def run_recipe(egs: PathLike, work: PathLike, options: RecipeOptions | None = None) -> str | None:
    """Run the whole job on a Kaldi egs directory, as `loglin recipe` does. Finished steps are not repeated.

    The process's working directory is `egs` meanwhile.

    Parameters
    ----------
    egs : path
        A Kaldi egs directory with a GMM system. Nothing is written there.
    work : path
        Where the models, lattices, logs and results go.
    options : RecipeOptions, optional
        The stages to run, the names of the sets, and each step's further options.

    Returns
    -------
    str or None
        The table of WERs and times, which is also in `results.md`, if the last stage ran.

    Examples
    --------
    >>> import loglin
    >>> loglin.run_recipe(".", "exp/ngram_only", loglin.RecipeOptions(stage=3, stop_stage=3))
    """
    options = options or RecipeOptions()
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
