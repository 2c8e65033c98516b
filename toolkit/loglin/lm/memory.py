"""How much memory this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: version 2 of cgroups names none.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_limit() -> int:
    """In bytes: the machine's, or less where a container or a cluster's scheduler says so."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_group_limits()])


def _group_limits() -> Iterator[int]:
    for line in MEMBERSHIP.read_text(errors="replace").splitlines() if MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in LIMIT_FILES:
            group = Path(name.lstrip("/"))
            for ancestor in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((GROUPS / controller / ancestor / LIMIT_FILES[controller]).read_text())
