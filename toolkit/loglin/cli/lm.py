"""`loglin lm`: every command but `train`."""

import functools
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from loglin.cli.common import (
    NAME,
    PATH,
    Command,
    CommaSeparated,
    backoff_option,
    json_option,
    options_from,
    report,
    unknown_option,
    writes,
)
from loglin.io.files import atomic_text, is_stream
from loglin.kaldi.formats import Format
from loglin.lm import evaluate
from loglin.lm.coverage import check_vocabulary_option
from loglin.lm.mixture import Mixture
from loglin.lm.nbest import NbestOptions, hypothesis_costs
from loglin.lm.protocol import LN_10, sentence_starts
from loglin.lm.sample import SampleOptions
from loglin.lm.sample import sample as draw_sentences
from loglin.lm.select import SelectOptions, select_text
from loglin.lm.vocabulary import END_WORD
from loglin.runtime.options import Options, option, threads_option

MODEL_OPTIONS = [
    click.option(
        "--lm",
        "paths",
        type=PATH,
        multiple=True,
        required=True,
        help="An RNNME, ARPA file, KenLM binary, G.carpa or G.fst. Repeat it to mix models word by word.",
    ),
    click.option(
        "--weights",
        type=CommaSeparated(float),
        help="The interpolation weight of each --lm. [default: equal]",
    ),
    click.option(
        "--tune", type=PATH, metavar="TEXT", help="Use the weights that give this text the lowest perplexity."
    ),
    backoff_option,
    unknown_option,
]


@dataclass(frozen=True)
class ScoreOptions(Options):
    dynamic: bool = option(
        False, "Use dynamic evaluation: networks learn from each sentence after scoring it."
    )
    dynamic_rate: float = option(
        1.0, "Multiply the learning rates of --dynamic by this.", minimum=0, maximum=10
    )
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()


def with_model(command: Command) -> Command:
    """Gives a command the options that name models, and passes it their mixture as `model`."""

    @functools.wraps(command)
    def load(paths: tuple[Path, ...], weights: tuple[float, ...] | None, options: Any, **others: Any) -> None:
        model = evaluate.load_mixture(
            paths,
            weights,
            **{name: others.pop(name) for name in ("tune", "backoff", "unknown")},
            dynamic_rate=options.dynamic_rate if getattr(options, "dynamic", False) else None,
            threads=getattr(options, "threads", 1),
            check_vocabulary=options.check_vocabulary,
        )
        command(model=model, options=options, **others)

    decorated: Command = load
    for decorate in reversed(MODEL_OPTIONS):
        decorated = decorate(decorated)
    return decorated


@click.command()
@click.argument("text", type=NAME)
@options_from(ScoreOptions)
@with_model
@json_option
def perplexity(text: str, model: Mixture, options: ScoreOptions, as_json: bool) -> None:
    """Measure the perplexity of a model or a mixture. TEXT has one sentence per line.

    Sentence ends count as tokens, and so do unknown words, which are scored as the unknown token.
    `perplexity known` leaves those out, as SRILM and rnnlm do.

    \b
    Example:
      loglin lm perplexity lm/dev.txt --lm 4gram.bin
      loglin lm perplexity lm/dev.txt --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    result = evaluate.perplexity(model, text, options.threads, check_vocabulary=options.check_vocabulary)
    report({**asdict(result), "unknown_token": model.unknown, "weights": list(model.weights)}, as_json)


@click.command()
@click.argument("text", type=NAME)
@options_from(ScoreOptions)
@with_model
@click.option("--per-word", is_flag=True, help="Print a line per word, and a blank line after each sentence.")
@json_option
def score(text: str, model: Mixture, options: ScoreOptions, per_word: bool, as_json: bool) -> None:
    """Print the log10 probability of each sentence, a tab, and the sentence. TEXT may be - for stdin.

    With --json each sentence is one object on a line, with the score of every word.

    \b
    Example:
      loglin lm score lm/dev.txt --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    for block in evaluate.score_file(model, text, options.threads, check_vocabulary=options.check_vocabulary):
        sys.stdout.write("".join(_word_lines(block, as_json)) if per_word or as_json else block.lines())


def _word_lines(block: evaluate.ScoredText, as_json: bool) -> Iterator[str]:
    words = np.array([*block.words, END_WORD], object)[block.tokens].tolist()
    scores, unknown = (block.scores.astype(np.float64) / LN_10).round(6).tolist(), block.is_unknown.tolist()
    bounds = [*sentence_starts(block.tokens).tolist(), len(words)]
    totals = block.sentence_scores().round(6).tolist()
    for total, start, stop in zip(totals, bounds, bounds[1:], strict=False):
        span = slice(start, stop)
        if as_json:
            parts = {"words": words[span], "scores": scores[span], "unknown": unknown[span]}
            yield json.dumps({"score": total, **parts}) + "\n"
        else:
            for value, word, lacked in zip(scores[span], words[span], unknown[span], strict=True):
                yield f"{value:.6f}\t{word}\tunknown\n" if lacked else f"{value:.6f}\t{word}\n"
            yield "\n"


