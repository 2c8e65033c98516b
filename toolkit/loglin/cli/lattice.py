"""`loglin lattice`: the tools that are methods of `LatticeReader`."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from loglin.cli.common import NAME, PATH, Command, ignore_option, json_option, options_from, report, writes
from loglin.io.text import encode
from loglin.kaldi.alignment import alignment_writer
from loglin.kaldi.formats import Format
from loglin.kaldi.stream import open_output
from loglin.kaldi.table import counter, named_file, table_writer
from loglin.kernels.lattice_encode import posterior_lines
from loglin.lattice import paths
from loglin.lattice.archive import lattice_writer, read_lattices, write_lattices
from loglin.lattice.ctm import CtmFormatter
from loglin.lattice.lattice import DRAWN_BEAM, naming_utterance
from loglin.lattice.mbr import ConfusionNetwork
from loglin.lattice.reader import SLF, LatticeOptions, LatticeReader, Results
from loglin.runtime.progress import progress

COSTS = ("acoustic_scale", "lm_weight", "penalty")
WORD_TABLES = [Format.TRANSCRIPTS, Format.INTEGERS]
WORDS_HELP = "The lattices' symbol table, words.txt."
spelling_option = click.option(
    "--words", type=PATH, help=f"{WORDS_HELP} Without it, words are written as ids."
)
words_option = click.option("--words", type=PATH, required=True, help=WORDS_HELP)
found_words_option = click.option(
    "--words", type=PATH, help=f"{WORDS_HELP} [default: that of the graph in the decode directory's record]"
)
rspec_argument = click.argument("rspec", type=NAME)
wspec_argument = click.argument("wspec", type=NAME)
output_argument = click.argument("output", type=NAME, default="-")


def reads_lattices(*names: str) -> Callable[[Command], Command]:
    """Adds these fields of LatticeOptions, and passes the reader of RSPEC and --words as `lattices`."""

    def decorate(command: Command) -> Command:
        @options_from(LatticeOptions, without={field.name for field in fields(LatticeOptions)} - {*names})
        @functools.wraps(command)
        def read(rspec: str, options: LatticeOptions, words: Path | None = None, **values: Any) -> None:
            command(lattices=LatticeReader(rspec, words, options), **values)

        return read

    return decorate


def _shown[Result](results: Iterable[Result], lattices: LatticeReader, output: str) -> Iterable[Result]:
    """A result for each lattice, with a progress bar."""
    if named_file(output) == "-" and sys.stdout.isatty():
        return results  # the output shows the progress, and a bar would garble it
    source = lattices.source
    is_table = not (os.path.isdir(source) or str(source).startswith(SLF))
    return progress(results, total=counter(source, read_lattices) if is_table else None, unit="lattices")


def _write_lines[Result](
    lines: Callable[[str, Result], str], results: Results[Result], lattices: LatticeReader, output: str
) -> None:
    with open_output(named_file(output)) as file:
        file.writelines(encode(lines(*item)) for item in _shown(results, lattices, output))


@contextmanager
def _transcript_writer(
    wspec: str, lattices: LatticeReader
) -> Iterator[Callable[[str, paths.BestPath], None]]:
    if not (words := lattices.words):
        with alignment_writer(wspec) as write_ids:
            yield lambda key, path: write_ids(key, path.words)
        return
    with table_writer(wspec, _encode_line) as write_words:

        def write(key: str, path: paths.BestPath) -> None:
            with naming_utterance(lattices.source, key):
                write_words(key, path.spelled(words))

        yield write


def _encode_line(items: Iterable[str], text: bool) -> bytes:
    return encode(" ".join(items) + "\n")


@click.command()
@rspec_argument
@click.argument("wspec", type=NAME, default="ark,t:-")
@spelling_option
@click.option("--alignments", type=NAME, metavar="WSPEC", help="Write each path's transition-ids here.")
@writes(wspec=WORD_TABLES, alignments=WORD_TABLES)
@reads_lattices(*COSTS, "check_words")
def best_path(lattices: LatticeReader, wspec: str, alignments: str | None) -> None:
    """Write the words of each lattice's best path. An empty lattice is named and skipped.

    \b
    Example:
      loglin lattice best-path ark:exp/tri2b/decode_dev/lat.1.gz --words data/lang/words.txt --lm-weight 11
    """
    with ExitStack() as outputs:
        write = outputs.enter_context(_transcript_writer(wspec, lattices))
        write_alignment = outputs.enter_context(alignment_writer(alignments)) if alignments else None
        for key, path in _shown(lattices.best_paths(), lattices, wspec):
            write(key, path)
            if write_alignment:
                write_alignment(key, path.transition_ids)


@click.command()
@rspec_argument
@click.argument("wspec", type=NAME, default="ark,t:-")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, 1_000_000),
    default=10,
    help="The number of sentences per lattice.",
)
@spelling_option
@click.option(
    "--costs", type=NAME, metavar="WSPEC", help="Write each path's graph and unscaled acoustic cost here."
)
@click.option(
    "--lattices", "linear", type=NAME, metavar="WSPEC", help="Write each path here, as lattice-to-nbest does."
)
@writes(wspec=WORD_TABLES, costs=Format.COSTS, linear=Format.LATTICES)
@reads_lattices(*COSTS, "check_words")
def nbest(lattices: LatticeReader, wspec: str, count: int, costs: str | None, linear: str | None) -> None:
    """Write each lattice's best word sequences, all different, with the keys KEY-1, KEY-2 and so on.

    \b
    Example:
      loglin lattice nbest ark:exp/tri2b/decode_dev/lat.1.gz -n 3 --words data/lang/words.txt \\
          --costs ark,t:costs.txt
    """
    with ExitStack() as outputs:
        write = outputs.enter_context(_transcript_writer(wspec, lattices))
        write_costs = outputs.enter_context(table_writer(costs, _encode_line)) if costs else None
        write_lattice = outputs.enter_context(lattice_writer(linear)) if linear else None
        for key, found in _shown(lattices.nbest(count), lattices, wspec):
            for rank, path in enumerate(found, 1):
                write(f"{key}-{rank}", path)
                if write_costs:
                    write_costs(f"{key}-{rank}", [f"{path.graph:.4f}", f"{path.acoustic:.4f}"])
                if write_lattice:
                    write_lattice(f"{key}-{rank}", path.as_lattice())


@click.command()
@rspec_argument
@output_argument
@found_words_option
@click.option(
    "--network", is_flag=True, help="Write the confusion network, with [ word posterior ... ] for each slot."
)
@writes(output=Format.TRANSCRIPTS)
@reads_lattices(*COSTS, "check_words", "threads")
def mbr(lattices: LatticeReader, output: str, network: bool) -> None:
    """Write each lattice's words of least Bayes risk, as `utterance word word ...`.

    \b
    Example:
      loglin lattice mbr ark:exp/tri2b/decode_dev/lat.1.gz hyp.txt --words data/lang/words.txt --lm-weight 11
    """
    words = lattices.symbols.words

    def line(key: str, result: ConfusionNetwork) -> str:
        items = [words[word] for word in result.words.tolist()]
        if network:
            slots = ([f"{words[word]} {share:.7g}" for word, share in slot] for slot in result.slots())
            items = [f"[ {' '.join(slot)} ]" for slot in slots]
        return " ".join([key, *items]) + "\n"

    _write_lines(line, lattices.confusion_networks(), lattices, output)


@click.command()
@rspec_argument
@output_argument
@found_words_option
@click.option(
    "--model",
    type=PATH,
    help="Align the words with the transition model of this final.mdl. "
    "[default: that in the decode directory's record, or ../final.mdl]",
)
@click.option(
    "--word-boundary",
    type=PATH,
    help="The word_boundary.int or align_lexicon.int. [default: in phones/ beside --words, or the graph's]",
)
@click.option(
    "--aligned", is_flag=True, help="The lattices are already word-aligned, so no --model is needed."
)
@click.option("--segments", type=PATH, help="Use this segments file to give times within recordings.")
@click.option("--data", type=PATH, help="Use this data directory's segments and reco2file_and_channel.")
@writes(output=Format.CTM)
@reads_lattices(*COSTS, "mbr", "frame_shift", "check_words", "threads")
def ctm(
    lattices: LatticeReader,
    output: str,
    model: Path | None,
    word_boundary: Path | None,
    aligned: bool,
    segments: Path | None,
    data: Path | None,
) -> None:
    """Write `utterance channel start duration word confidence` for each word of the best path.

    Confidences depend on the LM weight and the penalty: give those that `loglin score` chose.

    \b
    Example:
      loglin lattice ctm exp/tri2b/decode_dev --words data/lang/words.txt --lm-weight 11
    """
    formatter = CtmFormatter(data, segments)
    timed = lattices.word_times(model, word_boundary, formatter.lengths, aligned)
    _write_lines(formatter.ctm_lines, timed, lattices, output)


@click.command()
@click.argument("word_boundary", type=PATH)
@click.argument("model", type=PATH)
@rspec_argument
@wspec_argument
@writes(wspec=Format.LATTICES)
@reads_lattices("acoustic_scale", "lm_weight", "threads")
def align_words(lattices: LatticeReader, word_boundary: Path, model: Path, wspec: str) -> None:
    """Rearrange lattices so that each arc is one word or one silence, with exactly its frames.

    For a system without word-position-dependent phones, give phones/align_lexicon.int as WORD_BOUNDARY.

    \b
    Example:
      loglin lattice align-words data/lang/phones/word_boundary.int exp/tri2b/final.mdl \\
          ark:exp/tri2b/decode_dev/lat.1.gz ark:aligned.gz
    """
    write_lattices(wspec, _shown(lattices.word_aligned(model, word_boundary), lattices, wspec))


@click.command()
@rspec_argument
@click.argument("text", type=PATH)
@found_words_option
@click.option(
    "--check-vocabulary/--no-check-vocabulary", default=True, help="Refuse a TEXT that does not fit --words."
)
@ignore_option
@click.option("--transcripts", type=NAME, metavar="WSPEC", help="Write the words of each oracle path here.")
@json_option
@writes(transcripts=Format.TRANSCRIPTS)
@reads_lattices("check_words")
def oracle(
    lattices: LatticeReader,
    text: Path,
    check_vocabulary: bool,
    ignore: tuple[str, ...],
    transcripts: str | None,
    as_json: bool,
) -> None:
    """Measure the oracle WER against TEXT, which is the lowest of any paths, and the arcs per frame.

    \b
    Example:
      loglin lattice oracle "ark:gunzip -c exp/tri2b/decode_dev/lat.*.gz|" data/dev/text \\
          --words data/lang/words.txt
    """
    with _transcript_writer(transcripts, lattices) if transcripts else nullcontext() as write:
        totals = lattices.oracle(text, ignore, write, check_vocabulary)
    report(totals._asdict(), as_json)


@click.command()
@rspec_argument
@output_argument
@spelling_option
@click.option(
    "--least", type=click.FloatRange(0, 1), default=1e-4, help="Leave out arcs less probable than this."
)
@writes(output=Format.POSTERIORS)
@reads_lattices(*COSTS, "check_words")
def posteriors(lattices: LatticeReader, output: str, least: float) -> None:
    """Write a line for each arc, as Kaldi's lattice-arc-post does: key, first frame, frames, posterior, word.

    The frames are those of the word only in a word-aligned lattice.

    \b
    Example:
      loglin lattice posteriors ark:exp/tri2b/decode_dev/lat.1.gz --words data/lang/words.txt --least 0.1
    """
    spellings = [encode(word) for word in lattices.words]
    with open_output(named_file(output)) as file:
        for key, arcs in _shown(lattices.posteriors(least), lattices, output):
            file.write(posterior_lines(encode(key), arcs, spellings))


@click.command()
@rspec_argument
@wspec_argument
@click.option(
    "--beam", type=click.FloatRange(0), required=True, help="Keep the paths within this cost of the best."
)
@writes(wspec=Format.LATTICES)
@reads_lattices(*COSTS)
def prune(lattices: LatticeReader, wspec: str, beam: float) -> None:
    """Keep the arcs that lie on a path within the beam. Costs are written back unscaled.

    \b
    Example:
      loglin lattice prune ark:exp/tri2b/decode_dev/lat.1.gz ark:small.gz --beam 4
    """
    write_lattices(wspec, _shown(lattices.pruned(beam), lattices, wspec))


@click.command()
@rspec_argument
@wspec_argument
@click.option(
    "--compact/--plain",
    default=True,
    help="Write Kaldi's CompactLattice, or a Lattice with one transition-id per arc.",
)
@click.option("--words", type=PATH, help=f"{WORDS_HELP} SLF needs it.")
@writes(wspec=[Format.LATTICES, Format.SLF])
@reads_lattices("frame_shift", "check_words")
def copy(lattices: LatticeReader, wspec: str, compact: bool) -> None:
    """Copy lattices between Kaldi's binary and text forms and HTK's SLF. They come out trimmed and sorted.

    Either side may be slf:FILE, or slf:DIR/ with a file for each lattice. SLF holds no transition-ids.

    \b
    Example:
      loglin lattice copy ark:exp/tri2b/decode_dev/lat.1.gz ark,t:lattices.txt
      loglin lattice copy ark:exp/tri2b/decode_dev/lat.1.gz slf:htk/ --words data/lang/words.txt
    """
    if wspec.startswith(SLF):
        lattices.write_slf(wspec.removeprefix(SLF))
    else:
        write_lattices(wspec, _shown(lattices, lattices, wspec), compact)


@click.command()
@rspec_argument
@click.argument("output", type=PATH, required=False)
@found_words_option
@click.option("--utterance", metavar="KEY", help="The lattice to draw. [default: the first]")
@click.option(
    "--beam",
    type=click.FloatRange(0),
    default=DRAWN_BEAM,
    help="Draw the paths within this cost of the best. Give inf to draw all.",
)
@click.option(
    "--costs/--no-costs", help="Label arcs with their graph and acoustic costs and their frames too."
)
@writes(output=Format.DRAWING)
@reads_lattices(*COSTS, "check_words")
def draw(
    lattices: LatticeReader, output: Path | None, utterance: str | None, beam: float, costs: bool
) -> None:
    """Draw one lattice: as DOT text, or by Graphviz if OUTPUT ends in .svg, .pdf or .png.

    \b
    Example:
      loglin lattice draw ark:exp/tri2b/decode_dev/lat.1.gz lattice.dot --words data/lang/words.txt \\
          --utterance dev00-01
    """
    drawing = lattices.drawing(utterance, beam, costs)
    if output:
        drawing.save(output)
    else:
        click.echo(drawing.dot, nl=False)
