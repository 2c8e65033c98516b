"""The front end, the acoustic model, the decoder and rescoring, as one object."""

import errno
import logging
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from loglin.acoustic.model import AcousticModel
from loglin.decode.corpus import DecodeOptions, ThreadDecoders
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer, HybridModel
from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.audio import BLOCK_SAMPLES, Audio, audio_blocks
from loglin.features.front_end import FrontEndOptions, model_front_end
from loglin.features.transforms import cmvn_statistics, normalise, transform
from loglin.features.vtln import warped_speech
from loglin.io.files import PathLike
from loglin.io.text import encode
from loglin.kaldi.formats import Format
from loglin.kaldi.lang import read_words
from loglin.kaldi.stream import open_output
from loglin.kaldi.table import check_output
from loglin.lattice.ctm import CtmOptions, TimedWord, timed_words
from loglin.lattice.lattice import Lattice
from loglin.lattice.mbr import confusion_network
from loglin.lattice.paths import best_path
from loglin.lattice.rescore import RescoreOptions, Rescorer, load_models
from loglin.lattice.spelling import check_words
from loglin.lattice.word_align import WordAligner
from loglin.lm.load import ModelSources
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import inherited, option
from loglin.runtime.parallel import WAITING, Waiting, ordered_map
from loglin.runtime.progress import progress
from loglin.transcribe.graph_check import check_old_model
from loglin.transcribe.segments import Batch, Batcher, Segmenter, SegmentOptions, Speech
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


@dataclass(frozen=True)
class RecognizerOptions(SegmentOptions, DecodeOptions, FrontEndOptions):
    """The options of a `Recognizer`."""

    mfcc_config: Path | None = option(None, "Kaldi's MFCC options, if the model does not know its own.")
    lm_weight: float | None = option(
        None,
        "The LM weight that `loglin score` chose. [default: 1 / `acoustic_scale`]",
        minimum=0.01,
        maximum=1000,
    )
    penalty: float = option(
        0.0, "The word insertion penalty that `loglin score` chose.", minimum=-1000, maximum=1000
    )
    weights: tuple[float, ...] | None = inherited(RescoreOptions, "weights")
    boost: Path | None = inherited(RescoreOptions, "boost")
    boost_weight: float = inherited(RescoreOptions, "boost_weight")
    check_old_lm: bool = option(True, "Stop if the graph shows that it was not made with `old_lm`.")
    mbr: bool = inherited(CtmOptions, "mbr")
    channel: int | None = option(
        None, "Use only this channel, counted from 0. By default all are mixed.", minimum=0
    )
    times: bool = option(True, "Find word times and confidences. This needs the graph directory's phones/.")


# A recording gives any number of batches, and so of segments; and last its length in seconds, or its fault.
_Found = Batch | Waiting | float | InputError
_Event = Segment | float | InputError
_Task = Callable[[], Sequence[_Event]]


