"""`loglin ngram`: estimating and converting n-gram models."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import NAME, PATH, json_option, options_from, report, unknown_option, writes
from loglin.io.files import is_stream
from loglin.kaldi.formats import Format
from loglin.lm.ngram import train as ngram
from loglin.lm.ngram.options import NgramOptions


@click.command()
@click.argument("texts", metavar="TEXT...", type=NAME, nargs=-1, required=True)
@click.option("--output", type=PATH, required=True, help="The model: .arpa[.gz], or .bin for KenLM's binary.")
@click.option(
    "--vocab",
    "word_list",
    type=PATH,
    help="The words to model, one a line or as a words.txt. Others become --unknown.",
)
@unknown_option
@options_from(NgramOptions)
@json_option
@writes(output=[Format.ARPA, Format.KENLM])
def train(output: Path, as_json: bool, **arguments: Any) -> None:
    """Estimate an interpolated modified Kneser-Ney model, the same as lmplz's, from a sentence a line.

    \b
    Examples:
      loglin ngram train lm/train.txt.gz --vocab lm/vocab.txt --output kn4.bin
      loglin ngram train lm/train.txt.gz --order 3 --prune 0,10,18 --output small.arpa.gz
    """
    summary = asdict(ngram.train_ngram(output=output, **arguments))
    shown = summary if as_json else ("tokens", "unknown", "ngrams")
    if not is_stream(output):  # the model itself may be on standard output
        report({name: summary[name] for name in shown}, as_json)


@click.command()
@click.argument("arpa", type=PATH)
@click.option("--output", type=PATH, required=True, help="The binary to write, named .bin.")
@options_from(NgramOptions, without=("order", "prune", "memory", "temp_dir", "check_vocabulary"))
@json_option
@writes(output=Format.KENLM)
def compile_arpa(arpa: Path, output: Path, options: NgramOptions, as_json: bool) -> None:
    """Turn an ARPA file from any tool into KenLM's probing binary, which opens at once.

    \b
    Example:
      loglin ngram compile lm/first_pass.arpa.gz --output first_pass.bin
    """
    report({"ngrams": ngram.compile_arpa(arpa, output, options.threads)}, as_json)
