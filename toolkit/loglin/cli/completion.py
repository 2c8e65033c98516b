"""`loglin completion`, and what bash needs beyond click's own completion."""

from itertools import pairwise

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete, add_completion_class


@add_completion_class
class Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """Bash hands over `ark:lat.gz` and `--lm=a.bin` as three words each, which would miscount them."""
        arguments, incomplete = super().get_completion_args()
        words: list[str] = []
        for before, word in pairwise(["", *arguments, incomplete]):
            if words and {before, word} & {":", "="}:
                words[-1] += word
            else:
                words.append(word)
        return words[:-1], words[-1]


SHELLS = {"bash": Bash, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that lets a shell complete commands, options, choices and paths.

    \b
    Example:
      eval "$(loglin completion bash)"
      loglin completion fish > loglin.fish
    """
    click.echo(SHELLS[shell](context.find_root().command, {}, "loglin", "_LOGLIN_COMPLETE").source())
