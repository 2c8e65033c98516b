"""Tables of keyed values, named by Kaldi's specifiers: `ark:...`, `scp:...` and `ark,scp:...`."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from loglin.errors import InputError
from loglin.io.files import COMPRESSED_SUFFIXES, PathLike, atomic_file, is_stream
from loglin.io.text import WHITESPACE, clean_blocks, encode, number_lines, split
from loglin.kaldi import shell
from loglin.kaldi.formats import Format
from loglin.kaldi.outputs import check_file, is_among
from loglin.kaldi.source import MAX_TOKEN_BYTES, Source
from loglin.kaldi.stream import open_input, open_output, open_seekable, split_offset

WRITTEN_AT_ONCE = 1 << 20  # bytes; a compressor holds all the output of one call
READ_FLAGS = {"ark", "scp", "b", "t", "o", "no", "p", "np", "s", "ns", "cs", "ncs", "bg"}
WRITE_FLAGS = {"ark", "scp", "b", "t", "f", "nf", "p"}
_RANGE = re.compile(r"(.+)\[([^\[]*)\]")
SCRIPT_SUFFIXES = (".scp", ".scp.gz")
# What a program in a pipe may make of a table. No model and no audio is among them.
FILTERED = (
    Format.TRANSCRIPTS,
    Format.SENTENCES,
    Format.CTM,
    Format.COSTS,
    Format.POSTERIORS,
    Format.INTEGERS,
    Format.MATRICES,
    Format.LATTICES,
    Format.SLF,
    Format.SCRIPT,
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A line of an scp file."""

    key: str
    location: str
    range: str | None
    script: str
    line: int

    def error(self, cause: str) -> InputError:
        return InputError(self.script, cause, f"line {self.line}, key {self.key}")


def _parse(specifier: PathLike, allowed: set[str]) -> tuple[set[str], PathLike]:
    """A `Path` stands for that file: a script if it ends in `.scp` or `.scp.gz`, or else an archive."""
    if not isinstance(specifier, str):
        return {"scp" if os.fspath(specifier).endswith(SCRIPT_SUFFIXES) else "ark"}, specifier
    prefix, colon, name = specifier.partition(":")
    flags = set(re.split("[, ]+", prefix))
    if not colon or not flags & {"ark", "scp"}:
        raise InputError(specifier, f"is not a Kaldi specifier; {_as_specifier(specifier)}")
    if flags - allowed:
        raise InputError(specifier, f"has the unknown flag {min(flags - allowed)!r}")
    return flags, name.strip()


def _as_specifier(name: str) -> str:
    if os.path.isfile(os.path.join(name, "lat.1.gz")):
        return f'its lattices are "ark:gunzip -c {os.path.join(name, "lat.*.gz")} |"'
    if ":" in name or os.path.isdir(name):
        return "it should start with ark: or scp:"
    return f"write {'scp' if name.endswith(SCRIPT_SUFFIXES) else 'ark'}:{name}"


def named_file(name: PathLike) -> PathLike:
    """The name without its `ark...:`, `scp...:` or `slf:`, if it has one."""
    return shell.SPECIFIER.sub("", name) if isinstance(name, str) else name


def is_script(rspec: PathLike) -> bool:
    return "scp" in _parse(rspec, READ_FLAGS)[0]


def named_files(name: PathLike) -> list[PathLike]:
    """The files that an input stands for, with all that its scripts and its commands name."""
    return list(dict.fromkeys(_files_read(name, set())))


def _files_read(name: PathLike, seen: set[PathLike]) -> Iterator[PathLike]:
    if name in seen:
        return
    seen.add(name)
    bare = named_file(name)
    if isinstance(bare, str) and shell.is_command(bare):
        for word in shell.words_read(bare):
            yield from _files_read(word, seen)
        return
    yield "/dev/stdin" if bare == "-" else (split_offset(bare) or [bare])[0]
    if os.path.isdir(bare):  # as a decode directory, it stands for its lattices
        yield from sorted(Path(bare).glob("lat.*.gz"))
    is_table = bare != name or not isinstance(name, str)
    if is_table and os.path.isfile(bare) and "scp" in _flags(name):
        for place in {(split_offset(entry.location) or [entry.location])[0] for entry in read_script(bare)}:
            yield from _files_read(place, seen)


