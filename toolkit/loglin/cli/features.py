"""`loglin features`."""

from dataclasses import replace
from pathlib import Path

import click

from loglin.cli.common import PATH, CommaSeparated, json_option, options_from, report, writes
from loglin.features.extract import ExtractOptions, extract_features


@click.command()
@click.argument("data", type=PATH)
@click.argument("output_dir", type=PATH)
@options_from(ExtractOptions, without=["layer"])
@click.option(
    "--layer",
    type=CommaSeparated(int),
    multiple=True,
    metavar="N",
    help="Store this layer of the encoder, counted from 1. Repeat it for more. "
    "[default: the last of Whisper, or 3/4 of the way up another model]",
)
@json_option
@writes()
def features(
    data: Path, output_dir: Path, options: ExtractOptions, layer: tuple[tuple[int, ...], ...], as_json: bool
) -> None:
    """Compute MFCCs, or a pretrained encoder's features, for DATA/wav.scp, as a Kaldi data directory.

    DATA may have `segments`, and its wav.scp may hold pipes. Its spk2warp or utt2warp is used.
    OUTPUT_DIR may be DATA itself. A recording that cannot be read is named and skipped.
    With --encoder, such as openai/whisper-base, the same command resumes a run that was stopped.

    \b
    Example:
      loglin features data/samples data/samples_mfcc --mfcc-config conf/mfcc.conf
      loglin features data/samples data/samples_vtln --vtln --voicedness
    """
    options = replace(options, layer=sum(layer, ()))
    report(extract_features(data, output_dir, options)._asdict(), as_json)
