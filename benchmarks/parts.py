"""What the benchmarks at scale share: their command line, and a scratch copy of libri for each part."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from benchmarks.inputs import Bench


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parser_of_parts(name: str, description: str, parts: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    parser.add_argument("--data", type=absolute, required=True, help="the folder that holds corpora/libri")
    parser.add_argument("--work", type=absolute, help="where scratch files go; it must be a real disk")
    parser.add_argument("--only", choices=parts, action="append")
    return parser


@contextmanager
def in_libri(arguments: argparse.Namespace) -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir=arguments.work) as scratch, chdir(scratch):
        Bench(arguments.data, Path(), Path(), False, False).enter("libri")
        yield
