"""Ways to damage a file, as functions of a few integers so that Hypothesis can shrink them."""

import json
import math
import operator
import re
import struct
import zlib

from loglin.io import store

INTEGERS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 255, 65536, 2**24, 2**30, 2**31 - 1, -1, -2, -(2**31)]
LONG_INTEGERS = [2**31, 2**32, 2**40, 2**60, 2**61 + 6, 2**63 - 1, -(2**63)]
REALS = [0.5, -0.5, -30.0, 1e-45, 1e9, 1e30, -1e30, 3.4e38, -3.4e38, *map(float, ("inf", "-inf", "nan"))]
BINARY = [
    *(struct.pack("<i", value) for value in INTEGERS),
    *(struct.pack("<q", value) for value in LONG_INTEGERS),
    *(struct.pack("<f", value) for value in REALS),
]
TEXT = [str(value).encode() for value in (*INTEGERS, *LONG_INTEGERS, *REALS, "1e999", "9" * 5000, "")]
TEXT += [b"\xff", b"\\000", b"\\040", b"'", b"\r", b"\n\n", b"<unk>", b"</s>", "²".encode()]
JSON = [*INTEGERS, *LONG_INTEGERS, *REALS, None, True, "", "x", [], {}, [1], [[]], [1, 1, 1]]
JSON += ["O", "|u1", "<i4", "<i8", "<f4", "<f8", ">f4", "V0", "<U1", "lstm", "sigmoid", "feedforward", "none"]
JSON += ["linear", "quadratic", "clusters"]
FIELD = re.compile(rb"[^\s,_=:\[\]]+")
LINE = re.compile(rb".*\n")


def _pick(choices, number):
    return choices[number % len(choices)]


def _replace(data, start, length, patch):
    return data[:start] + patch + data[start + length :]


def set_byte(data, place, choice):
    return _replace(data, place % (len(data) + 1), 1, bytes([choice % 256]))


def set_number(data, place, choice):
    patch = _pick(BINARY, choice)
    return _replace(data, place % (len(data) + 1), len(patch), patch)


def set_field(data, place, choice):
    """To an awkward number or word, or to another field of the file."""
    fields = list(FIELD.finditer(data)) or [re.match(b"", data)]
    field = _pick(fields, place)
    patch = _pick(TEXT, choice // 2) if choice % 2 else _pick(fields, choice // 2)[0]
    return _replace(data, field.start(), len(field[0]), patch)


def nudge_byte(data, place, choice):
    """Small changes to an index mostly stay legal, and so reach the kernels."""
    used = [at for at, byte in enumerate(data) if byte] or [0]
    at = _pick(used, place)
    return _replace(data, at, 1, bytes([(sum(data[at : at + 1]) + choice % 7 - 3) % 256]))


def move_line(data, place, choice):
    """Drops a line, or repeats it elsewhere."""
    lines = LINE.findall(data) or [data]
    if choice % 3:
        lines.insert(choice % len(lines), _pick(lines, place))
    else:
        del lines[place % len(lines)]
    return b"".join(lines)


def drop_bytes(data, place, choice):
    return _replace(data, place % (len(data) + 1), 1 + choice % 16, b"")


def _slots(node):
    """Every (container, key) in a JSON value."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in [(node, key), *_slots(node[key])]]


def _extent(entry):
    size = int(entry["dtype"][2:]) * math.prod(map(operator.index, entry["shape"]))
    return slice(entry["offset"], entry["offset"] + size)


def restored(data, change):
    """A stored model after `change(contents, arrays)`, with checksums that hide the change."""
    _, length, _ = store.PREFIX.unpack_from(data)
    end = store.PREFIX.size + length
    contents = json.loads(data[store.PREFIX.size : end])
    arrays = bytearray(data[end + -end % store.ALIGNMENT :])
    change(contents, arrays)
    try:
        for entry in contents["arrays"].values():
            entry["crc32"] = zlib.crc32(arrays[_extent(entry)])
    except AttributeError, KeyError, TypeError, ValueError:
        pass  # the index itself is damaged
    encoded = json.dumps(contents).encode()
    head = store.PREFIX.pack(store.MAGIC, len(encoded), zlib.crc32(encoded)) + encoded
    return head + bytes(-len(head) % store.ALIGNMENT) + arrays


def set_header_value(data, place, choice):
    def change(contents, _):
        container, key = _pick(_slots(contents), place)
        if choice % 8 == 0:
            del container[key]
        elif choice % 2 and type(container[key]) is int:
            container[key] += choice // 2 % 9 - 4
        else:
            container[key] = json.loads(json.dumps(_pick(JSON, choice // 8)))

    return restored(data, change)


def set_array_value(data, place, choice):
    def change(contents, arrays):
        try:
            extent = _extent(_pick(list(contents["arrays"].values()), place))
            at = _pick(range(extent.start, min(extent.stop, len(arrays) - 8), 4), place // 32)
            patch = _pick(BINARY, choice)
            arrays[at : at + len(patch)] = patch
        except AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError, OverflowError:
            pass  # the array is empty, or an earlier change hid it

    return restored(data, change)


OF_BINARY = [nudge_byte, set_number, set_byte, drop_bytes]
OF_TEXT = [set_field, nudge_byte, move_line, set_byte, drop_bytes]
OF_STORED = [set_header_value, set_array_value]
