"""The `loglin` command. A command's module is imported only when it runs, which keeps start-up short."""

import importlib
import logging
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from loglin import __version__
from loglin.cli.process import LogFormatter, as_a_process, plain_errors

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# A command is "module:function" with its line of help; a group is a table with its line of help.
Table = dict[str, tuple["str | Table", str]]

AM: Table = {
    "train": ("am:train", "Train a model from Kaldi alignments."),
    "evaluate": ("am:evaluate", "Measure cross-entropy and frame error on aligned data."),
    "forward": ("am:forward", "Write log-likelihoods for any decoder."),
    "align": ("align:align", "Align transcripts with a model."),
    "export": ("am:export", "Write the model for Kaldi's nnet3 programs."),
    "compare": ("am:compare", "Compare the optimisers on your data."),
}
NGRAM: Table = {
    "train": ("ngram:train", "Estimate a modified Kneser-Ney model."),
    "merge": ("ngram:merge", "Interpolate models into one backoff model."),
    "prune": ("ngram:prune", "Shrink a model by entropy pruning."),
    "compile": ("ngram:compile_arpa", "Turn an ARPA file into a KenLM binary, G.fst or G.carpa."),
}
LM: Table = {
    "train": ("lm_train:train", "Train an RNNME, a recurrent language model with hashed n-gram features."),
    "perplexity": ("lm:perplexity", "Measure the perplexity of a model or a mixture."),
    "score": ("lm:score", "Score sentences and words."),
    "nbest": ("lm:nbest", "Rescore n-best lists."),
    "sample": ("lm:sample", "Draw sentences from a model."),
    "select": ("lm:select", "Choose and order training text for a domain."),
    "import": ("lm:import_", "Read a model of Mikolov's rnnlm."),
    "export": ("lm:export", "Write a model for rnnlm and Kaldi."),
    "info": ("lm:info", "Describe a stored model."),
}
LATTICE: Table = {
    "rescore": ("rescore:rescore", "Replace the language model's costs."),
    "tune": ("tune:tune", "Choose rescoring weights on dev lattices."),
    "weights": ("weights:weights", "Choose rescoring weights on a text."),
    "generate": ("decode:generate", "Decode any model's log-likelihoods."),
    "best-path": ("lattice:best_path", "Write the best word sequence."),
    "nbest": ("lattice:nbest", "Write the n best word sequences."),
    "mbr": ("lattice:mbr", "Decode with minimum Bayes risk (MBR)."),
    "ctm": ("lattice:ctm", "Write word times and confidences, as CTM."),
    "align-words": ("lattice:align_words", "Move arc boundaries to word boundaries."),
    "oracle": ("lattice:oracle", "Measure the oracle WER and the lattice depth."),
    "posteriors": ("lattice:posteriors", "Write the posterior probability of each arc."),
    "prune": ("lattice:prune", "Keep the paths inside a beam."),
    "copy": ("lattice:copy", "Convert between formats."),
    "draw": ("lattice:draw", "Draw a lattice."),
}
COMMANDS: Table = {
    "demo": ("demo:demo", "Run the whole job on a small corpus that comes with loglin."),
    "recipe": ("recipe:recipe", "Run the whole job, from a Kaldi directory to a WER table."),
    "am": (AM, "Train and use the log-linear acoustic model."),
    "graph": ("graph:graph", "Build a decoding graph, with new words or another language model."),
    "decode": ("decode:decode", "Decode a data directory into lattices."),
    "ngram": (NGRAM, "Estimate, merge, prune and compile n-gram language models."),
    "lm": (LM, "Train the RNNME, and use any language model."),
    "lattice": (LATTICE, "Rescore, search and convert lattices."),
    "score": ("score:score", "Sweep the LM weight and penalty over a decode directory."),
    "wer": ("wer:wer", "Measure the word error rate of hypotheses against references."),
    "features": ("features:features", "Compute features from audio."),
    "transcribe": ("transcribe:transcribe", "Turn audio files into text."),
    "steps": ("steps:steps", "Show where the scripts for your own run.sh are."),
    "completion": ("completion:completion", "Print the completion script for bash, zsh or fish."),
    "info": ("info:info", "Show the version, the kernels and the libraries in use."),
}


def command_paths(table: Table) -> Iterator[list[str]]:
    """The words of each group and each command, such as ["am"] and ["am", "train"]."""
    for name, (target, _) in table.items():
        yield [name]
        if isinstance(target, dict):
            yield from ([name, *rest] for rest in command_paths(target))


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
            first = f"{cmd_name} {next(iter(target))}"
            return LazyGroup(
                cmd_name, table=target, help=f"{summary}\n\n\b\nExample:\n  loglin {first} --help"
            )
        module, function = target.split(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), function)
        from loglin.cli.kaldi_style import CONFIG

        if CONFIG not in command.params and any(isinstance(each, click.Option) for each in command.params):
            command.params.append(CONFIG)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.table and not ctx.resilient_parsing:
            from difflib import get_close_matches

            paths = list(command_paths(self.table))  # `loglin rescore` means `loglin lattice rescore`
            nearest = get_close_matches(args[0], [path[-1] for path in paths], n=1)
            meant = [f"'{ctx.command_path} {' '.join(path)}'" for path in paths if path[-1] in nearest]
            if meant:
                ctx.fail(f"No such command {args[0]!r}. Did you mean {' or '.join(meant)}?")
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not isinstance(command, click.Group) and not ctx.resilient_parsing:
            from loglin.cli.kaldi_style import translated

            rest = translated(command, rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self.table.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """From the table, where click would import every command."""
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=summary) for name, (_, summary) in self.table.items()]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [item for item in names if item.value.startswith(incomplete)] + options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with plain_errors():  # --help is printed here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_errors():
            return super().invoke(ctx)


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
      loglin demo
      loglin lattice rescore --help
    """
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("loglin").setLevel(logging.WARNING if quiet else logging.INFO)


def main() -> None:
    if "_LOGLIN_COMPLETE" in os.environ:
        importlib.import_module(f"{__name__}.completion")
    with as_a_process():
        cli(prog_name="loglin")
