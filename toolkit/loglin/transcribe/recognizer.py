"""The front end, the acoustic model, the decoder and rescoring, as one object."""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from loglin.acoustic.model import AcousticModel
from loglin.decode.corpus import DecodeOptions, ThreadDecoders
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer, HybridModel
from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.audio import Audio, read_audio
from loglin.features.front_end import FrontEndOptions, model_front_end
from loglin.features.transforms import cmvn_statistics, normalise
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
from loglin.lm.vocabulary import DEFAULT_UNKNOWN
from loglin.runtime.arrays import Doubles, Floats
from loglin.runtime.options import inherited, option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress
from loglin.transcribe.graph_check import check_old_model
from loglin.transcribe.silence import Sound
from loglin.transcribe.transcript import Form, Transcript, utterance_keys

OUTPUT_FORMATS = [Format.TRANSCRIPTS, Format.CTM, Format.JSON]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecognizerOptions(DecodeOptions, FrontEndOptions):
    """The options of a `Recognizer`."""

    mfcc_config: Path | None = option(None, "Kaldi's MFCC options, if the model does not know its own.")
    lm_weight: float | None = option(
        None, "As tuned by `loglin score`; by default 1 / `acoustic_scale`.", minimum=0.01, maximum=1000
    )
    penalty: float = option(0.0, "The tuned word insertion penalty.", minimum=-1000, maximum=1000)
    weights: tuple[float, ...] | None = inherited(RescoreOptions, "weights")
    check_old_lm: bool = option(True, "Stop if the graph shows that it was not made with `old_lm`.")
    mbr: bool = inherited(CtmOptions, "mbr")
    channel: int | None = option(None, "The channel to use, from 0; by default all are mixed.", minimum=0)
    times: bool = option(True, "Find word times and confidences, which needs the graph's phones/.")


class _Recording(NamedTuple):
    name: str
    sound: Sound
    seconds: float


