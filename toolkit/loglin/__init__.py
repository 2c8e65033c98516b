"""Log-linear acoustic models, RNNME language models and lattice rescoring for Kaldi systems.

The public names stand in `__init__.pyi`. Each is imported on first use, so that a command starts quickly.
"""

import ast
import importlib
from functools import cache
from typing import Any

__version__ = "0.2.0"


@cache
def _homes() -> dict[str, tuple[str, str]]:
    """The module of each public name, and its name there."""
    with open(f"{__path__[0]}/__init__.pyi", "rb") as file:
        stub = ast.parse(file.read())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    return {each.asname or each.name: (node.module, each.name) for node in imports for each in node.names}


def __getattr__(public: str) -> Any:
    if public == "__all__":
        return list(_homes())
    if public not in _homes():
        raise AttributeError(f"module {__name__!r} has no attribute {public!r}")
    module, name = _homes()[public]
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return list(_homes())
