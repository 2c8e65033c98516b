"""The front end, the acoustic model, the decoder and rescoring, as one object."""

import errno
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loglin.acoustic.model import AcousticModel
from loglin.decode.corpus import DecodeOptions, feed
from loglin.decode.decoder import Decoder
from loglin.decode.graph import Graph
from loglin.errors import InputError, LoglinError
from loglin.features.audio import Audio, read_audio
from loglin.features.front_end import FrontEndOptions, cmvn_statistics
from loglin.features.transforms import normalise
from loglin.features.vtln import warped_speech
from loglin.io.files import PathLike
from loglin.kaldi.lang import read_words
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
from loglin.transcribe.front_end import model_front_end
from loglin.transcribe.old_model import check_old_model
from loglin.transcribe.silence import Sound

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecognizerOptions(DecodeOptions, FrontEndOptions):
    mfcc_config: Path | None = option(None, "Kaldi's MFCC options, if the model does not know its own.")
    lm_weight: float | None = option(
        None, "As tuned by `loglin score`; by default 1 / --acoustic-scale.", minimum=0.01, maximum=1000
    )
    penalty: float = option(0.0, "The tuned word insertion penalty.", minimum=-1000, maximum=1000)
    weights: tuple[float, ...] | None = inherited(RescoreOptions, "weights")
    check_old_lm: bool = option(True, "Stop if the graph shows that it was not made with --old-lm.")
    mbr: bool = inherited(CtmOptions, "mbr")
    channel: int | None = option(None, "The channel to use, from 0; by default all are mixed.", minimum=0)
    times: bool = option(True, "Find word times and confidences, which needs the graph's phones/.")


class Transcript(NamedTuple):
    """`words` is None if the recognizer was made without `times`."""

    text: str
    words: list[TimedWord] | None
    seconds: float


class _Heard(NamedTuple):
    name: str
    sound: Sound
    seconds: float


class _Speaker(NamedTuple):
    warp: float | None
    statistics: Doubles


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except LoglinError as error:
        raise InputError(name, str(error)) from error