class _Speaker(NamedTuple):
    warp: float | None
    statistics: Doubles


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
    lm : sequence of paths
        Language models to rescore the lattices with. Several are mixed.
    old_lm : path, optional
        With `lm`: the graph's own language model, such as `G.fst`.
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
        lm: PathLike | Sequence[PathLike] = (),
        old_lm: PathLike | None = None,
        unknown: str = DEFAULT_UNKNOWN,
    ) -> None:
        self.options = options = options or RecognizerOptions()
        if bool(lm) != bool(old_lm):
            raise LoglinError("rescoring needs both `lm` and `old_lm`, the graph's own language model")
        if options.weights is not None and not lm:
            raise LoglinError("`weights` mixes the models of `lm`, and none is given")
        model: HybridModel = AcousticModel.load(model_dir)
        self._pipeline, scorer = model.pipeline, model.scorer(options.quick)
        self._front_end = model_front_end(Path(model_dir), model.pipeline.front_end, options)
        self._check_model(scorer, model_dir)
        graph = Graph.from_directory(graph_dir, model.transitions)
        self._decoders = ThreadDecoders(graph, replace(options, determinize=True), scorer)
        self._symbols = symbols = read_words(graph_dir)
        self._costs = CtmOptions(
            lm_weight=options.lm_weight or 1 / options.acoustic_scale,
            penalty=options.penalty,
            mbr=options.mbr,
            frame_shift=self._front_end.mfcc.frame_shift,
        )
        self._aligner = WordAligner.for_lang(model.transitions, graph_dir) if options.times else None
        self._rescorer = None
        if lm:
            rescoring = RescoreOptions(weights=options.weights, acoustic_scale=self._costs.scale)
            self._rescorer = Rescorer(symbols.words, *load_models(symbols, old_lm, lm, unknown), rescoring)
            if options.check_old_lm:
                check_old_model(graph, self._rescorer.replacement)

    def _check_model(self, scorer: AcousticScorer, model_dir: PathLike) -> None:
        if self._pipeline.fmllr:
            raise InputError(model_dir, "needs fMLLR transforms, which cannot be estimated from audio alone")
        features = self._front_end(np.zeros(self._front_end.mfcc.options.samples(1000), np.float32))
        try:
            scorer(self._pipeline.project(features[:1]))
        except LoglinError as error:
            cause = f"was not trained on these {features.shape[1]} features"
            raise InputError(model_dir, f"{cause}; see `mfcc_config` and `voicedness`") from error

    def transcribe(self, path: PathLike) -> Transcript:
        """One audio file."""
        return self._transcribe(self._prepare(read_audio(Path(path)), str(path)))

    def transcribe_samples(self, samples: ArrayLike, rate: int) -> Transcript:
        """samples[time] or [time, channel]: int16 or int32 over their full range, or floats from -1 to 1."""
        return self._transcribe(self._prepare(Audio.from_array(samples, rate), "the samples"))

    def transcribe_all(self, paths: Sequence[PathLike], same_speaker: bool = False) -> Iterator[Transcript]:
        """Many files, on threads and in order. `same_speaker` normalises them together."""
        for result in self._results(paths, same_speaker):
            if isinstance(result, InputError):
                raise result
            yield result

    def write_transcripts(
        self,
        paths: Sequence[PathLike],
        output: PathLike = "-",
        form: Form = "text",
        same_speaker: bool = False,
    ) -> None:
        """Write lines of `name word word ...`, CTM or JSON, as `loglin transcribe` does.

        A file that cannot be used is named and skipped, unless half of them are such.
        """
        if form not in (forms := get_args(Form) if self._aligner else ["text"]):
            raise LoglinError(f"`form` must be {' or '.join(forms)} for this recognizer, not {form!r}")
        check_output(output, OUTPUT_FORMATS, paths)
        names = list(map(str, paths)) if form == "json" else utterance_keys(map(Path, paths))
        for path in paths:
            if os.fspath(path) != "-" and not os.path.exists(path):
                raise InputError(path, os.strerror(errno.ENOENT))
        results, skipped = self._results(paths, same_speaker), 0
        shown: Iterable[Transcript | InputError] = results
        if output != "-":
            shown = progress(results, total=len(paths), desc="transcribing", unit="files")
        with open_output(output) as file:
            for name, result in zip(names, shown, strict=True):
                if isinstance(result, Transcript):
                    file.write(encode(result.lines(name, form, self.options.channel or 0)))
                    file.flush()
                elif 2 * (skipped := skipped + 1) >= len(paths):
                    raise result
                else:
                    log.warning("skipped %s", result)

    def _results(self, paths: Sequence[PathLike], same_speaker: bool) -> Iterator[Transcript | InputError]:
        def read(path: PathLike) -> _Recording | InputError:
            try:
                return self._prepare(read_audio(Path(path)), str(path))
            except InputError as error:
                return error

        # Normalising reads each file before decoding does, and a pipe can be read only once.
        piped = {path: read(path) for path in paths if same_speaker and not Path(path).is_file()}

        def speech() -> Iterator[Floats]:
            for recording in (piped.get(path) or read(path) for path in paths):
                if isinstance(recording, _Recording) and not recording.sound.is_steady():
                    yield recording.sound.without_long_pauses()

        def result(path: PathLike) -> Transcript | InputError:
            recording = piped.get(path) or read(path)
            return self._transcribe(recording, speaker) if isinstance(recording, _Recording) else recording

        speaker = self._speaker(speech) if same_speaker else None
        return ordered_map(result, paths, self.options.threads)

    def _prepare(self, audio: Audio, name: str) -> _Recording:
        mfcc = self._front_end.mfcc
        with naming_input(name):
            samples = mfcc.at_own_rate(audio.channel(self.options.channel), audio.rate, downsample=True)
        sound = Sound.of(samples, mfcc.options.sample_frequency)
        return _Recording(name, sound, len(audio.samples) / audio.rate)

    def _speaker(self, speech: Callable[[], Iterable[Floats]]) -> _Speaker:
        """`speech` is called for each pass, so that many files need not be in memory at once."""
        front_end = self._front_end
        warp = front_end.vtln.warp(warped_speech(front_end.mfcc, speech())) if front_end.vtln else None
        return _Speaker(warp, sum((cmvn_statistics(front_end(each, warp)) for each in speech()), np.zeros(1)))

    def _transcribe(self, recording: _Recording, speaker: _Speaker | None = None) -> Transcript:
        name, sound, seconds = recording
        if sound.is_steady():
            log.warning("%s: no speech: the %.3g seconds are silent, steady or too few", name, seconds)
            return Transcript("", [] if self._aligner else None, seconds)
        with naming_input(name):
            speaker = speaker or self._speaker(lambda: [sound.without_long_pauses()])
            lattice = self._decoders.decode(name, self._features(sound.samples, speaker)).lattice
            if self._rescorer:
                lattice = self._rescorer.rescore(lattice)
            text, words = self._words(lattice, name)
        return Transcript(text, words and list(map(sound.placed, words)), seconds)

    def _features(self, samples: Floats, speaker: _Speaker) -> Floats:
        features = self._front_end(samples, speaker.warp)
        if self._pipeline.norm_means:
            features = normalise(features, speaker.statistics, self._pipeline.norm_vars)
        return self._pipeline.project(features)

    def _words(self, lattice: Lattice, name: str) -> tuple[str, list[TimedWord] | None]:
        weights, words = (self._costs.scale, self.options.penalty), self._symbols.words
        check_words(lattice, words)
        if self._aligner:
            timed = timed_words(self._aligner.align(lattice, name, self._costs.scale), words, self._costs)
            return " ".join(word.word for word in timed), timed
        found = confusion_network(lattice, *weights) if self.options.mbr else best_path(lattice, *weights)
        return " ".join(words[word] for word in found.words), None
