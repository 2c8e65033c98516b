"""Words with times and confidences, and the CTM format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loglin.errors import InputError, LoglinError
from loglin.lattice.lattice import FRAME_SHIFT, Lattice, LatticeError
from loglin.lattice.mbr import confusion_network
from loglin.lattice.paths import CostOptions
from loglin.options import option
from loglin.text import read_value


class TimedWord(NamedTuple):
    """Times are in seconds. The confidence is the word's posterior in its slot of the confusion network."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class CtmOptions(CostOptions):
    mbr: bool = option(False, "Give the words of least Bayes risk, not those of the best path.")
    frame_shift: float = option(
        FRAME_SHIFT, "Seconds a frame; 0.03 for most chain models.", above=0, maximum=10
    )


DEFAULTS = CtmOptions()


def frame_shift_of(model: Path | None) -> float:
    """The seconds in a frame of this final.mdl's lattices, found as Kaldi's get_ctm.sh finds them."""
    for name, unit in ("frame_shift", 1), ("frame_subsampling_factor", FRAME_SHIFT):
        if model and (path := model.with_name(name)).exists():
            text = read_value(path)
            try:
                return CtmOptions(frame_shift=float(text) * unit).frame_shift
            except (ValueError, LoglinError) as error:
                raise InputError(path, f"holds {text[:20]!r}, which gives no length of a frame") from error
    return FRAME_SHIFT


def _separate(begins: list[float], ends: list[float]) -> None:
    """Mean times can overlap. Two words that do share their joint span in proportion to their lengths."""
    for i in range(1, len(begins)):
        if ends[i - 1] > begins[i]:
            left = max(ends[i - 2] if i > 1 else 0.0, min(begins[i - 1], begins[i]))
            right = max(ends[i - 1], ends[i])
            first, second = ends[i - 1] - begins[i - 1], ends[i] - begins[i]
            middle = left + (right - left) * first / (first + second) if first > 0 else left
            begins[i - 1], ends[i - 1], begins[i], ends[i] = left, middle, middle, right


def timed_words(aligned: Lattice, words: Sequence[str], options: CtmOptions = DEFAULTS) -> list[TimedWord]:
    """The hypothesis of a word-aligned lattice. `words` spells its word ids."""
    if aligned.word.any() and not aligned.transition_ids.size:
        raise LatticeError("the lattice has no transition-ids, so its words have no times")
    chosen = confusion_network(aligned, options.scale, options.penalty, mbr=options.mbr).chosen
    begins, ends = ((chosen[side] * options.frame_shift).tolist() for side in ("begin", "end"))
    _separate(begins, ends)
    spelled = [words[word] for word in chosen["word"].tolist()]
    return list(map(TimedWord, spelled, begins, ends, chosen["posterior"].clip(max=1).tolist()))


def ctm_lines(recording: str, words: Iterable[TimedWord], offset: float = 0.0, channel: int = 1) -> str:
    """`recording channel start duration word confidence`, a line a word."""
    lines = []
    for word, start, end, confidence in words:
        # Rounding the ends, not the duration, keeps neighbours from overlapping.
        start, end = round(offset + start, 2), round(offset + end, 2)
        lines.append(f"{recording} {channel} {start:.2f} {end - start:.2f} {word} {confidence:.2f}\n")
    return "".join(lines)
