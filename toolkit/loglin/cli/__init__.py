"""The `loglin` command. A command's module is imported only when it runs, which keeps start-up short."""

import importlib
import logging
import os
import signal
import sys
from typing import Any

import click

from loglin import __version__
from loglin.errors import LoglinError
from loglin.kernels import VariantError

# A command is "module:function" with its line of help; a group is a table with its line of help.
Table = dict[str, tuple["str | Table", str]]

AM: Table = {
    "train": ("am:train", "Train a model from Kaldi alignments."),
    "evaluate": ("am:evaluate", "Cross-entropy and frame error on aligned data."),
    "forward": ("am:forward", "Write log-likelihoods for any decoder."),
    "align": ("align:align", "Align transcripts with a model."),
    "export": ("am:export", "Write the model for Kaldi's nnet3 programs."),
    "compare": ("am:compare", "Compare the optimisers on your data."),
}
NGRAM: Table = {
    "train": ("ngram:train", "Estimate a modified Kneser-Ney model."),
    "compile": ("ngram:compile_arpa", "Turn an ARPA file into a KenLM binary."),
}
LM: Table = {
    "train": ("rnnme:train", "Train an RNNME."),
    "perplexity": ("lm:perplexity", "Perplexity of a model or a mixture."),
    "score": ("lm:score", "Score sentences and words."),
    "nbest": ("lm:nbest", "Rescore n-best lists."),
    "sample": ("lm:sample", "Draw sentences from a model."),
    "select": ("lm:select", "Choose and order training text for a domain."),
    "import": ("rnnme:import_", "Read a model of Mikolov's rnnlm."),
    "export": ("rnnme:export", "Write a model for rnnlm and Kaldi."),
    "info": ("rnnme:info", "Describe a stored model."),
}
LATTICE: Table = {
    "rescore": ("rescore:rescore", "Replace the language model's costs."),
    "tune": ("tune:tune", "Choose rescoring weights on dev lattices."),
    "generate": ("decode:generate", "Decode any model's log-likelihoods."),
    "best-path": ("lattice:best_path", "The best word sequence."),
    "nbest": ("lattice:nbest", "The n best word sequences."),
    "mbr": ("words:mbr", "Minimum Bayes risk decoding."),
    "ctm": ("words:ctm", "Word times and confidences."),
    "align-words": ("words:align_words", "Move arc boundaries to word boundaries."),
    "oracle": ("lattice:oracle", "Oracle WER and depth."),
    "posteriors": ("lattice:posteriors", "Posterior probabilities."),
    "prune": ("lattice:prune", "Keep the paths inside a beam."),
    "copy": ("lattice:copy", "Convert between formats."),
    "draw": ("words:draw", "Draw a lattice."),
}
COMMANDS: Table = {
    "recipe": ("recipe:recipe", "Run the whole job, from a Kaldi directory to a WER table."),
    "am": (AM, "Train and use the log-linear acoustic model."),
    "decode": ("decode:decode", "Decode a data directory into lattices."),
    "ngram": (NGRAM, "Estimate n-gram language models."),
    "lm": (LM, "Train the RNNME; use any language model."),
    "lattice": (LATTICE, "Rescore, search and convert lattices."),
    "score": ("score:score", "Sweep the LM weight and penalty over a decode directory."),
    "wer": ("score:wer", "Word error rate of hypotheses against references."),
    "features": ("audio:features", "Compute features from audio."),
    "transcribe": ("transcribe:transcribe", "Turn audio files into text."),
    "info": ("info:info", "Show the version, the kernels and the libraries in use."),
}


class LazyGroup(click.Group):
    def __init__(self, *args: Any, table: Table, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.table:
            return None
        target, summary = self.table[cmd_name]
        if isinstance(target, dict):
            return LazyGroup(cmd_name, table=target, help=summary)
        module, function = target.split(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self.table.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (LoglinError, VariantError) as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from error


@click.group(
    cls=LazyGroup,
    table=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="loglin")
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings.")
def cli(quiet: bool) -> None:
    """Log-linear acoustic models, RNNME language models and lattice rescoring for Kaldi systems.

    \b
    Example:
      loglin am train data/train exp/tri2b_ali exp/loglin
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("loglin").setLevel(logging.WARNING if quiet else logging.INFO)


def main() -> None:
    # Set before NumPy loads: our threads call BLAS, whose own would only cost start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # An exit, unlike the default action, unwinds the stack and so removes unfinished outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    cli(prog_name="loglin")