def _flags(name: PathLike) -> list[str]:
    if not isinstance(name, str):
        return ["scp"] if os.fspath(name).endswith(SCRIPT_SUFFIXES) else []
    return name.partition(":")[0].split(",") if shell.SPECIFIER.match(name) else []


def written_files(name: PathLike, formats: Sequence[Format] = ()) -> list[tuple[PathLike, Sequence[Format]]]:
    """The files that an output stands for, each with the formats that it may have, if they are known."""
    bare = named_file(name)
    if isinstance(bare, str) and shell.is_command(bare):
        formats = formats if shell.only_compresses(bare) else [*formats, *FILTERED]
        return [file for word in shell.words_written(bare) for file in written_files(word, formats)]
    if {"ark", "scp"} <= set(_flags(name)):
        archive, _, script = os.fspath(bare).partition(",")
        return [(archive, formats), (script, [Format.SCRIPT])]
    return [(bare, formats)]


def check_output(name: PathLike, formats: Sequence[Format], inputs: Sequence[PathLike] = ()) -> None:
    """`outputs.check_file`, where the output and the inputs may be specifiers or commands."""
    for file, wanted in written_files(name, formats):
        if os.path.isfile(file):
            read = [path for each in inputs for path in named_files(each)]
            if isinstance(name, str) and shell.is_command(str(named_file(name))) and is_among(file, read):
                raise InputError(file, "is an input too, which the pipe would empty before it is read")
            check_file(file, wanted, read)


def read_script(name: PathLike) -> list[Entry]:
    entries = []
    with open_input(name) as source:
        assert source.file is not None
        for number, line in number_lines(clean_blocks(source.file, source.name)):
            key = split(line)[0]
            location = line[len(key) :].strip(WHITESPACE)
            ranged = _RANGE.fullmatch(location)
            entry = Entry(
                key, ranged[1] if ranged else location, ranged[2] if ranged else None, source.name, number
            )
            if not location:
                raise entry.error("nothing follows the key")
            entries.append(entry)
    return entries


def read_entries[Value](
    entries: list[Entry],
    read_value: Callable[[Source], Value],
    select: Callable[[Value, Entry], Value] | None = None,
    permissive: bool = False,
) -> Iterator[tuple[str, Value]]:
    """The values that scp lines point to. `select` applies a range, for the types that have ranges."""
    with ExitStack() as open_archive:
        archive: Source | None = None

        def read(entry: Entry) -> Value:
            nonlocal archive
            place = split_offset(entry.location)
            if place is None:
                with open_input(entry.location) as source:
                    return read_value(source)
            if archive is None or archive.name != place[0]:
                archive = None
                open_archive.close()
                archive = Source(place[0], open_archive.enter_context(open_seekable(place[0])))
            archive.seek(place[1])
            return read_value(archive)

        whole: tuple[str, Value] | None = None  # what the last range was taken from; the next often is too
        for entry in entries:
            try:
                again = whole and entry.range is not None and whole[0] == entry.location
                value = whole[1] if whole and again else read(entry)
            except InputError as error:
                if not permissive:
                    raise entry.error(_explained(error)) from error
                log.warning("skipped %s", entry.error(str(error)))
                continue
            if entry.range is not None:
                if select is None:
                    raise entry.error("has a range, which only a matrix can have")
                whole, value = (entry.location, value), select(value, entry)
            yield entry.key, value


def _explained(error: InputError) -> str:
    if isinstance(error.__cause__, FileNotFoundError) and not os.path.isabs(error.source):
        return f"{error} (as in Kaldi, the path is relative to the working directory, {os.getcwd()})"
    return str(error)


