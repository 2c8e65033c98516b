"""The demo, and the files that come with the package."""

import os
import shutil
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import PathLike, atomic_files
from loglin.recipe.egs import OUR_FIRST_PASS, Layout
from loglin.recipe.options import RecipeOptions
from loglin.recipe.run import run_recipe

# In a checkout these are links to data/ and recipes/steps/; a wheel holds the files themselves.
CORPUS = (Path(__file__).parents[1] / "demo-corpus").resolve()
STEPS = (Path(__file__).parents[1] / "egs-steps").resolve()
WORK = "exp/recipe"
MARKER = ".loglin-demo"


def _copy(sources: dict[str, Path], directory: Path) -> None:
    """Copies contents alone, as an installed package may be read-only."""
    with atomic_files(directory) as scratch:
        for name, source in sources.items():
            for file in filter(Path.is_file, [source, *source.rglob("*")]):
                target = scratch / name / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)


def _results(layout: Layout) -> dict[str, Path]:
    """The recipe's results, by the names that the manual's examples give them."""
    decoded = {f"exp/loglin/decode_{name}": layout.lattices(OUR_FIRST_PASS, name) for name in layout.sets}
    return {"exp/loglin": layout.model, **decoded, "4gram.bin": layout.ngram, "rnnme.lm": layout.rnnme}


def run_demo(directory: PathLike, options: RecipeOptions) -> str | None:
    """Makes `directory` a copy of the synthetic corpus, runs the recipe there, and returns its table."""
    directory = Path(directory)
    if not (directory / MARKER).exists():
        if directory.exists() and any(directory.iterdir()):
            raise InputError(directory, "holds other files; give the demo a directory of its own")
        _copy({".": CORPUS}, directory)
        (directory / MARKER).touch()
    table = run_recipe(directory, directory / WORK, options)
    results = _results(Layout(options, directory / WORK))
    # What is there already may be the user's own by now.
    _copy({name: path for name, path in results.items() if not os.path.lexists(directory / name)}, directory)
    return table
