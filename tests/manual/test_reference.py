"""The public interface: its names, their docstrings and their examples."""

import doctest
import inspect
import subprocess
import sys

import pytest

import loglin
from docs import make_reference

DOCUMENTED = [name for name in loglin.__all__ if not make_reference.is_options(getattr(loglin, name))]


def test_importing_the_package_loads_none_of_it():
    code = (
        "import loglin, sys; print(*(name for name in sys.modules if name.startswith(('loglin.', 'numpy'))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_has_each_parameter_and_an_example_that_runs(name, in_the_demo):
    value = getattr(loglin, name)
    sections = make_reference.sections(value)
    if "Parameters" in sections or not inspect.isclass(value):
        listed = make_reference.entries(sections.get("Parameters", ""))
        named = {each.strip("* ") for names, _, _ in listed for each in names.split(",")}
        assert named == set(inspect.signature(value).parameters)
    if not inspect.isclass(value) and inspect.signature(value).return_annotation is not None:
        assert sections.keys() & {"Returns", "Yields"}
    example = doctest.DocTestParser().get_doctest(sections["Examples"], {}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(example)
    assert attempted and not failed


def test_every_set_of_options_says_what_it_is_for():
    for name in set(loglin.__all__) - set(DOCUMENTED):
        assert not getattr(loglin, name).__doc__.startswith(f"{getattr(loglin, name).__name__}("), name


def test_the_python_reference_is_up_to_date():
    assert make_reference.PAGE.read_text(encoding="utf-8") == make_reference.reference(), "run `make docs`"
