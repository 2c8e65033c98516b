"""HTK's Standard Lattice Format. It has no transition-ids, so a lattice read from it has no times."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.io.text import decode, encode, read_lines, split
from loglin.lattice.frame_shift import find_frame_shift
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.paths import state_times

Fields = dict[str, str]

NO_WORD = frozenset(["!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT", "<s>", "</s>"])
SHORT_NAMES = {
    "VERSION": "V",
    "UTTERANCE": "U",
    "SUBLAT": "S",
    "NODES": "N",
    "LINKS": "L",
    "START": "S",
    "END": "E",
    "WORD": "W",
    "acoustic": "a",
    "language": "l",
}
_BLANK_OR_CONTROL = re.compile(r"[\0- ]")
_SPECIAL = re.compile(r"[\"'\\#]")
# A quote that nothing closes is part of its word: many tools write 'EM with no escape.
_FIELD = re.compile(
    r"""#.*|([^\s=]+)=("(?:\\.|[^"\\])*+"(?!\S)|'(?:\\.|[^'\\])*+'(?!\S)|(?:\\.|\S)*+)|\S+""", re.ASCII
)
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)")


def _escaped(text: str) -> str:
    text = _BLANK_OR_CONTROL.sub(lambda match: f"\\{ord(match[0]):03o}", text.replace("\\", "\\\\"))
    return "\\" + text if text.startswith(("'", '"')) else text


def _unescaped(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    return decode(_ESCAPE.sub(lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1], encode(text)))


def to_slf(key: str, lattice: Lattice, words: Sequence[str], frame_shift: float | None = None) -> str:
    """Words lie on links, with natural-log scores. Times are word times if the lattice is word-aligned."""
    frame_shift = frame_shift or find_frame_shift({key: lattice})
    times = (state_times(lattice) * frame_shift).tolist() if lattice.num_states else []
    spelled = {word: _escaped(words[word]) if word else "!NULL" for word in set(lattice.word.tolist())}
    # Nine digits bring a float32 back exactly; subtracting from zero avoids -0.
    columns = lattice.source, lattice.target, lattice.word, 0 - lattice.acoustic, 0 - lattice.graph
    links = enumerate(zip(*(column.tolist() for column in columns), strict=True))
    lines = [
        f"VERSION=1.1\nUTTERANCE={_escaped(key)}\nN={len(times)}\tL={lattice.num_arcs}",
        *(f"I={node}\tt={time:.3f}" for node, time in enumerate(times)),
        *(
            f"J={link}\tS={source}\tE={target}\tW={spelled[word]}\ta={acoustic:.9g}\tl={language:.9g}"
            for link, (source, target, word, acoustic, language) in links
        ),
    ]
    return "\n".join(lines) + "\n\n"


