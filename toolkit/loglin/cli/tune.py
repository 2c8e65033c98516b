"""`loglin lattice tune`."""

from dataclasses import replace
from pathlib import Path

import click

from loglin.cli.common import PATH, ignore_option, json_option, options_from, report, writes
from loglin.cli.rescore import ModelFiles, model_options
from loglin.errors import LoglinError
from loglin.lattice.rescore import RescoreOptions
from loglin.scoring.sweep import SweepOptions, unknown_words
from loglin.scoring.tuning import DecodedSet, tune_and_sweep


@click.command()
@click.argument("dev_data", type=PATH)
@click.argument("dev_decode", type=PATH)
@click.argument("test_data", type=PATH, required=False)
@click.argument("test_decode", type=PATH, required=False)
@model_options
@click.option(
    "--output", type=PATH, metavar="DIR", help="Write the rescored lattices to DIR/dev and DIR/test."
)
@ignore_option
@options_from(RescoreOptions)
@options_from(SweepOptions, "sweep_options", without=["threads", "decode_mbr", "beam", "check_words"])
@json_option
@writes()
def tune(
    dev_data: Path,
    dev_decode: Path,
    test_data: Path | None,
    test_decode: Path | None,
    files: ModelFiles,
    output: Path | None,
    ignore: tuple[str, ...],
    options: RescoreOptions,
    sweep_options: SweepOptions,
    as_json: bool,
) -> None:
    """Choose the mixture weights, the LM weight and the penalty on dev lattices, and apply them to test.

    A DATA directory holds `text`, and a DECODE directory lat.N.gz. Given --weights are kept. The unknown word
    is left out of the WER, as in `loglin score`.

    \b
    Example:
      loglin lattice tune data/dev exp/tri2b/decode_dev data/test exp/tri2b/decode_test \\
          --words data/lang/words.txt --old-lm data/lang_test/G.fst --lm rnnme.lm --lm 4gram.bin
    """
    if test_data and not test_decode:
        raise LoglinError("TEST_DATA needs its TEST_DECODE")
    dropped = {files.unknown, *ignore, *unknown_words(files.words.parent)}
    sets = {"dev": DecodedSet.read(dev_data, dev_decode, dropped)}
    if test_data and test_decode:
        sets["test"] = DecodedSet.read(test_data, test_decode, dropped)
    sweep_options = replace(sweep_options, threads=options.threads)
    weights, sweeps = tune_and_sweep(
        sets, *files.open(), options, sweep_options, ignore=dropped, output_dir=output
    )
    setting = sweeps["dev"].best()
    result: dict[str, object] = {"weights": list(weights), **setting._asdict()}
    for name, sweep in sweeps.items():
        total = sweep[setting].total
        result |= {f"{name}_wer": total.wer, f"{name}_errors": total.errors, f"{name}_words": total.words}
    report(result, as_json)
