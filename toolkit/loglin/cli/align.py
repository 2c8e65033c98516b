"""`am align`."""

from pathlib import Path
from typing import Any

import click

from loglin.acoustic.decoding import align_data
from loglin.cli.common import PATH, json_option, options_from, report, transform_dir_option, writes
from loglin.decode.align import AlignOptions


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("lang_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("ali_dir", type=PATH)
@options_from(AlignOptions)
@transform_dir_option
@json_option
@writes()
def align(model_dir: Path, as_json: bool, **arguments: Any) -> None:
    """Align a data directory with its transcripts, for `loglin am train` or Kaldi's training scripts.

    \b
    Example:
      loglin am align exp/loglin data/lang data/train exp/loglin_ali
    """
    summary = align_data(model_dir, **arguments).summary()
    del summary["partial"]
    report(summary, as_json)
