"""Words with times and confidences, and the CTM format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loglin.errors import InputError
from loglin.io.files import PathLike
from loglin.kaldi.data import existing_directory, maybe_gzipped
from loglin.kaldi.segments import Segment, read_files_and_channels, read_segments
from loglin.lattice.frame_shift import find_frame_shift
from loglin.lattice.lattice import Lattice, LatticeError
from loglin.lattice.mbr import confusion_network
from loglin.lattice.paths import CostOptions
from loglin.lattice.scale import scale_for
from loglin.runtime.options import option


class TimedWord(NamedTuple):
    """Times are in seconds. The confidence is the word's posterior in its slot of the confusion network."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class CtmOptions(CostOptions):
    mbr: bool = option(False, "Give the words of least Bayes risk, not those of the best path.")
    frame_shift: float | None = option(
        None, "The seconds per frame. [default: found from the lattices and their files]", above=0, maximum=10
    )


DEFAULTS = CtmOptions()


def _separate(begins: list[float], ends: list[float]) -> None:
    """Mean times can overlap. Two words that do share their joint span in proportion to their lengths."""
    for i in range(1, len(begins)):
        if ends[i - 1] > begins[i]:
            left = max(ends[i - 2] if i > 1 else 0.0, min(begins[i - 1], begins[i]))
            right = max(ends[i - 1], ends[i])
            first, second = ends[i - 1] - begins[i - 1], ends[i] - begins[i]
            middle = left + (right - left) * first / (first + second) if first > 0 else left
            begins[i - 1], ends[i - 1], begins[i], ends[i] = left, middle, middle, right


def timed_words(
    aligned: Lattice, words: Sequence[str], options: CtmOptions = DEFAULTS, unaligned: Lattice | None = None
) -> list[TimedWord]:
    """The hypothesis of a word-aligned lattice. `words` spells its word ids.

    Of paths with equal costs, it is the one that wins in `unaligned`, the lattice before alignment.
    """
    if aligned.word.any() and not aligned.transition_ids.size:
        raise LatticeError("the lattice has no transition-ids, so its words have no times")
    frame_shift = options.frame_shift or find_frame_shift({"": aligned})
    weights = scale_for(aligned, options), options.penalty
    chosen = confusion_network(aligned, *weights, mbr=options.mbr, unaligned=unaligned).chosen
    begins, ends = ((chosen[side] * frame_shift).tolist() for side in ("begin", "end"))
    _separate(begins, ends)
    spelled = [words[word] for word in chosen["word"].tolist()]
    return list(map(TimedWord, spelled, begins, ends, chosen["posterior"].clip(max=1).tolist(), strict=True))


def ctm_lines(recording: str, words: Iterable[TimedWord], offset: float = 0.0, channel: int | str = 1) -> str:
    """`recording channel start duration word confidence`, one line per word."""
    lines = []
    for word, start, end, confidence in words:
        # Rounding the ends, not the duration, keeps neighbours from overlapping.
        start, end = round(offset + start, 2), round(offset + end, 2)
        lines.append(f"{recording} {channel} {start:.2f} {end - start:.2f} {word} {confidence:.2f}\n")
    return "".join(lines)


class CtmFormatter:
    """Gives CTM lines their recordings, channels and offsets: by a data directory, or by its `segments`."""

    def __init__(self, data: PathLike | None = None, segments: PathLike | None = None) -> None:
        directory = existing_directory(data) if data else Path(segments).parent if segments else None

        def present(name: str) -> Path | None:
            return path if directory and (path := maybe_gzipped(directory / name)).exists() else None

        self._segments_file = Path(segments) if segments else present("segments")
        self._names_file = present("reco2file_and_channel")
        self._segments = read_segments(self._segments_file) if self._segments_file else {}
        self._names = read_files_and_channels(self._names_file) if self._names_file else {}
        self.lengths = list(
            filter(None, [present("utt2dur"), self._segments_file, present("utt2num_frames")])
        )

    def ctm_lines(self, key: str, words: Iterable[TimedWord]) -> str:
        if self._segments_file and key not in self._segments:
            raise InputError(self._segments_file, f"lacks the utterance {key}")
        place = self._segments.get(key, Segment(key))
        if self._names_file and place.recording not in self._names:
            raise InputError(self._names_file, f"lacks the recording {place.recording}")
        name, channel = self._names.get(place.recording, (place.recording, str(1 + (place.channel or 0))))
        return ctm_lines(name, words, place.start, channel)
