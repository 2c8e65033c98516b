import re
import shutil
from pathlib import Path

import click
import pytest

from docs import make_commands, make_reference
from loglin.errors import LoglinError
from loglin.runtime.extras import NEEDS_PACKAGES
from tests.manual.blocks import run_page, run_shell

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = make_commands.commands()
NEEDS_ANOTHER_TOOLS_FILE = {"lm import"}


def path_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def example(in_the_demo):
    """Runs an example, which is skipped if it needs an extra that is not installed."""

    def run(runner, *arguments):
        try:
            runner(*arguments)
        except (AssertionError, LoglinError) as error:
            if NEEDS_PACKAGES in str(error):
                pytest.skip(str(error))
            raise

    return run


@pytest.mark.parametrize("page", sorted(set(PAGES) - {make_commands.PAGE, make_reference.PAGE}), ids=path_of)
def test_a_pages_examples_run(example, page, demo):
    text = page.read_text(encoding="utf-8")
    if "```console" in text:  # its figures are those of the whole dev set
        for name in "data/dev", "exp/tri2b/decode_dev":
            shutil.rmtree(name)
            shutil.copytree(demo / name, name)
    example(run_page, text, str(page))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example_that_runs(example, name):
    _, shown = make_commands.description_and_example(COMMANDS[name])
    assert f"loglin {name}" in shown
    example(run_shell, shown, name not in NEEDS_ANOTHER_TOOLS_FILE)


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nloglin lm info absent.lm\n```",
        "```console\n$ loglin lm info \\\n  absent.lm\n```",
        "```console\n$ loglin --version\nloglin, version 0.0\n```",
        "```sh\nmpiexec -n 2 loglin am train a b c --swoops 1\n```",
        "```sh\nlattice-copy 'ark:loglin lattice kopy a b |' ark:-\n```",
        "<!-- not run -->\n```sh\nloglin decode too few\n```",
        "<!-- not run -->\n```python\nfrom loglin import absent\n```",
        "```python\nopen('absent')\n```",
        "    loglin wer a b --absent",
    ],
)
def test_a_wrong_example_is_noticed(page):
    with pytest.raises((AssertionError, click.UsageError, ImportError, FileNotFoundError)):
        run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=path_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_command_reference_is_up_to_date():
    assert make_commands.PAGE.read_text(encoding="utf-8") == make_commands.reference(), "run `make docs`"
