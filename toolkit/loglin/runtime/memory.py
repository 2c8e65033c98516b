"""How much memory and disk a job may use, and the refusal of one that cannot fit."""

import math
import os
import re
import resource
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from loglin.errors import InputError, LoglinError
from loglin.runtime.options import option

UNITS = {"M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: version 2 of cgroups names none.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_limit() -> int:
    """In bytes: the machine's, or less where a container or a cluster's scheduler says so."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_group_limits()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)  # `ulimit -v`, or Grid Engine's h_vmem
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def _group_limits() -> Iterator[int]:
    for line in MEMBERSHIP.read_text(errors="replace").splitlines() if MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in LIMIT_FILES:
            group = Path(name.lstrip("/"))
            for ancestor in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((GROUPS / controller / ancestor / LIMIT_FILES[controller]).read_text())


def memory_option() -> Any:
    """A field of an Options class, for `memory_budget` to read."""
    return option(None, "The memory limit, such as 500M or 4G. [default: half of what is available]")


def memory_budget(size: str | None) -> int:
    """The bytes that `memory` allows."""
    if size is None:
        return memory_limit() // 2
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([MGT])B?", size.upper())
    if not match:
        raise LoglinError(f"`memory` must be a size such as 500M or 4G, not {size}")
    return int(float(match[1]) * UNITS[match[2]])


def size_text(size: float, rounding: Callable[[float], int] = round) -> str:
    """In the units of `memory`, so that a figure in a message can be given to it."""
    unit = "G" if size > 999 * UNITS["M"] else "M"
    return f"{rounding(10 * size / UNITS[unit]) / 10:,.1f} {unit}B"


def require_memory(needed: int, what: str, remedy: str = "", budget: int | None = None) -> None:
    """`remedy` ends the message, as in "; lower `table`". `budget` is from `memory_budget`."""
    present = memory_limit() if budget is None else min(budget, memory_limit())
    if needed > present:
        sizes = f"{size_text(needed, math.ceil)} of memory, and this process may use {size_text(present)}"
        raise LoglinError(f"{what} needs {sizes}{remedy}")


def check_temp_dir(directory: str | os.PathLike[str] | None) -> None:
    if directory and not os.path.isdir(directory):
        raise LoglinError(f"`temp_dir` {directory} is not a directory")


def nearest_existing(path: str | os.PathLike[str]) -> Path:
    """The path or, if it is yet to be made, the closest of its parents that is there."""
    return next(place for place in (Path(path), *Path(path).absolute().parents) if place.exists())


def free_disk(directory: str | os.PathLike[str]) -> int:
    """In bytes. The directory need not exist yet."""
    return shutil.disk_usage(nearest_existing(Path(directory).resolve())).free


def require_disk(directory: str | os.PathLike[str], needed: int, what: str, remedy: str = "") -> None:
    if needed > (free := free_disk(directory)):
        cause = (
            f"{what} needs {size_text(needed, math.ceil)} of disk, and {size_text(free)} is free here{remedy}"
        )
        raise InputError(directory, cause)
