"""`loglin info`."""

import platform

import click
import numpy as np
from threadpoolctl import threadpool_info

from loglin import __version__, kernels
from loglin.cli.common import json_option, report
from loglin.runtime.parallel import available_threads


@click.command()
@json_option
def info(as_json: bool) -> None:
    """Show the version, the kernels and the libraries in use.

    \b
    Example:
      loglin info
      LOGLIN_KERNELS=portable loglin info
    """
    blas = [library for library in threadpool_info() if library["user_api"] == "blas"]
    result = {
        "version": __version__,
        "kernels": kernels.chosen(),
        "available_kernels": kernels.available(),
        "threads": available_threads(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "blas": [f"{each['internal_api']} {each['version']} {each.get('architecture', '')}" for each in blas],
    }
    report(result, as_json)
