"""The sizes of a model, and the arrays that follow from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loglin.errors import LoglinError
from loglin.runtime.arrays import Floats
from loglin.runtime.memory import require_memory

Arrays = dict[str, NDArray[Any]]

CELLS = ("lstm", "sigmoid", "feedforward", "none")
MAX_ORDER = 20
PADDING = 16  # rows are padded with zeros to whole vectors of any instruction set
SPARE_ROWS = 4  # which kernels may read past the last class


def padded(size: int) -> int:
    return -(-size // PADDING) * PADDING


@dataclass(frozen=True)
class Architecture:
    cell: str
    words: int
    classes: int
    hidden: int
    projection: int  # units between the hidden and the output layer; only the sigmoid cell can do without
    window: int  # words that go into the cell at once
    order: int  # of the longest hashed n-gram; 0 without a table
    slots: int

    def __post_init__(self) -> None:
        networked, sigmoid = self.cell != "none", self.cell == "sigmoid"
        rules = {
            "the cell is of no known kind": self.cell in CELLS,
            "a size is negative": min(self.hidden, self.projection, self.order, self.slots) >= 0,
            "there are no words or no classes": min(self.words, self.classes) > 0,
            "a model has hidden units only if it has a network, and a network must have some": (
                self.hidden > 0
            )
            == networked,
            "the projection does not suit the cell": sigmoid or (self.projection > 0) == networked,
            "only a feed-forward network has a window": self.window == 1 or self.cell == "feedforward",
            f"the order or the window is above {MAX_ORDER}": max(self.order, self.window) <= MAX_ORDER,
            "the window is empty": self.window > 0,
            "the table needs two slots for each class": self.order == 0 or self.slots >= 2 * self.classes,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise LoglinError(f"impossible model: {broken[0]}")

    @property
    def width(self) -> int:
        """The padded length of an output row."""
        return padded(self.projection or self.hidden)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the float arrays. Matrices map the row vector on their left; what a cell lacks is empty."""
        hidden, width, rows = padded(self.hidden), self.width, self.words + self.classes
        sigmoid = self.cell == "sigmoid"  # Mikolov's network: no biases, and input rows of its own
        inputs = {"lstm": 2 * width, "sigmoid": hidden}.get(self.cell, self.window * width)
        gates = 3 * hidden if self.cell == "lstm" else hidden
        return {
            "start": (hidden + width,),
            "word_inputs": (self.words if sigmoid else 0, hidden),
            "cell": (inputs, gates),
            "cell_bias": (0 if sigmoid else gates,),
            "projection": (hidden, width) if self.projection else (0, 0),
            "output": (rows + SPARE_ROWS, width),
            "output_bias": (0 if sigmoid else rows + PADDING,),
            "table": (self.slots + PADDING if self.slots else 0,),
        }

    @property
    def bytes(self) -> int:
        return 4 * sum(map(math.prod, self.shapes.values()))

    def zeros(self, lazy: bool = False) -> Arrays:
        """Lazy arrays take memory only as they are written to."""
        require_memory(self.bytes, "the model")
        return {name: aligned_array(shape, None if lazy else 0.0) for name, shape in self.shapes.items()}

    def check(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """All that the kernels take for granted."""
        expected: dict[str, tuple[object, tuple[int, ...]]] = {
            name: (np.float32, shape) for name, shape in self.shapes.items()
        }
        expected["class_start"] = np.int32, (self.classes + 1,)
        expected["counts"] = np.int64, (self.words,)
        context_bytes = arrays["contexts"].size if "contexts" in arrays else 0
        power_of_two = 1 << (context_bytes.bit_length() - 1) if context_bytes else 0
        expected["contexts"] = np.uint8, (power_of_two,)
        for name, (dtype, shape) in expected.items():
            array = arrays.get(name)
            if array is None or (array.dtype, array.shape) != (dtype, shape) or not array.flags.c_contiguous:
                raise LoglinError(f"the array {name} does not fit the model's sizes")
        starts = arrays["class_start"]
        if starts[0] != 0 or starts[-1] != self.words or (starts[1:] < starts[:-1]).any():
            raise LoglinError("the classes do not divide the vocabulary")


def aligned_array(shape: tuple[int, ...], values: float | Floats | None = 0.0) -> Floats:
    """Starts on a cache line. NumPy asks for huge pages for it, which random access to the table needs.

    With None for `values` it is zero, and its pages are not touched.
    """
    memory = (np.zeros if values is None else np.empty)(math.prod(shape) + PADDING, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    array = memory[skip : skip + math.prod(shape)].reshape(shape)
    if values is not None:
        array[...] = values
    return array


def writable_copy(arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {
        name: aligned_array(array.shape, array) if array.dtype == np.float32 else np.array(array)
        for name, array in arrays.items()
    }
