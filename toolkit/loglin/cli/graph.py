"""`graph`."""

from pathlib import Path

import click

from loglin.cli.common import NAME, PATH, json_option, options_from, report, writes
from loglin.fst.directory import GraphOptions, build_graph


@click.command()
@click.argument("lang_dir", type=PATH)
@click.argument("model_dir", type=PATH)
@click.argument("graph_dir", type=PATH)
@click.option(
    "--lm",
    type=NAME,
    metavar="FILE",
    help="The language model: ARPA, a KenLM binary or G.fst. [default: LANG_DIR/G.fst]",
)
@click.option(
    "--lexicon", type=NAME, metavar="FILE", help="Add these words, given as lines of `word phone phone ...`."
)
@click.option(
    "--phrases",
    type=NAME,
    metavar="FILE",
    help="Recognise only the lines of this file, with no language model.",
)
@options_from(GraphOptions)
@json_option
@writes()
def graph(
    lang_dir: Path,
    model_dir: Path,
    graph_dir: Path,
    lm: str | None,
    lexicon: str | None,
    phrases: str | None,
    options: GraphOptions,
    as_json: bool,
) -> None:
    """Build HCLG.fst for loglin's decoder or Kaldi's. MODEL_DIR is any directory with tree and final.mdl.

    \b
    Example:
      loglin graph data/lang exp/tri2b exp/graph --lm lm/first_pass.arpa.gz
    """
    report(build_graph(lang_dir, model_dir, graph_dir, lm, lexicon, phrases, options).summary(), as_json)
