"""`from loglin.kernels.simd import NAME` gives that kernel's build for the chosen instruction set."""

from types import ModuleType

from loglin.kernels import load


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return load(name)
