"""Files, pipes and arrays in, and transcripts out, on threads and in order."""

import errno
import logging
import math
import operator
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

from numpy.typing import ArrayLike

from loglin.errors import InputError, LoglinError
from loglin.features.audio import BLOCK_SAMPLES, Audio, audio_blocks
from loglin.io.files import PathLike
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.stream import open_output
from loglin.kaldi.table import check_output
from loglin.lm.load import ModelSources
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.runtime.parallel import WAITING, Waiting, ordered_map
from loglin.runtime.progress import progress
from loglin.transcribe.engine import Engine, Speaker
from loglin.transcribe.options import RecognizerOptions
from loglin.transcribe.segments import Batch, Batcher, Segmenter
from loglin.transcribe.silence import Sound
from loglin.transcribe.stream import Stream
from loglin.transcribe.transcript import (
    Form,
    Segment,
    Transcript,
    TranscriptFormatter,
    form_of,
    utterance_keys,
)

OUTPUT_FORMATS = [Format.TRANSCRIPTS, Format.CTM, Format.JSON, Format.SUBTITLES]
SHORT_FILE_BYTES = 1 << 20  # among many files, such a one is read by the thread that decodes it
log = logging.getLogger(__name__)


# A recording gives any number of batches, and so of segments; and last its length in seconds, or its fault.
_Found = Batch | Waiting | float | InputError
_Event = Segment | float | InputError
_Task = Callable[[], Sequence[_Event]]


