"""Kaldi's phonetic decision tree, which gives the pdf of an HMM state in a context of phones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loglin.io.files import PathLike
from loglin.kaldi.source import Source
from loglin.kaldi.stream import open_input
from loglin.kernels.tree_walk import find_leaf

PDF_CLASS = -1  # the key that asks for the pdf-class; the others are places in the context
MAX_CONTEXT = 16


class Question(NamedTuple):
    key: int
    yes_values: frozenset[int] | None  # a split has two children, yes and no; a table has one for each value
    children: list[Question | int | None]


@dataclass(frozen=True, eq=False)
class Tree:
    width: int  # phones in a context: 3 for triphones
    centre: int  # the place of the phone itself
    root: Question | int | None

    def pdf(self, context: Sequence[int], pdf_class: int) -> int | None:
        """None if the tree has no answer. Phone 0 stands for the edge of the utterance."""
        return find_leaf(self.root, context, pdf_class)


def _parse_map(source: Source, width: int) -> Question | int | None:
    """Without recursion, since a tree may be deeper than Python's stack."""
    top: list[Question | int | None] = []
    unfinished = [(top, 1, "")]  # the children so far, how many there will be, and the token after them
    while unfinished:
        children, count, closing = unfinished[-1]
        if len(children) >= count:
            unfinished.pop()
            if closing:
                source.expect(closing)
        elif (kind := source.expect("CE", "SE", "TE", "NULL")) in ("CE", "NULL"):
            children.append(source.integer() if kind == "CE" else None)
        else:
            if not PDF_CLASS <= (key := source.integer()) < width:
                raise source.error(f"is damaged: it asks about position {key} in a context of {width} phones")
            question = Question(key, frozenset(source.integers()) if kind == "SE" else None, [])
            children.append(question)
            count, opening, closing = (2, "{", "}") if kind == "SE" else (source.count(), "(", ")")
            source.expect(opening)
            unfinished.append((question.children, count, closing))
    return top[0]


def read_tree(name: PathLike) -> Tree:
    with open_input(name) as source:
        source.start_object()
        source.expect("ContextDependency")
        width, centre = source.integer(), source.integer()
        if not 0 <= centre < width <= MAX_CONTEXT:
            raise source.error(
                f"is damaged: it claims the central position {centre} in a context of {width} phones"
            )
        source.expect("ToPdf")
        root = _parse_map(source, width)
        source.expect("EndContextDependency")
    return Tree(width, centre, root)
