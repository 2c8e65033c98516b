"""A stream of bytes with the primitives of Kaldi's formats, in their binary and text forms."""

import codecs
import io
import re
import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from loglin.errors import InputError
from loglin.io.text import NO_LAST_NEWLINE, decode

BINARY_MARKER = b"\0B"
MAX_TOKEN_BYTES = 1 << 16
_SMALLEST_READ = 1 << 16
_PIECE = 1 << 20
_LARGEST_READ = 1 << 24  # so that a false length costs no more memory than the bytes that exist
_TOKEN = re.compile(rb"\s*+(?:%s\s*+)*+(\S*)" % codecs.BOM_UTF8)
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NO_INTEGER = "is damaged or of another type: a 32-bit integer should be here"
_SIZED_INT = struct.Struct("<bi")


class Source:
    """`binary` is the mode of the object being read, and `key` its key in a table."""

    def __init__(self, name: object, file: io.BufferedIOBase | None = None, data: bytes = b"") -> None:
        self.name = str(name)
        self.binary = True
        self.key: str | None = None
        self.file = file
        self._data = data
        self._position = 0
        self._data_offset = 0

    @property
    def offset(self) -> int:
        return self._data_offset + self._position

    def error(self, cause: str) -> InputError:
        place = f"byte {self.offset}" if self.key is None else f"key {self.key}, byte {self.offset}"
        return InputError(self.name, cause, place)

    def seek(self, offset: int) -> None:
        if not 0 <= offset - self._data_offset <= len(self._data):
            assert self.file is not None
            try:
                self.file.seek(offset)
            except OSError as error:
                raise InputError(self.name, f"cannot be read from byte {offset}: {error}") from error
            self._data, self._data_offset = b"", offset
        self._position = offset - self._data_offset

    def _fill(self, wanted: int) -> int:
        """Buffers `wanted` bytes unless the stream ends first, and returns how many are buffered."""
        available = len(self._data) - self._position
        if available >= wanted or self.file is None:
            return available
        joined = io.BytesIO()
        joined.write(memoryview(self._data)[self._position :])
        while (missing := wanted - joined.tell()) > 0:
            if not joined.write(self.file.read1(min(max(missing, _SMALLEST_READ), _LARGEST_READ))):
                break
        self._data_offset, self._position, self._data = self.offset, 0, joined.getvalue()
        return len(self._data)

    def window(self, at_least: int) -> memoryview:
        """All that is buffered, unconsumed: `at_least` bytes or more, unless the stream ends first."""
        self._fill(at_least)
        return memoryview(self._data)[self._position :]

    def peek(self, count: int) -> bytes:
        self._fill(count)
        return self._data[self._position : self._position + count]

    def skip(self, count: int) -> None:
        if count < 0:
            raise self.error("is damaged: a length is negative")
        if (available := self._fill(count)) < count:
            raise self.error(f"is cut short, or a length in it is false: only {available:,} bytes are left")
        self._position += count

    def take(self, count: int) -> bytes:
        self.skip(count)
        return self._data[self._position - count : self._position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """A read-only view, which may be unaligned."""
        size = count * np.dtype(dtype).itemsize
        self.skip(size)
        return np.frombuffer(self._data, dtype, count, self._position - size)

    def own_array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """A writable, aligned array, gathered piece by piece so that a large one is not held twice."""
        data, size = bytearray(), count * np.dtype(dtype).itemsize
        while (missing := size - len(data)) > 0:
            data += self.array(np.uint8, min(missing, _PIECE)).data
        return np.frombuffer(data, dtype)

    def until(self, delimiter: bytes, missing: str) -> bytes:
        """The text before a pattern, which is consumed too. `missing` is the error if it never comes."""
        while not (found := re.compile(delimiter).search(self._data, self._position)):
            buffered = self._fill(0)
            if self._fill(2 * buffered + 1) == buffered:
                raise self.error(missing)
        text, self._position = self._data[self._position : found.start()], found.end()
        return text

    def line(self) -> bytes:
        return self.until(rb"[\r\n]", NO_LAST_NEWLINE)

    def token(self) -> str:
        """The next word, with the one blank after it consumed; empty only at the end of the stream."""
        if self.offset == 0 and self.peek(2) in _UTF16_MARKS:
            raise self.error("is UTF-16; text must be UTF-8")
        while True:
            match = _TOKEN.match(self._data, self._position)
            assert match is not None
            self._position, length = match.start(1), len(match[1])
            if length > MAX_TOKEN_BYTES:
                raise self.error(f"is damaged: a key or token is longer than {MAX_TOKEN_BYTES:,} bytes")
            if match.end() < len(self._data) or self._fill(length + 1) == length:
                break
        word = decode(self.take(length))
        if self.peek(1) in (b" ", b"\t"):
            self._position += 1
        return word

    def expect(self, *tokens: str) -> str:
        if (found := self.token()) not in tokens:
            raise self.unexpected(found, " or ".join(tokens))
        return found

    def unexpected(self, found: str, expected: str) -> InputError:
        if not found:
            return self.error(f"is cut short: it ends where {expected} should be")
        return self.error(f"has {found[:20]!a} where {expected} should be")

    def start_object(self) -> bool:
        """Consumes the marker that begins a binary object, and returns whether there is one."""
        self.binary = self.peek(2) == BINARY_MARKER
        if self.binary:
            self._position += 2
        return self.binary

    def integer(self) -> int:
        if not self.binary:
            return int(self.numbers(self.token(), np.int32, 1)[0])
        size, value = _SIZED_INT.unpack(self.take(_SIZED_INT.size))
        if abs(size) != 4:  # Kaldi negates the size of an unsigned type
            raise self.error(_NO_INTEGER)
        return int(value)

    def integer_run(self, count: int) -> NDArray[np.int32]:
        """So many of `integer`, one after another."""
        if not self.binary:
            return np.array([self.integer() for _ in range(count)], np.int32)
        run = self.array([("size", "i1"), ("value", "<i4")], count)
        if (abs(run["size"]) != 4).any():
            raise self.error(_NO_INTEGER)
        return run["value"].astype(np.int32)

    def count(self) -> int:
        if (count := self.integer()) < 0:
            raise self.error("is damaged: a length is negative")
        return count

    def real(self) -> float:
        if not self.binary:
            return float(self.numbers(self.token(), np.float64, 1)[0])
        if (size := self.take(1)[0]) not in (4, 8):
            raise self.error("is damaged or of another type: a real number should be here")
        return float(self.array(f"<f{size}", 1)[0])

    def integers(self) -> list[int]:
        """A list as Kaldi writes one inside a model (not in a table)."""
        if self.binary:
            return list(self.array("<i4", self.integer()).tolist())
        self.expect("[")
        return [int(value) for value in self.numbers(self.bracketed(), np.int32)]

    def bracketed(self) -> bytes:
        """The text from here to the closing bracket, which is consumed."""
        return self.until(rb"\]", "is cut short: there is no closing ]")

    def numbers(self, text: bytes | str, dtype: DTypeLike, count: int | None = None) -> NDArray[Any]:
        fields = text.split()
        if count is not None and len(fields) != count:
            raise self.unexpected("", "a number")
        try:
            if "_" in text if isinstance(text, str) else b"_" in text:  # Python would read 1_2 as 12
                raise ValueError("it holds _")
            with np.errstate(over="ignore"):
                return np.array(fields, dtype)
        except (ValueError, OverflowError) as error:
            kind = np.dtype(dtype).name
            raise self.error(f"has text that is not a valid {kind} number ({str(error)[:100]})") from error


def encode_integer(value: int) -> bytes:
    return _SIZED_INT.pack(4, value)