class Recognizer:
    """Turns audio into words, with their times and confidences. Threads may share one.

    Parameters
    ----------
    model_dir : path
        The acoustic model, which knows how its features are made.
    graph_dir : path
        Holds `HCLG.fst`, `words.txt` and, for word times, `phones/`.
    options : RecognizerOptions, optional
        The beams, the weights and the channel.
    lm : sequence of paths or models
        Language models to rescore the lattices with, as for `Rescorer`. Several are mixed.
    old_lm : path, optional
        With `lm`: the graph's own language model; by default the `G.fst` that `loglin graph` wrote there.
    unknown : str
        The token that stands for words outside the vocabulary.

    Examples
    --------
    >>> import loglin
    >>> recognizer = loglin.Recognizer("exp/loglin", "exp/tri2b/graph")
    >>> word, start, end, confidence = recognizer.transcribe("samples/test00-00.flac").words[0]
    >>> recognizer.write_transcripts(["samples/test01-00.flac"], "samples.ctm", form="ctm")
    """

    def __init__(
        self,
        model_dir: PathLike,
        graph_dir: PathLike,
        options: RecognizerOptions | None = None,
        *,
        lm: ModelSources = (),
        old_lm: PathLike | None = None,
        unknown: str = DEFAULT_UNKNOWN,
    ) -> None:
        self._engine = Engine(model_dir, graph_dir, options or RecognizerOptions(), lm, old_lm, unknown)
        self.options = self._engine.options

    def transcribe(self, path: PathLike) -> Transcript:
        """One audio file."""
        return next(self.transcribe_all([path]))

    def transcribe_samples(self, samples: ArrayLike, rate: int) -> Transcript:
        """samples[time] or [time, channel]: int16 or int32 over their full range, or floats from -1 to 1."""
        whole = Audio.from_array(samples, rate)
        starts = range(0, len(whole.samples) + 1, BLOCK_SAMPLES)
        blocks = (Audio(whole.samples[start : start + BLOCK_SAMPLES], whole.rate) for start in starts)
        return next(
            self._transcripts(self._run(self._tasks(name := "the samples", self._find_speech(name, blocks))))
        )

    def transcribe_all(self, paths: Sequence[PathLike], same_speaker: bool = False) -> Iterator[Transcript]:
        """Many files, on threads and in order. `same_speaker` normalises them together."""
        return self._transcripts(self._events(paths, same_speaker))

    def segments(self, path: PathLike) -> Iterator[Segment]:
        """The segments of a file or a pipe of any length, each as soon as it is decoded."""
        for event in self._events([path]):
            if isinstance(event, InputError):
                raise event
            if isinstance(event, Segment):
                yield event

    def stream(self, rate: int) -> Stream:
        """For audio that arrives in chunks, at this sample rate."""
        return Stream(self._engine, rate)

    def write_transcripts(
        self,
        paths: Sequence[PathLike],
        output: PathLike = "-",
        form: Form | None = None,
        same_speaker: bool = False,
    ) -> None:
        """Write lines of `name word word ...`, CTM, JSON, SRT or WebVTT, as `loglin transcribe` does.

        By default the suffix of `output` gives the form. A file that cannot be used is named and skipped,
        unless half of them are such.
        """
        form = form or form_of(output)
        if form not in (forms := get_args(Form) if self.options.times else ["text"]):
            raise LoglinError(f"`form` must be {' or '.join(forms)} for this recognizer, not {form!r}")
        if form in ("srt", "vtt") and len(paths) != 1:
            raise LoglinError(f"subtitles are for one recording, not {len(paths)}")
        check_output(output, OUTPUT_FORMATS, paths)
        names = list(map(str, paths)) if form == "json" else utterance_keys(map(Path, paths))
        for path in paths:
            if os.fspath(path) != "-" and not os.path.exists(path):
                raise InputError(path, os.strerror(errno.ENOENT))
        events, skipped, is_live = self._events(paths, same_speaker), 0, output == "-"
        with open_output(output) as file:
            for name in (
                names if is_live else progress(names, total=len(names), desc="transcribing", unit="files")
            ):
                formatter, held = TranscriptFormatter(name, form, self.options.channel or 0), []
                while isinstance(event := next(events), Segment):
                    held.append(formatter.segment(event))
                    if is_live:
                        file.write(encode(held.pop()))
                        file.flush()
                if isinstance(event, InputError):
                    file.write(encode(formatter.broken_off() if is_live else ""))
                    if 2 * (skipped := skipped + 1) >= len(paths):
                        raise event
                    log.warning("skipped %s", event)
                else:
                    file.write(encode("".join(held) + formatter.end(event)))
                file.flush()

    def _transcripts(self, events: Iterable[_Event]) -> Iterator[Transcript]:
        segments = []
        for event in events:
            if isinstance(event, InputError):
                raise event
            if isinstance(event, Segment):
                segments.append(event)
            else:
                yield Transcript.of(segments, event, self.options.times)
                segments = []

    def _events(self, paths: Sequence[PathLike], same_speaker: bool = False) -> Iterator[_Event]:
        if same_speaker:
            return self._events_of_one_speaker(paths)

        def whole(path: PathLike) -> list[_Event]:
            return [event for task in tasks_of(path) if task is not WAITING for event in task()]

        def tasks_of(path: PathLike) -> Iterator[_Task | Waiting]:
            return self._tasks(str(path), self._read(path))

        def tasks() -> Iterator[_Task | Waiting]:
            for path in paths:
                is_short = os.path.isfile(path) and os.path.getsize(path) <= SHORT_FILE_BYTES
                yield from [partial(whole, path)] if is_short and len(paths) > 1 else tasks_of(path)

        return self._run(tasks())

    def _events_of_one_speaker(self, paths: Sequence[PathLike]) -> Iterator[_Event]:
        """The speech is needed several times, but finding it is slow, and a pipe gives it only once."""
        with tempfile.TemporaryFile() as file:
            for path in paths:
                for item in self._read(path):
                    if isinstance(item, Batch):
                        item = item._replace(context=[])
                    pickle.dump((str(path), item), file)
            size = file.tell()

            def found() -> Iterator[tuple[str, _Found]]:
                file.seek(0)
                while file.tell() < size:
                    yield pickle.load(file)

            def sounds() -> Iterator[Sound]:
                batches = (item for _, item in found() if isinstance(item, Batch))
                return (self._engine.sound(speech) for batch in batches for speech in batch.segments)

            speaker = self._engine.speaker(sounds)
            yield from self._run(
                task for name, item in found() for task in self._tasks(name, [item], speaker)
            )

    def _run(self, tasks: Iterable[_Task | Waiting]) -> Iterator[_Event]:
        return chain.from_iterable(ordered_map(operator.call, tasks, self.options.threads))

    def _read(self, path: PathLike) -> Iterator[_Found]:
        return self._find_speech(str(path), audio_blocks(Path(path)))

    def _find_speech(self, name: str, blocks: Iterable[Audio]) -> Iterator[_Found]:
        segmenter, batcher = None, Batcher(self.options.lookahead)
        try:
            for block in blocks:
                segmenter = segmenter or Segmenter(block.rate, self.options)
                yield from batcher.accept(segmenter.accept(self._engine.mono(block, name)), segmenter.settled)
                yield WAITING
        except InputError as error:
            yield error
            return
        assert segmenter is not None
        yield from batcher.accept(segmenter.finish(), math.inf)
        if not batcher.recent:
            log.warning("%s: no speech was found in its %.3g seconds", name, segmenter.seconds)
        yield segmenter.seconds

    def _tasks(
        self, name: str, found: Iterable[_Found], speaker: Speaker | None = None
    ) -> Iterator[_Task | Waiting]:
        for item in found:
            if isinstance(item, Batch):
                yield partial(self._engine.recognize, item, name, speaker)
            else:
                yield item if item is WAITING else partial(list, [item])
