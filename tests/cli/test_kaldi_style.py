"""Options as Kaldi's programs take them."""

import click
import pytest

from docs.make_commands import commands
from loglin.cli.kaldi_style import CONFIG, translated

FLAGS = [
    (name, option.opts[-1])
    for name, command in commands().items()
    for option in command.params
    if isinstance(option, click.Option) and option.is_bool_flag and not isinstance(command, click.Group)
]


def parsed(command, *words):
    return command.make_context("", translated(command, list(words)), resilient_parsing=True).params


def test_every_flag_takes_true_and_false():
    for name, flag in FLAGS:
        command = commands()[name]
        (option,) = (each for each in command.params if flag in each.opts)
        for value, meant in ("true", True), ("false", False), ("T", True), ("0", False):
            assert parsed(command, f"{flag}={value}")[option.name] is meant, (name, flag)


def test_every_command_with_options_takes_a_config():
    without = {name for name, command in commands().items() if CONFIG not in command.params}
    assert without == {"", "am", "lattice", "lm", "ngram", "completion", "steps"}


def test_the_command_line_overrides_the_config(tmp_path):
    config = tmp_path / "decode.config"
    config.write_bytes(b"--beam=3 # narrow\r\n\r\n--lattice_beam=2\r\n--determinize=false\r\n--json\r\n")
    decode = commands()["decode"]
    values = parsed(decode, "--beam", "5", f"--config={config}", "--print-args=false")
    assert [values[name] for name in ("beam", "lattice_beam", "determinize", "as_json")] == [
        5,
        2,
        False,
        True,
    ]
    values = parsed(decode, "--config", str(config), "--determinize", "--json=false")
    assert [values[name] for name in ("beam", "determinize", "as_json")] == [3, True, False]


def test_values_and_arguments_stay_as_they_are():
    values = parsed(commands()["wer"], "--ignore", "--json=x_y", "--", "--per_utterance=true", "a_b")
    assert (values["ignore"], str(values["ref"])) == (("--json=x_y",), "--per_utterance=true")


@pytest.mark.parametrize(
    ("line", "said"),
    [("--bean=3", "--bean is not an option"), ("--beam=wide", "--beam: 'wide'"), ("--json=x", "--json: 'x'")],
)
def test_a_bad_config_is_named(loglin, tmp_path, line, said):
    (tmp_path / "conf").write_text(f"\n{line}\n")
    assert f"conf: line 2: {said}" in loglin("decode", "--config", tmp_path / "conf", fails=True)
