"""`loglin lm`: using any language model or mixture, and selecting text."""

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
from loglin.errors import LoglinError
from loglin.io.files import atomic_text, is_stream
from loglin.kaldi.formats import Format
from loglin.lm import evaluate
from loglin.lm.coverage import check_vocabulary_option
from loglin.lm.load import load_model
from loglin.lm.mixture import Mixture, checked_weights
from loglin.lm.nbest import NbestOptions, hypothesis_costs, read_hypotheses, read_unknown_shares
from loglin.lm.protocol import LN_10, LanguageModel, sentence_starts
from loglin.lm.sample import SampleOptions
from loglin.lm.sample import sample as draw_sentences
from loglin.lm.select import SelectOptions, select_text
from loglin.lm.shortlist import with_backoff
from loglin.lm.vocabulary import END_WORD, read_word_list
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
    click.option("--weights", type=CommaSeparated(float), help="The weight of each --lm; equal by default."),
    click.option("--tune", type=PATH, metavar="TEXT", help="Use the weights that suit this text best."),
    backoff_option,
    unknown_option,
]


@dataclass(frozen=True)
class ScoreOptions(Options):
    dynamic: bool = option(False, "Let networks learn from each sentence once it is scored.")
    dynamic_rate: float = option(1.0, "Scales the learning rates of --dynamic.", minimum=0, maximum=10)
    check_vocabulary: bool = check_vocabulary_option()
    threads: int = threads_option()


def with_model(command: Command) -> Command:
    """Gives a command the options that name models, and passes it their mixture as `model`."""

    @functools.wraps(command)
    def load(
        paths: tuple[Path, ...],
        weights: tuple[float, ...] | None,
        tune: Path | None,
        backoff: str | None,
        unknown: str,
        **others: Any,
    ) -> None:
        if weights and tune:
            raise click.UsageError("give --weights or --tune, not both")
        weights, options = checked_weights(weights, len(paths)), others["options"]
        opened = functools.cache(lambda path: load_model(path, unknown))
        models = [opened(path) for path in paths]
        if isinstance(options, ScoreOptions) and options.dynamic:
            models = _adapting(models, options.dynamic_rate)
        if backoff:
            models = with_backoff(models, opened(Path(backoff)))
        threads = getattr(options, "threads", 1)
        if tune:
            weights = evaluate.tune_mixture(
                models, tune, threads, check_vocabulary=options.check_vocabulary
            ).weights
        command(model=Mixture(models, weights), **others)

    decorated: Command = load
    for decorate in reversed(MODEL_OPTIONS):
        decorated = decorate(decorated)
    return decorated


def _adapting(models: list[LanguageModel], rate: float) -> list[LanguageModel]:
    from loglin.lm.adapting import Adapting
    from loglin.lm.rnnme import Rnnme

    if not any(isinstance(model, Rnnme) for model in models):
        raise LoglinError("--dynamic needs a network among the --lm; n-grams do not learn")
    return [Adapting(model, rate) if isinstance(model, Rnnme) else model for model in models]


