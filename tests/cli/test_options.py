"""What all commands have in common."""

import shutil
from collections import defaultdict

import click
import pytest

from docs.make_commands import commands
from loglin.cli import cli
from loglin.cli.completion import Bash

PARAMETERS = [(name, each) for name, command in commands().items() for each in command.params]


def test_shared_options_are_alike_in_every_command():
    forms = defaultdict(set)
    for _, option in PARAMETERS:
        if isinstance(option, click.Option):
            assert option.help, option.opts
            forms[option.opts[-1]].add((option.default, option.help))
    for name in ("--seed", "--unknown", "--ignore", "--backoff", "--min-active", "--mbr"):
        assert len(forms[name]) == 1, forms[name]


def test_every_argument_completes():
    arguments = [(name, each) for name, each in PARAMETERS if isinstance(each, click.Argument)]
    assert not [(name, each.name) for name, each in arguments if not each.shell_complete(None, "")]


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("lat", "plain,lattice"),
        ("lattice re", "plain,rescore"),
        ("lattice rescore --old-b", "plain,--old-backoff"),
        ("lattice rescore --mixing = lo", "plain,log-linear"),
        ("lattice copy ark : in.gz ark,t : ou", "file,ark,t:ou"),
    ],
)
def test_completion_in_bash(monkeypatch, words, offered):
    monkeypatch.setenv("COMP_WORDS", "\n".join(["loglin", *words.split()]))
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert Bash(cli, {}, "loglin", "_LOGLIN_COMPLETE").complete() == offered


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("decod", "decode'?"), ("rescore", "lattice rescore'?"), ("lattice bestpath", "lattice best-path'?")],
)
def test_a_mistyped_command_suggests_the_right_one(loglin, typed, meant):
    assert loglin(*typed.split(), fails=True).endswith(f"Did you mean 'cli {meant}\n")


@pytest.mark.parametrize(
    ("rspec", "wspec"),
    [("ark:lat", "ark,scp:lat,new.scp"), ("scp:lat.scp", "ark:lat"), ("scp:lat.scp", "ark,scp:new,lat.scp")],
)
def test_no_specifier_replaces_an_input(loglin, demo, tmp_path, monkeypatch, rspec, wspec):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo / "exp/tri2b/decode_test/lat.1.gz", "all.gz")
    loglin("lattice", "prune", "ark:all.gz", "ark,scp:lat,lat.scp", "--beam", 1)
    assert "is an input too" in loglin("lattice", "prune", rspec, wspec, "--beam", 0, fails=True)
