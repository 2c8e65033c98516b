"""`am align`."""

from pathlib import Path

import click

from loglin.acoustic.model import AcousticModel
from loglin.cli.common import PATH, json_option, options_from, report, transform_dir_option, writes
from loglin.decode.align import AlignOptions, align_directory
from loglin.kaldi.data import DataDir


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("lang_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@options_from(AlignOptions)
@transform_dir_option
@json_option
@writes()
def align(
    model_dir: Path,
    lang_dir: Path,
    data: Path,
    ali_dir: Path,
    options: AlignOptions,
    transform_dir: Path | None,
    as_json: bool,
) -> None:
    """Align a data directory with its transcripts, for `loglin am train` or Kaldi's training scripts.

    \b
    Example:
      loglin am align exp/loglin data/lang data/train exp/loglin_ali
    """
    model = AcousticModel.load(model_dir)
    totals = align_directory(model, lang_dir, DataDir(data), ali_dir, options, transform_dir)
    report({name: value for name, value in totals.summary().items() if name != "partial"}, as_json)
