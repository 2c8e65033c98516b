"""`decode` and `lattice generate`."""

import logging
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import (
    NAME,
    PATH,
    json_option,
    options_from,
    report,
    restart_option,
    transform_dir_option,
    writes,
)
from loglin.decode.corpus import DecodeOptions, GenerateOptions, generate_lattices
from loglin.kaldi.formats import Format

log = logging.getLogger(__name__)


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.argument("data", type=PATH)
@click.argument("decode_dir", type=PATH)
@options_from(DecodeOptions)
@transform_dir_option
@restart_option
@json_option
@writes()
def decode(model_dir: Path, as_json: bool, **arguments: Any) -> None:
    """Decode a data directory into lattices, which `loglin score` and Kaldi's programs read.

    GRAPH_DIR holds an HCLG.fst that was made with the model's tree. The same command resumes a run that
    was interrupted.

    \b
    Example:
      loglin decode exp/loglin exp/tri2b/graph data/dev exp/loglin/decode_dev
    """
    from loglin.acoustic.decoding import decode_data  # `lattice generate` starts sooner without it

    report(decode_data(model_dir, **arguments).summary(), as_json)


@click.command()
@click.argument("final_mdl", type=NAME)
@click.argument("hclg", type=NAME)
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@options_from(GenerateOptions)
@writes(wspec=Format.LATTICES)
def generate(final_mdl: str, hclg: str, rspec: str, wspec: str, options: GenerateOptions) -> None:
    """Decode any model's log-likelihoods into lattices, in place of Kaldi's latgen-faster-mapped.

    A chain model needs no option: its lattices are then scaled as Kaldi's chain recipes scale theirs.

    \b
    Example:
      loglin am forward exp/loglin data/dev ark:scores.ark
      loglin lattice generate exp/loglin/final.mdl exp/tri2b/graph/HCLG.fst.gz ark:scores.ark \\
          ark:lat.1.gz --beam 10 --lattice-beam 4
    """
    totals = generate_lattices(final_mdl, hclg, rspec, wspec, options)
    log.info(  # not on stdout, where the lattices may be going
        "decoded %(utterances)d utterances (%(partial)d partial) and skipped %(skipped)d; "
        "%(frames)d frames, at a cost of %(cost_per_frame).5f per frame",
        totals.summary(),
    )
