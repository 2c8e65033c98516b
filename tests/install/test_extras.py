"""What a missing extra says. `check.sh` runs those commands, in a clean environment."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from loglin.errors import LoglinError
from loglin.runtime.extras import EXTRAS, extra

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
DECLARED = PROJECT["optional-dependencies"]


def requirements(name):
    for each in DECLARED[name]:
        yield from requirements(each[len("loglin[") : -1]) if each.startswith("loglin[") else [each]


def complaint(name):
    with pytest.raises(LoglinError) as caught, extra(name):
        import an_absent_package  # noqa: F401
    return str(caught.value)


def command(name):
    return shlex.split(complaint(name).partition("Run: ")[2])


@pytest.mark.parametrize("name", DECLARED)
def test_the_error_ends_with_a_command_that_installs_the_extra(name, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr("loglin.runtime.extras.find_spec", lambda _: True)
    assert command(name) == ["/my env/python", "-m", "pip", "install", *requirements(name)]


def test_an_environment_without_pip_is_sent_to_uv(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert command("plot") == ["uv", "pip", "install", "--python", sys.executable, EXTRAS["plot"][1]]


def test_no_command_is_offered_where_kenlm_does_not_install(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    assert command("kenlm") == []
    assert "the kenlm wheel of loglin's release" in complaint("kenlm")
