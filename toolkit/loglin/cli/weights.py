"""`loglin lattice weights`."""

from pathlib import Path

import click

from loglin.cli.common import PATH, json_option, options_from, report
from loglin.cli.rescore import model_options
from loglin.lattice.rescore import RescoreOptions, RescoringModels
from loglin.lattice.weights import weights_for_text


@click.command()
@click.argument("text", type=PATH)
@model_options
@options_from(RescoreOptions, without=["weights", "boost", "boost_weight"])
@json_option
def weights(text: Path, models: RescoringModels, options: RescoreOptions, as_json: bool) -> None:
    """Choose the --weights for `lattice rescore` on a text, where there are no dev lattices to tune on.

    Give it the options that you will rescore with. The weights have the lowest perplexity on the words that
    the lattices can hold, with each model's unknown word shared as rescoring shares it.

    \b
    Example:
      loglin lattice weights lm/dev.txt --words data/lang/words.txt --old-lm data/lang_test/G.fst \\
          --lm rnnme.lm --lm 4gram.bin
    """
    report({"weights": weights_for_text(text, models, options)}, as_json)
