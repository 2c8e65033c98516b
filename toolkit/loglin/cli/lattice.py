"""`loglin lattice`: best-path, nbest, oracle, posteriors, prune and copy."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import click

from loglin.cli.common import NAME, PATH, ignore_option, json_option, options_from, report, writes
from loglin.errors import LoglinError
from loglin.io.text import encode, read_keyed
from loglin.kaldi.alignment import alignment_writer
from loglin.kaldi.counting import counter
from loglin.kaldi.formats import Format
from loglin.kaldi.stream import open_output
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.kaldi.table import check_output, named_file, table_writer
from loglin.lattice import paths, spelling
from loglin.lattice.archive import lattice_writer, read_lattices, tallied, write_lattices
from loglin.lattice.lattice import naming_utterance
from loglin.lattice.origin import archives_of
from loglin.lattice.paths import CostOptions
from loglin.lattice.reader import LatticeReader, nbest_lists
from loglin.lattice.slf_files import read_slf_files, write_slf_files
from loglin.runtime.progress import progress

Result = TypeVar("Result")
SLF = "slf:"
WORDS_HELP = "The lattices' symbol table, words.txt."
spelling_option = click.option("--words", type=PATH, help=f"{WORDS_HELP} Without it words are ids.")
words_option = click.option("--words", type=PATH, required=True, help=WORDS_HELP)


check_words_option = click.option(
    "--check-words/--no-check-words", default=True, help="Refuse a words.txt that is not the lattices' own."
)


def shown(results: Iterable[Result], rspec: str, output: str | None) -> Iterable[Result]:
    """A result for each lattice, with a progress bar."""
    if output and named_file(output) == "-" and sys.stdout.isatty():
        return results  # the output shows the progress, and a bar would garble it
    is_table = not (rspec.startswith(SLF) or os.path.isdir(rspec))
    return progress(results, total=counter(rspec, read_lattices) if is_table else None, unit="lattices")


def spare_source(rspec: str, wspec: str | None) -> None:
    """`writes` knows the files of a specifier, but not those of a decode directory."""
    if wspec and os.path.isdir(rspec):
        check_output(wspec, [], archives_of(rspec))


@contextmanager
def _transcript_writer(
    wspec: str, symbols: SymbolTable | None
) -> Iterator[Callable[[str, paths.Path], None]]:
    if symbols is None:
        with alignment_writer(wspec) as write_ids:
            yield lambda key, path: write_ids(key, path.words)
    else:
        with table_writer(wspec, _encode_line) as write:
            yield lambda key, path: write(key, path.spelled(symbols.words))


def _encode_line(items: Iterable[str], text: bool) -> bytes:
    return encode(" ".join(items) + "\n")


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME, default="ark,t:-")
@spelling_option
@check_words_option
@click.option("--alignments", type=NAME, metavar="WSPEC", help="Write each path's transition-ids here.")
@options_from(CostOptions)
@writes(wspec=[Format.TRANSCRIPTS, Format.INTEGERS], alignments=[Format.TRANSCRIPTS, Format.INTEGERS])
def best_path(
    rspec: str,
    wspec: str,
    words: Path | None,
    check_words: bool,
    alignments: str | None,
    options: CostOptions,
) -> None:
    """Write the words of each lattice's best path. An empty lattice is named and skipped.

    \b
    Example:
      loglin lattice best-path ark:exp/tri2b/decode_dev/lat.1.gz --words data/lang/words.txt --lm-weight 11
    """
    symbols = read_symbols(words) if words else None
    reader = LatticeReader(rspec, symbols if check_words else None)
    options = reader.with_scale(options)
    with ExitStack() as outputs:
        write = outputs.enter_context(_transcript_writer(wspec, symbols))
        write_alignment = outputs.enter_context(alignment_writer(alignments)) if alignments else None
        for key, lattice in shown(reader, rspec, wspec):
            with naming_utterance(rspec, key):
                path = paths.best_path(lattice, options.scale, options.penalty)
                write(key, path)
            if write_alignment:
                write_alignment(key, path.transition_ids)


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME, default="ark,t:-")
@click.option(
    "-n", "--count", type=click.IntRange(1, 1_000_000), default=10, help="Sentences for each lattice."
)
@spelling_option
@check_words_option
@click.option(
    "--costs", type=NAME, metavar="WSPEC", help="Write each path's graph and unscaled acoustic cost here."
)
@click.option(
    "--lattices", type=NAME, metavar="WSPEC", help="Write each path here, as Kaldi's lattice-to-nbest does."
)
@options_from(CostOptions)
@writes(wspec=[Format.TRANSCRIPTS, Format.INTEGERS], costs=Format.COSTS, lattices=Format.LATTICES)
def nbest(
    rspec: str,
    wspec: str,
    count: int,
    words: Path | None,
    check_words: bool,
    costs: str | None,
    lattices: str | None,
    options: CostOptions,
) -> None:
    """Write each lattice's best word sequences, all different, with the keys KEY-1, KEY-2 and so on.

    \b
    Example:
      loglin lattice nbest ark:exp/tri2b/decode_dev/lat.1.gz -n 3 --words data/lang/words.txt \\
          --costs ark,t:costs.txt
    """
    symbols = read_symbols(words) if words else None
    spare_source(rspec, lattices)
    lists = nbest_lists(rspec, count, symbols, options, check_words=check_words)
    with ExitStack() as outputs:
        write = outputs.enter_context(_transcript_writer(wspec, symbols))
        write_costs = outputs.enter_context(table_writer(costs, _encode_line)) if costs else None
        write_lattice = outputs.enter_context(lattice_writer(lattices)) if lattices else None
        for key, hypotheses in shown(lists, rspec, wspec):
            for rank, (_, path) in enumerate(hypotheses, 1):
                write(f"{key}-{rank}", path)
                if write_costs:
                    write_costs(f"{key}-{rank}", [f"{path.graph:.4f}", f"{path.acoustic:.4f}"])
                if write_lattice:
                    write_lattice(f"{key}-{rank}", path.as_lattice())


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("text", type=PATH)
@words_option
@check_words_option
@click.option(
    "--check-vocabulary/--no-check-vocabulary", default=True, help="Refuse a TEXT that does not fit --words."
)
@ignore_option
@click.option("--transcripts", type=NAME, metavar="WSPEC", help="Write the words of each oracle path here.")
@json_option
@writes(transcripts=Format.TRANSCRIPTS)
def oracle(
    rspec: str,
    text: Path,
    words: Path,
    check_words: bool,
    check_vocabulary: bool,
    ignore: tuple[str, ...],
    transcripts: str | None,
    as_json: bool,
) -> None:
    """The lowest WER that any choice of paths could reach against TEXT, and the mean number of arcs a frame.

    \b
    Example:
      loglin lattice oracle "ark:gunzip -c exp/tri2b/decode_dev/lat.*.gz|" data/dev/text \\
          --words data/lang/words.txt
    """
    from loglin.lattice.oracle import oracle_totals  # the other commands start without language models

    symbols = read_symbols(words)
    with ExitStack() as outputs:
        write = outputs.enter_context(_transcript_writer(transcripts, symbols)) if transcripts else None
        lattices = shown(LatticeReader(rspec, symbols if check_words else None, True), rspec, transcripts)
        totals = oracle_totals(
            lattices, read_keyed(text), symbols, ignore, rspec, write, check_vocabulary=check_vocabulary
        )
    report(totals._asdict(), as_json)


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("output", type=NAME, default="-")
@spelling_option
@check_words_option
@click.option(
    "--least", type=click.FloatRange(0, 1), default=1e-4, help="Leave out arcs less probable than this."
)
@options_from(CostOptions)
@writes(output=Format.POSTERIORS)
def posteriors(
    rspec: str, output: str, words: Path | None, check_words: bool, least: float, options: CostOptions
) -> None:
    """Write a line for each arc, as Kaldi's lattice-arc-post does: key, first frame, frames, posterior, word.

    The frames are those of the word only in a word-aligned lattice.

    \b
    Example:
      loglin lattice posteriors ark:exp/tri2b/decode_dev/lat.1.gz --words data/lang/words.txt --least 0.1
    """
    symbols = read_symbols(words) if words else None
    reader = LatticeReader(rspec, symbols if check_words else None)
    options = reader.with_scale(options)
    with open_output(named_file(output)) as file:
        for key, lattice in shown(reader, rspec, output):
            with naming_utterance(rspec, key):
                arcs = paths.likely_arcs(lattice, least, options.scale, options.penalty)
                if symbols:
                    spelling.check_words(lattice, symbols.words)
            lines = (
                f"{key}\t{start}\t{frames}\t{posterior:.6g}\t{symbols.words[word] if symbols else word}\n"
                for start, frames, posterior, word in arcs
            )
            file.write(encode("".join(lines)))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@click.option(
    "--beam", type=click.FloatRange(0), required=True, help="Keep the paths within this of the best."
)
@options_from(CostOptions)
@writes(wspec=Format.LATTICES)
def prune(rspec: str, wspec: str, beam: float, options: CostOptions) -> None:
    """Keep the arcs that lie on a path within the beam. Costs are written back unscaled.

    \b
    Example:
      loglin lattice prune ark:exp/tri2b/decode_dev/lat.1.gz ark:small.gz --beam 4
    """
    spare_source(rspec, wspec)
    reader = LatticeReader(rspec, keep_empty=True)
    weights = reader.with_scale(options).scale, options.penalty
    write_lattices(wspec, shown(reader.map(lambda _, each: paths.prune(each, beam, *weights)), rspec, wspec))


@click.command()
@click.argument("rspec", type=NAME)
@click.argument("wspec", type=NAME)
@click.option("--compact/--plain", default=True, help="Kaldi's CompactLattice, or one transition-id an arc.")
@click.option("--words", type=PATH, help=f"{WORDS_HELP} SLF needs it.")
@check_words_option
@click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    help="Seconds a frame, for SLF's times; by default what the lattices and their files show.",
)
@writes(wspec=[Format.LATTICES, Format.SLF])
def copy(
    rspec: str, wspec: str, compact: bool, words: Path | None, check_words: bool, frame_shift: float | None
) -> None:
    """Copy lattices between Kaldi's binary and text forms and HTK's SLF. They come out trimmed and sorted.

    Either side may be slf:FILE, or slf:DIR/ with a file for each lattice. SLF holds no transition-ids.

    \b
    Example:
      loglin lattice copy ark:exp/tri2b/decode_dev/lat.1.gz ark,t:lattices.txt
      loglin lattice copy ark:exp/tri2b/decode_dev/lat.1.gz slf:htk/ --words data/lang/words.txt
    """
    spare_source(rspec, wspec)
    symbols = read_symbols(words) if words else None
    if symbols and rspec.startswith(SLF):
        lattices = tallied(read_slf_files(rspec.removeprefix(SLF), symbols), rspec, keep_empty=True)
    elif not symbols and (rspec.startswith(SLF) or wspec.startswith(SLF)):
        raise LoglinError("SLF spells its words, so it needs --words")
    else:
        lattices = iter(LatticeReader(rspec, symbols if check_words else None, keep_empty=True))
    lattices = iter(shown(lattices, rspec, wspec))
    if symbols and wspec.startswith(SLF):
        write_slf_files(wspec.removeprefix(SLF), lattices, symbols, frame_shift, rspec)
    else:
        write_lattices(wspec, lattices, compact)