class Recognizer:
    """Transcribes audio. With `lm`, lattices are rescored, and `old_lm` is the graph's model (its G.fst).

    Threads may share one.
    """

    def __init__(
        self,
        model_dir: PathLike,
        graph_dir: PathLike,
        options: RecognizerOptions | None = None,
        *,
        lm: Sequence[PathLike] = (),
        old_lm: PathLike | None = None,
        unknown: str = DEFAULT_UNKNOWN,
    ) -> None:
        self.options = options = options or RecognizerOptions()
        if bool(lm) != bool(old_lm):
            raise LoglinError("rescoring needs both --lm and --old-lm, the graph's own language model")
        if options.weights is not None and not lm:
            raise LoglinError("--weights mixes the models of --lm, and none is given")
        self._model = model = AcousticModel.load(model_dir)
        self._front_end = model_front_end(Path(model_dir), model.pipeline.front_end, options)
        self._check_model(model_dir)
        self._graph = Graph.from_directory(graph_dir, model.transitions)
        self._symbols = symbols = read_words(graph_dir)
        self._costs = CtmOptions(
            lm_weight=options.lm_weight or 1 / options.acoustic_scale,
            penalty=options.penalty,
            mbr=options.mbr,
            frame_shift=self._front_end.mfcc.frame_shift,
        )
        self._aligner = self._rescorer = None
        if options.times:
            self._aligner = WordAligner.for_lang(model.transitions, graph_dir)
        if lm:
            rescoring = RescoreOptions(weights=options.weights, acoustic_scale=self._costs.scale)
            self._rescorer = Rescorer(symbols.words, *load_models(symbols, old_lm, lm, unknown), rescoring)
            if options.check_old_lm:
                check_old_model(self._graph, self._rescorer.replacement)
        self._local = threading.local()

    def _check_model(self, model_dir: PathLike) -> None:
        if self._model.pipeline.fmllr:
            raise InputError(model_dir, "needs fMLLR transforms, which cannot be estimated from audio alone")
        features = self._front_end(np.zeros(self._front_end.mfcc.options.samples(1000), np.float32))
        try:
            self._model.log_likelihoods(self._model.pipeline.project(features[:1]), self.options.quick)
        except LoglinError as error:
            cause = (
                f"was not trained on these {features.shape[1]} features; see --mfcc-config and --voicedness"
            )
            raise InputError(model_dir, cause) from error

    def transcribe(self, path: PathLike) -> Transcript:
        """One audio file."""
        return self._transcribe(self._hear(read_audio(Path(path)), str(path)))

    def transcribe_samples(self, samples: ArrayLike, rate: int) -> Transcript:
        """samples[time] or [time, channel]: int16 or int32 over their full range, or floats from -1 to 1."""
        return self._transcribe(self._hear(Audio.from_array(samples, rate), "the samples"))

    def transcribe_all(self, paths: Sequence[PathLike], same_speaker: bool = False) -> Iterator[Transcript]:
        """Many files, on threads and in order. `same_speaker` normalises them together."""
        for result in self._results(paths, same_speaker):
            if isinstance(result, InputError):
                raise result
            yield result

    def transcribe_readable(
        self, paths: Sequence[PathLike], same_speaker: bool = False
    ) -> Iterator[Transcript | None]:
        """Likewise, but a file that cannot be used is named and gives None, unless half of them are such."""
        for path in paths:
            if os.fspath(path) != "-" and not os.path.exists(path):
                raise InputError(path, os.strerror(errno.ENOENT))
        skipped = 0
        for result in self._results(paths, same_speaker):
            if isinstance(result, InputError):
                if 2 * (skipped := skipped + 1) >= len(paths):
                    raise result
                log.warning("skipped %s", result)
            yield None if isinstance(result, InputError) else result

    def _results(self, paths: Sequence[PathLike], same_speaker: bool) -> Iterator[Transcript | InputError]:
        def read(path: PathLike) -> _Heard | InputError:
            try:
                return self._hear(read_audio(Path(path)), str(path))
            except InputError as error:
                return error

        # Normalising reads each file before decoding does, and a pipe can be read only once.
        piped = {path: read(path) for path in paths if same_speaker and not Path(path).is_file()}

        def speech() -> Iterator[Floats]:
            for heard in (piped.get(path) or read(path) for path in paths):
                if isinstance(heard, _Heard) and not heard.sound.is_steady():
                    yield heard.sound.without_long_pauses()

        def result(path: PathLike) -> Transcript | InputError:
            heard = piped.get(path) or read(path)
            return self._transcribe(heard, speaker) if isinstance(heard, _Heard) else heard

        speaker = self._speaker(speech) if same_speaker else None
        return ordered_map(result, paths, self.options.threads)

    def _hear(self, audio: Audio, name: str) -> _Heard:
        mfcc = self._front_end.mfcc
        with _naming(name):
            samples = mfcc.at_own_rate(audio.channel(self.options.channel), audio.rate, downsample=True)
        return _Heard(name, Sound.of(samples, mfcc.options.sample_frequency), len(audio.samples) / audio.rate)

    def _speaker(self, speech: Callable[[], Iterable[Floats]]) -> _Speaker:
        """`speech` is called for each pass, so that many files need not be in memory at once."""
        front_end = self._front_end
        warp = front_end.vtln.warp(warped_speech(front_end.mfcc, speech())) if front_end.vtln else None
        return _Speaker(warp, sum((cmvn_statistics(front_end(each, warp)) for each in speech()), np.zeros(1)))

    def _transcribe(self, heard: _Heard, speaker: _Speaker | None = None) -> Transcript:
        name, sound, seconds = heard
        if sound.is_steady():
            log.warning("%s: no speech: the %.3g seconds are silent, steady or too few", name, seconds)
            return Transcript("", [] if self._aligner else None, seconds)
        with _naming(name):
            lattice = self._decode(
                sound.samples, speaker or self._speaker(lambda: [sound.without_long_pauses()]), name
            )
            if self._rescorer:
                lattice = self._rescorer.rescore(lattice)
            text, words = self._words(lattice, name)
        return Transcript(text, words and list(map(sound.placed, words)), seconds)

    def _decode(self, samples: Floats, speaker: _Speaker, name: str) -> Lattice:
        features, pipeline = self._front_end(samples, speaker.warp), self._model.pipeline
        if pipeline.norm_means:
            features = normalise(features, speaker.statistics, pipeline.norm_vars)
        if not hasattr(self._local, "decoder"):
            self._local.decoder = Decoder(self._graph, replace(self.options, determinize=True))
        decoder: Decoder = self._local.decoder
        decoder.restart()
        feed(
            decoder,
            pipeline.project(features),
            partial(self._model.log_likelihoods, quick=self.options.quick),
        )
        result = decoder.finish(name)
        if not result.best.complete:
            log.warning("%s: no final state was in reach, so the result is partial", name)
        return result.lattice

    def _words(self, lattice: Lattice, name: str) -> tuple[str, list[TimedWord] | None]:
        weights, words = (self._costs.scale, self.options.penalty), self._symbols.words
        check_words(lattice, words)
        if self._aligner:
            timed = timed_words(self._aligner.align(lattice, name, self._costs.scale), words, self._costs)
            return " ".join(word.word for word in timed), timed
        found = confusion_network(lattice, *weights) if self.options.mbr else best_path(lattice, *weights)
        return " ".join(words[word] for word in found.words), None
