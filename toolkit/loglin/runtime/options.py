"""Options as frozen dataclasses: a default, its help and its limits stand once, for command and library."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from loglin.errors import LoglinError
from loglin.runtime.parallel import available_threads

QUOTES = "'\""
_PARAMETER = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`")


def option(
    default: Any,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
    choices: Sequence[object] | None = None,
) -> Any:
    """A field of an Options class. `minimum` and `maximum` are inclusive; `above` is not."""
    limits = {"minimum": minimum, "maximum": maximum, "above": above, "choices": choices}
    return field(default=default, metadata={"help": help, **limits})


def inherited(options: type[Options], name: str, default: Any = MISSING) -> Any:
    """Another class's field with its help and limits, and perhaps another default."""
    member = options.__dataclass_fields__[name]
    return field(default=member.default if default is MISSING else default, metadata=member.metadata)


def threads_option() -> Any:
    return option(
        available_threads(),
        "The number of threads. The default is all available cores.",
        minimum=1,
        maximum=1024,
    )


def seed_option() -> Any:
    return option(0, "The random seed.", minimum=0, maximum=2**32 - 1)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parameter(name: str) -> str:
    """A flag as the library's messages name it: `lattice_beam` for --lattice-beam."""
    return f"`{name[2:].replace('-', '_')}`" if name.startswith("--") else name


def with_flags(message: str) -> str:
    """A message of the library for the command line: `beam=3` is --beam 3, and `mbr=False` is --no-mbr."""

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if value == "False":
            return flag(f"no_{name}")
        return flag(name) if value in (None, "True") else f"{flag(name)} {value.strip(QUOTES)}"

    return _PARAMETER.sub(as_flag, message)


def _broken_limit(value: Any, limits: Any) -> str | None:
    # Each test is negated so that NaN fails it.
    if (choices := limits.get("choices")) is not None and value not in choices:
        return f"one of {', '.join(map(str, choices))}"
    if (minimum := limits.get("minimum")) is not None and not value >= minimum:
        return f"at least {minimum}"
    if (above := limits.get("above")) is not None and not value > above:
        return f"above {above}"
    if (maximum := limits.get("maximum")) is not None and not value <= maximum:
        return f"at most {maximum}"
    return None


@dataclass(frozen=True)
class Options:
    """Checks the limits of its fields. None always passes: it stands for a choice left to the program."""

    def __post_init__(self) -> None:
        for member in fields(self):
            value = getattr(self, member.name)
            if isinstance(value, list):
                object.__setattr__(self, member.name, value := tuple(value))
            for item in value if isinstance(value, tuple) else [value]:
                if item is not None and (limit := _broken_limit(item, member.metadata)):
                    raise LoglinError(f"`{member.name}` must be {limit}, not {item}")
