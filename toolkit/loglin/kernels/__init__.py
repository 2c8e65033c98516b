"""Compiled kernels, and the choice among the instruction sets that they were built for."""

import importlib
import os
from functools import cache
from types import ModuleType

from loglin.kernels import cpu

VARIANTS = ("avx512", "avx2", "neon_bf16", "neon_dot", "neon", "portable")  # best first


class VariantError(RuntimeError):
    """The kernels asked for cannot run here."""


def available() -> list[str]:
    """The variants that this CPU runs, best first."""
    supported = cpu.supported()
    return [variant for variant in VARIANTS if supported[variant]]


@cache
def chosen() -> str:
    """The variant in use: the one that LOGLIN_KERNELS names, or else the best."""
    variant = os.environ.get("LOGLIN_KERNELS") or available()[0]
    if variant not in available():
        cause = "this CPU does not support it" if variant in VARIANTS else "there is no such variant"
        raise VariantError(f"LOGLIN_KERNELS={variant}: {cause}; choose from {', '.join(available())}")
    return variant


def load(name: str, variant: str | None = None) -> ModuleType:
    """The build of a vectorised kernel for one instruction set."""
    return importlib.import_module(f"{__name__}.{variant or chosen()}.{name}")
