"""`loglin lattice tune`."""

from pathlib import Path

import click

from loglin.cli.common import PATH, ignore_option, json_option, options_from, report, writes
from loglin.cli.rescore import model_options
from loglin.errors import LoglinError
from loglin.lattice.rescore import RescoreOptions, RescoringModels
from loglin.scoring.sweep import SweepOptions
from loglin.scoring.tuning import tune_rescoring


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
    models: RescoringModels,
    output: Path | None,
    ignore: tuple[str, ...],
    options: RescoreOptions,
    sweep_options: SweepOptions,
    as_json: bool,
) -> None:
    """Choose the mixture weights, the LM weight and the penalty on dev lattices, and apply them to test.

    A DATA directory holds `text`, and a DECODE directory holds lat.N.gz. If you give --weights, they are not
    tuned. The unknown word is left out of the WER, as in `loglin score`.

    \b
    Example:
      loglin lattice tune data/dev exp/tri2b/decode_dev data/test exp/tri2b/decode_test \\
          --words data/lang/words.txt --old-lm data/lang_test/G.fst --lm rnnme.lm --lm 4gram.bin
    """
    if test_data and not test_decode:
        raise LoglinError("TEST_DATA needs its TEST_DECODE")
    test = (test_data, test_decode) if test_data and test_decode else None
    tuned = tune_rescoring(
        (dev_data, dev_decode), test, models, options, sweep_options, ignore=ignore, output_dir=output
    )
    result: dict[str, object] = {"weights": list(tuned.weights), **tuned.setting._asdict()}
    for name, total in tuned.totals.items():
        result |= {f"{name}_wer": total.wer, f"{name}_errors": total.errors, f"{name}_words": total.words}
    report(result, as_json)
