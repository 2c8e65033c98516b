"""`loglin features`."""

from pathlib import Path

import click

from loglin.cli.common import PATH, json_option, options_from, report, writes
from loglin.features.extract import ExtractOptions, extract_features


@click.command()
@click.argument("data", type=PATH)
@click.argument("output_dir", type=PATH)
@options_from(ExtractOptions)
@json_option
@writes()
def features(data: Path, output_dir: Path, options: ExtractOptions, as_json: bool) -> None:
    """Compute MFCCs and CMVN statistics for DATA/wav.scp, and write a Kaldi data directory.

    DATA may have `segments`, and its wav.scp may hold pipes. Its spk2warp or utt2warp is used.
    OUTPUT_DIR may be DATA itself. A recording that cannot be read is named and skipped.

    \b
    Example:
      loglin features data/samples data/samples_mfcc --mfcc-config conf/mfcc.conf
      loglin features data/samples data/samples_vtln --vtln --voicedness
    """
    report(extract_features(data, output_dir, options)._asdict(), as_json)
