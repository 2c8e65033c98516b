"""The length of an archive, which only a pass over it can tell."""

import os
from collections.abc import Callable, Iterable

from loglin.io.files import PathLike
from loglin.kaldi.table import is_script, named_file


def counter(rspec: PathLike, read: Callable[[PathLike], Iterable[object]]) -> Callable[[], int] | None:
    """A `total` for a progress bar. A pipe cannot be read twice, and a script may name pipes."""
    name = os.fspath(named_file(rspec))
    if is_script(rspec) or name == "-" or not os.path.isfile(name):
        return None
    return lambda: sum(1 for _ in read(rspec))
