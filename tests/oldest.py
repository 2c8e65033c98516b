"""Prints the dependencies, each pinned to its lower bound, for `make test-oldest`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in ("audio", "mpi", "plot")]
for requirement in sum(extras, project["dependencies"]):
    print(requirement.replace(">=", "==", 1) if ">=" in requirement.partition(";")[0] else requirement)