class _Speaker(NamedTuple):
    warp: float | None
    statistics: Doubles
    transform: Floats | None = None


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
        options = options or RecognizerOptions()
        if lm and old_lm is None and Path(graph_dir, "G.fst").exists():
            old_lm = Path(graph_dir, "G.fst")
        if bool(lm) != bool(old_lm):
            raise LoglinError("rescoring needs both `lm` and `old_lm`, the graph's own language model")
        if options.weights is not None and not lm:
            raise LoglinError("`weights` mixes the models of `lm`, and none is given")
        model: HybridModel = AcousticModel.load(model_dir)
        scale = options.scale_for(model)
        self.options = options = replace(options, acoustic_scale=scale)
        self._pipeline, scorer = model.pipeline, model.scorer(options.quick)
        self._front_end = model_front_end(Path(model_dir), model.pipeline.front_end, options)
        self._check_model(scorer, model_dir)
        graph = Graph.from_directory(graph_dir, model.transitions)
        self._decoders = ThreadDecoders(graph, replace(options, determinize=True), scorer)
        self._symbols = symbols = read_words(graph_dir, graph.name, graph.output_labels)
        self._costs = CtmOptions(
            lm_weight=options.lm_weight or 1 / scale,
            penalty=options.penalty,
            mbr=options.mbr,
            frame_shift=model.record().frame_shift or self._front_end.mfcc.frame_shift,
        )
        self._aligner = WordAligner.for_lang(model.transitions, graph_dir) if options.times else None
        self._rescorer = None
        if lm or options.boost:
            shared = {name: getattr(options, name) for name in ("weights", "boost", "boost_weight")}
            rescoring = RescoreOptions(**shared, acoustic_scale=self._costs.scale)
            self._rescorer = Rescorer(symbols.words, *load_models(symbols, old_lm, lm, unknown), rescoring)
            if lm and options.check_old_lm:
                check_old_model(graph, self._rescorer.replacement)

    def _check_model(self, scorer: AcousticScorer, model_dir: PathLike) -> None:
        with naming_input(model_dir):
            self._pipeline.speaker_transform([])  # refuses a model that cannot estimate its transforms
        features = self._front_end(np.zeros(self._front_end.mfcc.options.samples(1000), np.float32))
        try:
            scorer(self._pipeline.project(features[:1]))
        except LoglinError as error:
            cause = f"was not trained on these {features.shape[1]} features"
            raise InputError(model_dir, f"{cause}; see `mfcc_config` and `voicedness`") from error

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
        return Stream(self, rate)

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
        if form not in (forms := get_args(Form) if self._aligner else ["text"]):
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
                yield Transcript.of(segments, event, self._aligner is not None)
                segments = []

    def _events(self, paths: Sequence[PathLike], same_speaker: bool = False) -> Iterator[_Event]:
        # Normalising reads each file before decoding does, and a pipe can be read only once.
        piped = {path: list(self._read(path)) for path in paths if same_speaker and not Path(path).is_file()}

        def speech() -> Iterator[Floats]:
            for path in paths:
                for item in piped.get(path) or self._read(path):
                    if isinstance(item, Batch):
                        yield from _without_pauses(map(self._sound, item.segments))

        def tasks_of(path: PathLike) -> Iterator[_Task | Waiting]:
            return self._tasks(str(path), piped.get(path) or self._read(path), speaker)

        def whole(path: PathLike) -> list[_Event]:
            return [event for task in tasks_of(path) if task is not WAITING for event in task()]

        def tasks() -> Iterator[_Task | Waiting]:
            for path in paths:
                is_short = os.path.isfile(path) and os.path.getsize(path) <= SHORT_FILE_BYTES
                yield from [partial(whole, path)] if is_short and len(paths) > 1 else tasks_of(path)

        speaker = self._speaker(speech) if same_speaker else None
        return self._run(tasks())

    def _run(self, tasks: Iterable[_Task | Waiting]) -> Iterator[_Event]:
        return chain.from_iterable(ordered_map(operator.call, tasks, self.options.threads))

    def _read(self, path: PathLike) -> Iterator[_Found]:
        return self._find_speech(str(path), audio_blocks(Path(path)))

    def _find_speech(self, name: str, blocks: Iterable[Audio]) -> Iterator[_Found]:
        segmenter, batcher = None, Batcher(self.options.lookahead)
        try:
            for block in blocks:
                segmenter = segmenter or Segmenter(block.rate, self.options)
                yield from batcher.accept(segmenter.accept(self._mono(block, name)), segmenter.settled)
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
        self, name: str, found: Iterable[_Found], speaker: _Speaker | None = None
    ) -> Iterator[_Task | Waiting]:
        for item in found:
            if isinstance(item, Batch):
                yield partial(self._recognize, item, name, speaker)
            else:
                yield item if item is WAITING else partial(list, [item])

    def _mono(self, audio: Audio, name: str) -> Floats:
        with naming_input(name):
            samples = audio.channel(self.options.channel)
            self._front_end.mfcc.check_samples(samples, audio.rate, downsample=True)
        return samples

    def _sound(self, speech: Speech) -> Sound:
        mfcc = self._front_end.mfcc
        return Sound.of(
            mfcc.at_own_rate(speech.samples, speech.rate, downsample=True), mfcc.options.sample_frequency
        )

    def _speaker_of(self, sounds: Sequence[Sound]) -> _Speaker:
        return self._speaker(lambda: _without_pauses(sounds))

    def _recognize(self, batch: Batch, name: str, speaker: _Speaker | None = None) -> list[Segment]:
        sounds, segments = list(map(self._sound, batch.segments)), []
        with naming_input(name):
            for speech, sound in zip(batch.segments, sounds, strict=True):
                if sound.is_steady():
                    continue
                speaker = speaker or self._speaker_of([*map(self._sound, batch.context), *sounds])
                text, words = self._transcribe(sound, speaker, f"{name} at {speech.start:.1f} s")
                words = words and [sound.placed(word, speech.start) for word in words]
                if text:
                    segments.append(Segment(text, words, speech.start, speech.start + speech.seconds))
        return segments

    def _speaker(self, speech: Callable[[], Iterable[Floats]]) -> _Speaker:
        """`speech` is called for each pass, so that many files need not be in memory at once."""
        front_end = self._front_end
        if not (front_end.vtln or self._pipeline.norm_means or self._pipeline.fmllr):
            return _Speaker(None, np.zeros(1))  # as for an encoder, which is too slow to run for nothing
        warp = front_end.vtln.warp(warped_speech(front_end.mfcc, speech())) if front_end.vtln else None
        statistics = sum((cmvn_statistics(front_end(each, warp)) for each in speech()), np.zeros(1))
        unadapted = (self._features(each, _Speaker(warp, statistics)) for each in speech())
        return _Speaker(warp, statistics, self._pipeline.speaker_transform(unadapted))

    def _transcribe(self, sound: Sound, speaker: _Speaker, name: str) -> tuple[str, list[TimedWord] | None]:
        lattice = self._decoders.decode(name, self._features(sound.samples, speaker)).lattice
        return self._words(self._rescorer.rescore(lattice) if self._rescorer else lattice, name)

    def _features(self, samples: Floats, speaker: _Speaker) -> Floats:
        features = self._front_end(samples, speaker.warp)
        if self._pipeline.norm_means:
            features = normalise(features, speaker.statistics, self._pipeline.norm_vars)
        features = self._pipeline.project(features)
        return features if speaker.transform is None else transform(features, speaker.transform)

    def _words(self, lattice: Lattice, name: str) -> tuple[str, list[TimedWord] | None]:
        weights, words = (self._costs.scale, self.options.penalty), self._symbols.words
        check_words(lattice, words)
        if self._aligner:
            timed = timed_words(self._aligner.align(lattice, name, self._costs.scale), words, self._costs)
            return " ".join(word.word for word in timed), timed
        found = confusion_network(lattice, *weights) if self.options.mbr else best_path(lattice, *weights)
        return " ".join(words[word] for word in found.words), None


def _without_pauses(sounds: Iterable[Sound]) -> Iterator[Floats]:
    return (sound.without_long_pauses() for sound in sounds if not sound.is_steady())