@click.command()
@click.argument("hypotheses", type=NAME)
@options_from(NbestOptions)
@with_model
@click.option(
    "--unknown-probs",
    type=PATH,
    help="Read each unknown word's share from lines of `word share`, as in unk.probs.",
)
@click.option("--output", type=PATH, help="Write the costs here. [default: standard output]")
@writes(output=Format.COSTS)
def nbest(
    hypotheses: str, model: Mixture, options: NbestOptions, unknown_probs: Path | None, output: Path | None
) -> None:
    """Turn lines of `key word word ...` into lines of `key cost`, as Kaldi's rnnlm_compute_scores.sh does.

    A cost is the negated natural log probability of the words and the sentence end.

    \b
    Example:
      loglin lattice nbest ark:exp/tri2b/decode_dev/lat.1.gz ark,t:nbest.txt --words data/lang/words.txt
      loglin lm nbest nbest.txt --lm rnnme.lm --output costs.txt
    """
    with atomic_text(output) if output else nullcontext(sys.stdout) as file:
        for key, cost in hypothesis_costs(model, hypotheses, options, unknown_probs):
            file.write(f"{key} {cost:.5f}\n")


@click.command()
@options_from(SampleOptions)
@with_model
def sample(model: Mixture, options: SampleOptions) -> None:
    """Draw sentences from a model or a mixture, and print one per line.

    \b
    Example:
      loglin lm sample --lm rnnme.lm --count 5 --prefix 'AT NOON' --seed 1
    """
    for sentence in draw_sentences(model, options):
        sys.stdout.write(" ".join(sentence) + "\n")


@click.command()
@click.argument("texts", type=NAME, metavar="TEXT...", nargs=-1, required=True)
@click.option(
    "--valid",
    "in_domain",
    type=PATH,
    required=True,
    help="The in-domain validation text, on which chunks are scored.",
)
@click.option(
    "--output", type=PATH, required=True, help="Write the chosen text here, with the best chunk last."
)
@click.option("--plot", type=PATH, help="Draw the chunks' perplexities into this .png, .svg or .pdf.")
@click.option("--vocab", "word_list", type=PATH, help="The vocabulary of the bigrams. [default: all words]")
@unknown_option
@options_from(SelectOptions)
@json_option
@writes(output=Format.SENTENCES, plot=Format.DRAWING)
def select(output: Path, as_json: bool, **arguments: Any) -> None:
    """Cut text into chunks, drop those that predict in-domain text worst, and put the best last.

    \b
    Example:
      loglin lm select lm/train.txt.gz --valid lm/dev.txt --output chosen.txt.gz --plot chunks.png
    """
    selection = select_text(output=output, **arguments)
    result: dict[str, object] = {
        "chunks": len(selection.sizes),
        "chunks_kept": len(selection.order),
        "tokens": int(selection.sizes.sum()),
        "tokens_kept": int(selection.sizes[selection.order].sum()),
        "threshold": selection.threshold,
    }
    if as_json:
        result |= {"perplexities": selection.perplexities.tolist(), "order": selection.order.tolist()}
    if not is_stream(output):  # the text itself may be on standard output
        report(result, as_json)


@click.command()
@click.argument("rnnlm_file", type=PATH)
@click.option("--output", type=PATH, required=True, help="The file to write.")
@unknown_option
@writes(output=Format.RNNME)
def import_(rnnlm_file: Path, output: Path, unknown: str) -> None:
    """Read a model of Mikolov's rnnlm, in its text or binary form.

    \b
    Example:
      loglin lm import rnnlm.bin --output imported.lm
    """
    from loglin.lm.rnnme.mikolov import read_rnnlm

    read_rnnlm(rnnlm_file, unknown).save(output)


@click.command()
@click.argument("model", type=PATH)
@click.option("--output", type=PATH, required=True, help="The file to write.")
@writes(output=Format.RNNLM)
def export(model: Path, output: Path) -> None:
    """Write a model for rnnlm and Kaldi's lattice-lmrescore-rnnlm.

    Their format holds imported models, and those trained with `--cell sigmoid`.

    \b
    Example:
      loglin lm train lm/train.txt.gz --valid lm/dev.txt --cell sigmoid --epochs 1 --output sigmoid.lm
      loglin lm export sigmoid.lm --output rnnlm.bin
    """
    from loglin.lm.rnnme.mikolov import write_rnnlm

    write_rnnlm(model, output)


@click.command()
@click.argument("model", type=PATH)
@json_option
def info(model: Path, as_json: bool) -> None:
    """Describe a model of `lm train` or `lm import`.

    \b
    Example:
      loglin lm info rnnme.lm
    """
    from loglin.lm.rnnme import Rnnme

    report(Rnnme.load(model).describe(), as_json)