class _Builder:
    """Gathers the lines of one lattice. Faults are LatticeErrors, or ValueErrors from numbers."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids
        self.header: Fields = {}
        self.node_words: dict[int, int] = {}
        self.links: list[tuple[int, int, int | None, float, float]] = []

    def word_id(self, text: str) -> int:
        word = _unescaped(text) if _SPECIAL.search(text) else text
        if word not in self.ids and text in self.ids:  # from a tool that escapes nothing
            word = text
        if word in NO_WORD:
            return 0
        if word not in self.ids:
            raise LatticeError(f"the word {word} is not in the symbol table")
        return self.ids[word]

    def cost(self, score: str | None) -> float:
        if score is None:
            return 0.0
        if "base" not in self.header:
            return -float(score)
        base = float(self.header["base"])  # 0: the scores are probabilities
        return -float(score) * math.log(base) if base else -math.log(float(score))

    def add(self, fields: Fields) -> None:
        if "J" in fields:
            if "S" not in fields or "E" not in fields:
                raise LatticeError("a link needs S= and E=")
            word = self.word_id(fields["W"]) if "W" in fields else None
            graph = self.cost(fields.get("l")) + self.cost(fields.get("r"))
            self.links.append((int(fields["S"]), int(fields["E"]), word, graph, self.cost(fields.get("a"))))
        elif ("L" if "I" in fields else "S") in fields:
            raise LatticeError("sub-lattices are not supported; expand them with HTK's HLRescore or HBuild")
        elif "I" in fields:
            self.node_words[int(fields["I"])] = self.word_id(fields.get("W", "!NULL"))
        else:
            self.header |= fields

    def terminal(self, name: str, inner: set[int]) -> int:
        """The node that the header names, or else the only one that is not inner."""
        nodes = [int(self.header[name])] if name in self.header else list(self.node_words.keys() - inner)
        if len(nodes) != 1 or nodes[0] not in self.node_words:
            raise LatticeError(f"expected exactly one {name} node")
        return nodes[0]

    def is_complete(self) -> bool:
        sizes = len(self.node_words), len(self.links)
        return sizes == (int(self.header.get("N", -1)), int(self.header.get("L", -1)))

    def lattice(self) -> Lattice:
        if not self.is_complete():
            found = f"{len(self.node_words)} nodes and {len(self.links)} links"
            raise LatticeError(f"has {found}, which is not what its N= and L= say; is it cut short?")
        if not self.node_words:
            return Lattice.empty()
        sources, targets = {link[0] for link in self.links}, {link[1] for link in self.links}
        if stray := (sources | targets) - self.node_words.keys():
            raise LatticeError(f"a link uses node {min(stray)}, which is not defined")
        start, end = self.terminal("start", targets), self.terminal("end", sources)
        number = {node: state for state, node in enumerate(sorted(self.node_words), 1)}
        arcs = [(0, number[start], self.node_words[start], 0.0, 0.0)] if self.node_words[start] else []
        first = 0 if arcs else number[start]
        for source, target, word, graph, acoustic in self.links:
            word = self.node_words[target] if word is None else word
            is_final_weight = target == end and word == 0 and end not in sources
            arcs.append((number[source], FINAL if is_final_weight else number[target], word, graph, acoustic))
        arcs.append((number[end], FINAL, 0, 0.0, 0.0))
        source_of, target_of, word_of, graph_of, acoustic_of = np.array(arcs).T
        with np.errstate(over="ignore"):  # a cost past float32 is refused as infinite
            return Lattice.from_arcs(source_of, target_of, word_of, graph_of, acoustic_of, start=first)


def _fields(line: str) -> Fields:
    """Values keep their quotes and escapes."""
    if _SPECIAL.search(line):
        fields = {SHORT_NAMES.get(name, name): value for name, value in _FIELD.findall(line) if name}
    else:
        items = (item.partition("=") for item in split(line))
        fields = {SHORT_NAMES.get(name, name): value for name, equals, value in items if equals}
    if not fields:
        raise LatticeError("expected fields such as J=0; is this an SLF file?")
    return fields


def read_slf(path: PathLike, ids: Mapping[str, int]) -> Iterator[tuple[str, Lattice]]:
    """A file's lattices, keyed by their UTTERANCE or else by its name. `ids` numbers the words."""
    file_key = Path(Path(path).name.removesuffix(".gz")).stem
    builder, number = _Builder(ids), 0

    def finished() -> tuple[str, Lattice]:
        key = _unescaped(builder.header["U"]) if builder.header.get("U") else file_key
        return key, builder.lattice()

    try:
        for number, line in read_lines(path, must_end=True):  # noqa: B007
            if line.startswith("#") or line == ".":  # a full stop ends a lattice
                continue
            fields = _fields(line)
            if not ("I" in fields or "J" in fields) and (builder.node_words or builder.is_complete()):
                yield finished()
                builder = _Builder(ids)
            builder.add(fields)
        yield finished()
    except (LatticeError, ValueError) as error:
        raise InputError(path, str(error), f"line {number}") from error
