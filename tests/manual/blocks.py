"""Runs the code blocks of a page, in this process and in the working directory.

A shell line runs if it starts with `loglin`. Any other `loglin ...`, such as one after mpiexec, inside a
specifier or in a block under `<!-- not run -->`, is checked against the real options. Of a Python block under
that line, the imports run. What a console block shows after a command must be its output; `...` is any text.
A block under `<!-- file: NAME -->` is written to that file.
"""

import ast
import glob
import re
import shlex
import subprocess
from doctest import ELLIPSIS, OutputChecker
from itertools import groupby, takewhile
from pathlib import Path

import click
from click.testing import CliRunner

from loglin.cli import cli

FENCED = re.compile(
    r"^(?:(<!-- not run.*-->)\n+|<!-- file: (\S+) -->\n)?```(\w*)\n((?s:.*?))^```", re.MULTILINE
)
INDENTED = re.compile(r"^ {4}(?:\$ )?((?:mpiexec .*)?loglin (?:.*[\\|]\n)*.*)", re.MULTILINE)
PROMPTED = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NESTED = re.compile(r"(?:\$\(|^(?:ark|scp)[\w,]*:|\| ?)(loglin [^|)]*)")
WHOLE_JOBS = [["demo"], ["recipe"], ["am", "compare"]]  # each has a test of its own


def parse(arguments):
    """Raises click's error if the command would refuse these arguments."""
    command, context = cli, None
    try:
        while isinstance(command, click.Group):
            context = click.Context(command, context, **command.context_settings)
            arguments = command.make_parser(context).parse_args(list(arguments))[1]
            if not arguments:
                return
            _, command, arguments = command.resolve_command(context, arguments)
        command.make_context("loglin", arguments, context)
    except click.exceptions.Exit:  # --help
        pass


def _pipelines(block):
    for line in re.sub(r"\\\n|(?<=\|)\n", " ", block).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for words in _split(lexer, {";", "&&", "||", "&", "do", "then"}):
            yield _split(words, {"|"})


def _split(words, separators):
    return [list(run) for separator, run in groupby(words, separators.__contains__) if not separator]


def _run(words, variables, stdin):
    arguments = list(takewhile(lambda word: word not in ("<", ">"), words))
    redirected = dict(zip(words[len(arguments) :: 2], words[len(arguments) + 1 :: 2], strict=True))
    arguments = [name for word in arguments for name in sorted(glob.glob(word)) or [word]]
    stdin = Path(redirected["<"]).read_bytes() if "<" in redirected else stdin
    result = CliRunner().invoke(cli, ["-q", *arguments], stdin, variables, catch_exceptions=False)
    assert result.exit_code == 0, f"loglin {shlex.join(words)}\n{result.stderr}"
    if ">" in redirected:
        Path(redirected[">"]).write_bytes(result.stdout_bytes)
    return result.stdout_bytes


def run_shell(block, run=True):
    """Returns what the last line printed, if it ran."""
    piped = None
    subprocess.run(["bash", "-n"], input=block, text=True, check=True)
    for pipeline in _pipelines(block):
        piped = b"" if run else None  # None once a command has not run
        for words in pipeline:
            for nested in (found for word in words for found in NESTED.findall(word)):
                parse(shlex.split(nested)[1:])
            if "loglin" not in words[:-1]:
                piped = None
                continue
            before, after = words[: words.index("loglin")], words[words.index("loglin") + 1 :]
            plain = all("=" in word for word in before) and not any("$" in word for word in after)
            if plain and piped is not None and not any(after[: len(job)] == job for job in WHOLE_JOBS):
                piped = _run(after, dict(word.split("=", 1) for word in before), piped)
            else:
                parse(list(takewhile(lambda word: word not in ("<", ">"), after)))
                piped = None
    return piped


def run_page(text, name="page"):
    names = {"__name__": "example"}
    for match in FENCED.finditer(text):
        not_run, file, language, block = match.groups()
        if file:
            Path(file).write_text(block, encoding="utf-8")
        elif language == "sh":
            run_shell(block, run=not not_run)
        elif language == "console":  # commands after `$ `, and their output
            for command, shown in PROMPTED.findall(block):
                printed = run_shell(command, run=not not_run)
                if shown:
                    assert printed is not None, f"{command} shows an output, so it must run"
                    assert OutputChecker().check_output(shown, printed.decode(), ELLIPSIS), printed.decode()
        elif language == "python":
            code = ast.parse("\n" * text.count("\n", 0, match.start(4)) + block, name)
            if not_run:
                code.body = [each for each in code.body if isinstance(each, ast.Import | ast.ImportFrom)]
            exec(compile(code, name, "exec"), names)
    for line in INDENTED.findall(FENCED.sub("", text)):
        run_shell(line, run=False)
