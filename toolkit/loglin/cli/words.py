"""The `loglin lattice` commands that give words: `mbr`, `ctm`, `align-words` and `draw`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import click

from loglin.cli.common import NAME, PATH, options_from, writes
from loglin.cli.lattice import shown_lattices, words_option
from loglin.errors import InputError
from loglin.kaldi.formats import Format
from loglin.kaldi.segments import Segment, read_segments
from loglin.kaldi.stream import open_output
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.table import named_file
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import Keyed, read_lattices, write_lattices
from loglin.lattice.ctm import CtmOptions, ctm_lines, frame_shift_of, timed_words
from loglin.lattice.draw import DrawOptions, to_dot, write_drawing
from loglin.lattice.lattice import Lattice, naming_utterance
from loglin.lattice.mbr import confusion_network
from loglin.lattice.spelling import check_words
from loglin.lattice.word_align import WordAligner
from loglin.options import threads_option
from loglin.parallel import ordered_map
from loglin.text import encode

Result = TypeVar("Result")


@dataclass(frozen=True)
class ArchiveOptions(CtmOptions):
    threads: int = threads_option()


def _each(
    rspec: str,
    output: str,
    function: Callable[[str, Lattice], Result],
    threads: int,
    keep_empty: bool = False,
) -> Iterator[Result]:
    def apply(item: Keyed) -> Result:
        with naming_utterance(rspec, item[0]):
            return function(*item)

    return ordered_map(apply, shown_lattices(rspec, output, keep_empty), threads)


def _write(output: str, texts: Iterator[str]) -> None:
    with open_output(named_file(output)) as file:
        file.writelines(map(encode, texts))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=NAME, default="-")
@words_option
@click.option("--network", is_flag=True, help="Write the confusion network: [ word posterior ... ] a slot.")
@options_from(ArchiveOptions, without=["mbr", "frame_shift"])
@writes(output=Format.TRANSCRIPTS)
def mbr(rspec: str, output: str, words: Path, network: bool, options: ArchiveOptions) -> None:
    """Write each lattice's words of least Bayes risk, as `utterance word word ...`.

    \b
    Example:
      loglin lattice mbr ark:exp/tri2b/decode_dev/lat.1.gz hyp.txt --words data/lang/words.txt --lm-weight 11
    """
    spelling = read_symbols(words).words

    def line(key: str, lattice: Lattice) -> str:
        check_words(lattice, spelling)
        result = confusion_network(lattice, options.scale, options.penalty)
        fields = [spelling[word] for word in result.words]
        if network:
            slots = ([f"{spelling[word]} {share:.7g}" for word, share in slot] for slot in result.slots())
            fields = [f"[ {' '.join(slot)} ]" for slot in slots]
        return " ".join([key, *fields]) + "\n"

    _write(output, _each(rspec, output, line, options.threads))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=NAME, default="-")
@words_option
@click.option("--model", type=PATH, help="The final.mdl, to align the words with.")
@click.option("--word-boundary", type=PATH, help="By default phones/word_boundary.int beside --words.")
@click.option("--aligned", is_flag=True, help="The lattices are word-aligned already; no --model is needed.")
@click.option("--segments", type=PATH, help="Give recordings and the times in them, not utterances.")
@click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    help="Seconds a frame: 0.01, unless a frame_shift or frame_subsampling_factor lies beside --model.",
)
@options_from(ArchiveOptions, without=["frame_shift"])
@writes(output=Format.CTM)
def ctm(
    rspec: str,
    output: str,
    words: Path,
    model: Path | None,
    word_boundary: Path | None,
    aligned: bool,
    segments: Path | None,
    frame_shift: float | None,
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
    spelling = read_symbols(words).words
    options = replace(options, frame_shift=frame_shift or frame_shift_of(model))
    boundaries = word_boundary or words.parent / "phones" / "word_boundary.int"
    aligner = WordAligner(read_transition_model(model), boundaries) if model else None
    places = read_segments(segments) if segments else {}

    def lines(key: str, lattice: Lattice) -> str:
        check_words(lattice, spelling)
        if segments and key not in places:
            raise InputError(segments, f"lacks the utterance {key}")
        place = places.get(key, Segment(key))
        timed = timed_words(
            aligner.align(lattice, key, options.scale) if aligner else lattice, spelling, options
        )
        return ctm_lines(place.recording, timed, place.start, 1 + (place.channel or 0))

    _write(output, _each(rspec, output, lines, options.threads))


@click.command()
@click.argument("word_boundary", type=PATH)
@click.argument("model", type=PATH)
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@options_from(ArchiveOptions, without=["penalty", "mbr", "frame_shift"])
@writes(wspec=Format.LATTICES)
def align_words(word_boundary: Path, model: Path, rspec: str, wspec: str, options: ArchiveOptions) -> None:
    """Redraw lattices so that each arc is one word or one silence, with exactly its frames.

    \b
    Example:
      loglin lattice align-words data/lang/phones/word_boundary.int exp/tri2b/final.mdl \\
          ark:exp/tri2b/decode_dev/lat.1.gz ark:aligned.gz
    """
    aligner = WordAligner(read_transition_model(model), word_boundary)
    write_lattices(
        wspec,
        _each(
            rspec,
            wspec,
            lambda key, lattice: (key, aligner.align(lattice, key, options.scale)),
            options.threads,
            True,
        ),
    )


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=PATH, required=False)
@words_option
@click.option("--utterance", "wanted", metavar="KEY", help="The lattice to draw; by default the first.")
@options_from(DrawOptions)
@writes(output=Format.DRAWING)
def draw(rspec: str, output: Path | None, words: Path, wanted: str | None, options: DrawOptions) -> None:
    """Draw one lattice: as DOT text, or by Graphviz if OUTPUT ends in .svg, .pdf or .png.

    \b
    Example:
      loglin lattice draw ark:exp/tri2b/decode_dev/lat.1.gz lattice.dot --words data/lang/words.txt \\
          --utterance dev00-01
    """
    spelling = read_symbols(words).words
    found = next((item for item in read_lattices(rspec) if wanted in (None, item[0])), None)
    if found is None:
        raise InputError(rspec, f"has no lattice for {wanted}" if wanted else "holds no lattices")
    key, lattice = found
    with naming_utterance(rspec, key):
        check_words(lattice, spelling)
        dot = to_dot(key, lattice, spelling, options)
    if output:
        write_drawing(output, dot)
    else:
        click.echo(dot, nl=False)
