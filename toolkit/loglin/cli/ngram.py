"""`loglin ngram`: estimating, merging, pruning and converting n-gram models."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import NAME, PATH, json_option, options_from, report, unknown_option, writes
from loglin.io.files import is_stream
from loglin.kaldi.formats import Format
from loglin.lm.ngram import train as ngram
from loglin.lm.ngram.convert import MergeOptions, PruneOptions, merge_ngrams, prune_ngram
from loglin.lm.ngram.options import NgramOptions

output_option = click.option(
    "--output",
    type=PATH,
    required=True,
    help="The model to write. Name it .arpa or .arpa.gz, or .bin for KenLM's binary.",
)


@click.command()
@click.argument("texts", metavar="TEXT...", type=NAME, nargs=-1, required=True)
@output_option
@click.option(
    "--vocab",
    "word_list",
    type=PATH,
    help="The vocabulary, as one word per line or a words.txt. Other words become --unknown.",
)
@unknown_option
@options_from(NgramOptions)
@json_option
@writes(output=[Format.ARPA, Format.KENLM])
def train(output: Path, as_json: bool, **arguments: Any) -> None:
    """Estimate an interpolated modified Kneser-Ney model, as lmplz does. TEXT has one sentence per line.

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
@click.option(
    "--lm",
    "models",
    type=PATH,
    multiple=True,
    required=True,
    help="An ARPA file or a KenLM probing binary. Repeat it for each model.",
)
@output_option
@options_from(MergeOptions)
@json_option
@writes(output=[Format.ARPA, Format.KENLM])
def merge(models: tuple[Path, ...], output: Path, options: MergeOptions, as_json: bool) -> None:
    """Interpolate n-grams into one backoff model, as SRILM's ngram -mix-lm does. Their words may differ.

    \b
    Example:
      loglin ngram train lm/dev.txt --order 3 --output domain.arpa
      loglin ngram merge --lm lm/first_pass.arpa.gz --lm domain.arpa --weights 0.8,0.2 --output merged.arpa
    """
    result = merge_ngrams(models, output, options)
    if not is_stream(output):
        report(result._asdict(), as_json)


@click.command()
@click.argument("model", type=PATH)
@output_option
@options_from(PruneOptions, without=["check_vocabulary"])
@json_option
@writes(output=[Format.ARPA, Format.KENLM])
def prune(model: Path, output: Path, options: PruneOptions, as_json: bool) -> None:
    """Drop the n-grams that matter least, and estimate the others again. It suits Kneser-Ney models.

    \b
    Example:
      loglin ngram prune lm/first_pass.arpa.gz --size 1000 --output pruned.arpa
    """
    counts = prune_ngram(model, output, options)
    if not is_stream(output):
        report({"ngrams": counts}, as_json)


@click.command()
@click.argument("arpa", type=PATH)
@click.option(
    "--output",
    type=PATH,
    required=True,
    help="The model to write. Name it .bin for KenLM, or .fst or .carpa for Kaldi.",
)
@click.option("--words", type=PATH, help="Take the word ids of G.fst or G.carpa from this words.txt.")
@click.option(
    "--memory", help="Refuse a model that needs more memory than this, such as 4G. [default: all there is]"
)
@options_from(NgramOptions, without=("order", "prune", "memory", "temp_dir"))
@json_option
@writes(output=[Format.KENLM, Format.FST, Format.CONST_ARPA])
def compile_arpa(options: NgramOptions, as_json: bool, **arguments: Any) -> None:
    """Turn an ARPA file from any tool into KenLM's probing binary, or into Kaldi's G.fst or G.carpa.

    \b
    Examples:
      loglin ngram compile lm/first_pass.arpa.gz --output first_pass.bin
      loglin ngram compile lm/first_pass.arpa.gz --words data/lang/words.txt --output G.carpa
    """
    counts = ngram.compile_arpa(
        **arguments, threads=options.threads, check_vocabulary=options.check_vocabulary
    )
    report({"ngrams": counts}, as_json)