def _read_archive[Value](
    name: PathLike, read_value: Callable[[Source], Value]
) -> Iterator[tuple[str, Value]]:
    with open_input(name) as source:
        while key := source.token():
            if "\0" in key:
                raise source.error(
                    "is damaged or is not an archive: there is binary data where a key should be"
                )
            source.key = key
            if not source.peek(1):
                raise source.error("is cut short: nothing follows the key")
            yield key, read_value(source)
            source.key = None


def read_table[Value](
    rspec: PathLike,
    read_value: Callable[[Source], Value],
    select: Callable[[Value, Entry], Value] | None = None,
) -> Iterator[tuple[str, Value]]:
    """Streams a table in its order. The flag `p` skips scp lines that fail; a damaged archive fails."""
    flags, name = _parse(rspec, READ_FLAGS)
    if flags >= {"ark", "scp"}:
        raise InputError(rspec, "a table is read from ark: or scp:, not from both")
    if "ark" in flags:
        return _read_archive(name, read_value)
    return read_entries(read_script(name), read_value, select, permissive="p" in flags)


def _outputs(wspec: PathLike) -> tuple[set[str], PathLike, str | None]:
    """The flags, the archive, and the script if there is to be one."""
    flags, name = _parse(wspec, WRITE_FLAGS)
    if "ark" not in flags:
        raise InputError(wspec, "a table is written to ark:FILE or to ark,scp:FILE,SCRIPT")
    if "scp" not in flags:
        return flags, name, None
    name, _, script = os.fspath(name).partition(",")
    if not script or name in ("", "-") or name.startswith("|") or name.endswith(COMPRESSED_SUFFIXES):
        raise InputError(wspec, "ark,scp: needs FILE,SCRIPT, where FILE is a plain uncompressed file")
    if re.search("[\r\n]", name):
        raise InputError(name, "has a line break in its name, which would start another line of the script")
    if os.path.realpath(name) == os.path.realpath(script):
        raise InputError(wspec, "the archive and its script need a file each")
    return flags, name, script


@contextmanager
def table_writer[Value](
    wspec: PathLike, encode_value: Callable[[Value, bool], bytes], *formats: Format
) -> Iterator[Callable[[str, Value], None]]:
    """Yields `write(key, value)`. `encode_value(value, text)` gives what follows the key and its blank."""
    flags, name, script_name = _outputs(wspec)
    check_output(wspec, formats)
    with ExitStack() as outputs:
        script = None if script_name is None else outputs.enter_context(open_output(script_name))
        # The earlier script goes before the archive is replaced, since its offsets would then be wrong.
        stale = script_name is not None and os.path.isfile(script_name) and not is_stream(script_name)
        opened = atomic_file(name, [Path(str(script_name)).resolve()]) if stale else open_output(name)
        archive = outputs.enter_context(opened)
        offset = 0

        def write(key: str, value: Value) -> None:
            nonlocal offset
            head, body = encode(key) + b" ", encode_value(value, "t" in flags)
            if split(key) != [key] or "\0" in key or len(head) > MAX_TOKEN_BYTES + 1:
                raise InputError(wspec, f"the key {key!r} is empty, too long, or holds whitespace or NUL")
            archive.write(head)
            for first in range(0, len(body), WRITTEN_AT_ONCE):
                archive.write(body[first : first + WRITTEN_AT_ONCE])
            if script is not None:
                script.write(encode(f"{key} {name}:{offset + len(head)}\n"))
            if "f" in flags:
                archive.flush()
            offset += len(head) + len(body)

        yield write
        if script is not None:
            script.flush()  # a full disk must show before the archive takes its place


def counter(rspec: PathLike, read: Callable[[PathLike], Iterable[object]]) -> Callable[[], int] | None:
    """Counts an archive for a progress bar. A pipe cannot be read twice, and a script may name pipes."""
    name = os.fspath(named_file(rspec))
    if is_script(rspec) or name == "-" or not os.path.isfile(name):
        return None
    return lambda: sum(1 for _ in read(rspec))
