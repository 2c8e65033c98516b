"""The `loglin lattice` commands that give words: `mbr`, `ctm`, `align-words` and `draw`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import click

from loglin.cli.common import NAME, PATH, options_from, writes
from loglin.cli.lattice import check_words_option, shown, spare_source, words_option
from loglin.errors import InputError
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.stream import open_output
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.table import named_file
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import write_lattices
from loglin.lattice.ctm import CtmOptions, Places, word_times
from loglin.lattice.draw import DrawOptions, to_dot, write_drawing
from loglin.lattice.lattice import Lattice, naming_utterance
from loglin.lattice.mbr import confusion_network
from loglin.lattice.reader import LatticeReader
from loglin.lattice.spelling import check_words as check_ids
from loglin.lattice.word_align import WordAligner
from loglin.runtime.options import threads_option


@dataclass(frozen=True)
class ArchiveOptions(CtmOptions):
    threads: int = threads_option()


def _write(output: str, texts: Iterator[str]) -> None:
    with open_output(named_file(output)) as file:
        file.writelines(map(encode, texts))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=NAME, default="-")
@words_option
@check_words_option
@click.option("--network", is_flag=True, help="Write the confusion network: [ word posterior ... ] a slot.")
@options_from(ArchiveOptions, without=["mbr", "frame_shift"])
@writes(output=Format.TRANSCRIPTS)
def mbr(
    rspec: str, output: str, words: Path, check_words: bool, network: bool, options: ArchiveOptions
) -> None:
    """Write each lattice's words of least Bayes risk, as `utterance word word ...`.

    \b
    Example:
      loglin lattice mbr ark:exp/tri2b/decode_dev/lat.1.gz hyp.txt --words data/lang/words.txt --lm-weight 11
    """
    symbols = read_symbols(words)
    reader, spelling = LatticeReader(rspec, symbols if check_words else None), symbols.words
    options = reader.with_scale(options)

    def line(key: str, lattice: Lattice) -> str:
        check_ids(lattice, spelling)
        result = confusion_network(lattice, options.scale, options.penalty)
        fields = [spelling[word] for word in result.words]
        if network:
            slots = ([f"{spelling[word]} {share:.7g}" for word, share in slot] for slot in result.slots())
            fields = [f"[ {' '.join(slot)} ]" for slot in slots]
        return " ".join([key, *fields]) + "\n"

    _write(output, (text for _, text in shown(reader.map(line, options.threads), rspec, output)))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=NAME, default="-")
@words_option
@check_words_option
@click.option("--model", type=PATH, help="The final.mdl, to align the words with.")
@click.option(
    "--word-boundary",
    type=PATH,
    help="By default phones/word_boundary.int beside --words, or else align_lexicon.int.",
)
@click.option("--aligned", is_flag=True, help="The lattices are word-aligned already; no --model is needed.")
@click.option("--segments", type=PATH, help="Give recordings and the times in them, not utterances.")
@click.option("--data", type=PATH, help="The data directory, for its segments and reco2file_and_channel.")
@options_from(ArchiveOptions)
@writes(output=Format.CTM)
def ctm(
    rspec: str,
    output: str,
    words: Path,
    check_words: bool,
    model: Path | None,
    word_boundary: Path | None,
    aligned: bool,
    segments: Path | None,
    data: Path | None,
    options: ArchiveOptions,
) -> None:
    """Write `utterance channel start duration word confidence` for each word of the best path.

    Confidences depend on the LM weight and the penalty: give those that `loglin score` chose.

    \b
    Example:
      loglin lattice ctm ark:exp/tri2b/decode_dev/lat.1.gz --words data/lang/words.txt \\
          --model exp/tri2b/final.mdl --lm-weight 11
    """
    if aligned == bool(model):
        raise click.UsageError("word times need aligned lattices: give either --model or --aligned")
    places = Places(data, segments)
    timed = word_times(
        rspec,
        words,
        model,
        options,
        word_boundary=word_boundary,
        lengths=places.lengths,
        check_words=check_words,
        threads=options.threads,
    )
    _write(output, starmap(places.ctm_lines, shown(timed, rspec, output)))


@click.command()
@click.argument("word_boundary", type=PATH)
@click.argument("model", type=PATH)
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@options_from(ArchiveOptions, without=["penalty", "mbr", "frame_shift"])
@writes(wspec=Format.LATTICES)
def align_words(word_boundary: Path, model: Path, rspec: str, wspec: str, options: ArchiveOptions) -> None:
    """Redraw lattices so that each arc is one word or one silence, with exactly its frames.

    For a system without word-position-dependent phones, give phones/align_lexicon.int as WORD_BOUNDARY.

    \b
    Example:
      loglin lattice align-words data/lang/phones/word_boundary.int exp/tri2b/final.mdl \\
          ark:exp/tri2b/decode_dev/lat.1.gz ark:aligned.gz
    """
    spare_source(rspec, wspec)
    reader, transitions = LatticeReader(rspec, keep_empty=True), read_transition_model(model)
    reader.check_model(transitions, model)
    aligner, scale = WordAligner(transitions, word_boundary), reader.with_scale(options).scale
    aligned = reader.map(lambda key, lattice: aligner.align(lattice, key, scale), options.threads)
    write_lattices(wspec, shown(aligned, rspec, wspec))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=PATH, required=False)
@words_option
@check_words_option
@click.option("--utterance", "wanted", metavar="KEY", help="The lattice to draw; by default the first.")
@options_from(DrawOptions)
@writes(output=Format.DRAWING)
def draw(
    rspec: str, output: Path | None, words: Path, check_words: bool, wanted: str | None, options: DrawOptions
) -> None:
    """Draw one lattice: as DOT text, or by Graphviz if OUTPUT ends in .svg, .pdf or .png.

    \b
    Example:
      loglin lattice draw ark:exp/tri2b/decode_dev/lat.1.gz lattice.dot --words data/lang/words.txt \\
          --utterance dev00-01
    """
    symbols = read_symbols(words)
    reader, spelling = LatticeReader(rspec, symbols if check_words else None, keep_empty=True), symbols.words
    found = next((item for item in reader if wanted in (None, item[0])), None)
    if found is None:
        raise InputError(rspec, f"has no lattice for {wanted}")
    key, lattice = found
    with naming_utterance(rspec, key):
        check_ids(lattice, spelling)
        dot = to_dot(key, lattice, spelling, reader.with_scale(options))
    if output:
        write_drawing(output, dot)
    else:
        click.echo(dot, nl=False)