@click.command()
@click.argument("text", type=NAME)
@options_from(ScoreOptions)
@with_model
@json_option
def perplexity(text: str, model: Mixture, options: ScoreOptions, as_json: bool) -> None:
    """The perplexity of a model or a mixture on a text of a sentence a line.

    Sentence ends count as tokens, and so do unknown words, which are scored as the unknown token.
    `perplexity known` leaves those out, as SRILM and rnnlm do.

    \b
    Example:
      loglin lm perplexity lm/dev.txt --lm 4gram.bin
      loglin lm perplexity lm/dev.txt --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    result = asdict(
        evaluate.perplexity(model, text, options.threads, check_vocabulary=options.check_vocabulary)
    )
    report({**result, "unknown_token": model.unknown, "weights": list(model.weights)}, as_json)


@click.command()
@click.argument("text", type=NAME)
@options_from(ScoreOptions)
@with_model
@click.option("--per-word", is_flag=True, help="A line for each word, and a blank one after each sentence.")
@json_option
def score(text: str, model: Mixture, options: ScoreOptions, per_word: bool, as_json: bool) -> None:
    """The log10 probability of each sentence, a tab, and the sentence. TEXT may be - for standard input.

    With --json each sentence is one object on a line, with the score of every word.

    \b
    Example:
      loglin lm score lm/dev.txt --lm rnnme.lm --lm 4gram.bin --weights 0.6,0.4
    """
    for block in evaluate.score_file(model, text, options.threads, check_vocabulary=options.check_vocabulary):
        lines = _word_lines(block, as_json) if per_word or as_json else _sentence_lines(block)
        sys.stdout.write("".join(lines))


def _totals(block: evaluate.ScoredText) -> list[float]:
    totals = np.add.reduceat(block.scores, sentence_starts(block.tokens), dtype=np.float64) / LN_10
    return list(map(float, totals.round(6)))


def _sentence_lines(block: evaluate.ScoredText) -> Iterator[str]:
    text = " ".join(np.array([*block.words, "\n"], object)[block.tokens].tolist())
    return map("{:.6f}\t{}\n".format, _totals(block), text[:-2].split(" \n "))


def _word_lines(block: evaluate.ScoredText, as_json: bool) -> Iterator[str]:
    words = np.array([*block.words, END_WORD], object)[block.tokens].tolist()
    scores, unknown = (block.scores.astype(np.float64) / LN_10).round(6).tolist(), block.is_unknown.tolist()
    bounds = [*sentence_starts(block.tokens).tolist(), len(words)]
    for total, start, stop in zip(_totals(block), bounds, bounds[1:], strict=False):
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
@click.option("--unknown-probs", type=PATH, help="Lines of `word share`, like unk.probs, for such words.")
@click.option("--output", type=PATH, help="Where to write the costs; by default standard output.")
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
    shares = read_unknown_shares(unknown_probs) if unknown_probs else None
    with atomic_text(output) if output else nullcontext(sys.stdout) as file:
        for key, cost in hypothesis_costs(model, read_hypotheses(hypotheses), options, shares, hypotheses):
            file.write(f"{key} {cost:.5f}\n")


@click.command()
@options_from(SampleOptions)
@with_model
def sample(model: Mixture, options: SampleOptions) -> None:
    """Draw sentences from a model or a mixture, one a line.

    \b
    Example:
      loglin lm sample --lm rnnme.lm --count 5 --prefix 'AT NOON' --seed 1
    """
    for sentence in draw_sentences(model, options):
        sys.stdout.write(" ".join(sentence) + "\n")


@click.command()
@click.argument("texts", type=NAME, metavar="TEXT...", nargs=-1, required=True)
@click.option("--valid", type=PATH, required=True, help="In-domain text, by which chunks are judged.")
@click.option("--output", type=PATH, required=True, help="The chosen text, the best last.")
@click.option("--plot", type=PATH, help="Draw the chunks' perplexities into this .png, .svg or .pdf.")
@click.option("--vocab", type=PATH, help="The words to judge by; by default all.")
@unknown_option
@options_from(SelectOptions)
@json_option
@writes(output=Format.SENTENCES, plot=Format.DRAWING)
def select(
    texts: tuple[str, ...],
    valid: Path,
    output: Path,
    plot: Path | None,
    vocab: Path | None,
    unknown: str,
    options: SelectOptions,
    as_json: bool,
) -> None:
    """Cut text into chunks, drop those that predict in-domain text worst, and put the best last.

    \b
    Example:
      loglin lm select lm/train.txt.gz --valid lm/dev.txt --output chosen.txt.gz --plot chunks.png
    """
    if plot:
        from loglin.lm.select_plot import check_plot_name, plot_selection

        check_plot_name(plot)
    selection = select_text(texts, valid, output, options, read_word_list(vocab) if vocab else None, unknown)
    if plot:
        plot_selection(selection, plot)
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
