"""From a batch of speech to its words: the front end, adaptation, the decoder and rescoring."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loglin.acoustic.model import AcousticModel
from loglin.decode.corpus import ThreadDecoders
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer, HybridModel
from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.audio import Audio
from loglin.features.front_end import model_front_end
from loglin.features.transforms import cmvn_statistics, normalise, transform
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
from loglin.lm.load import ModelSources
from loglin.runtime.arrays import Doubles, Floats
from loglin.transcribe.graph_check import check_old_model
from loglin.transcribe.options import RecognizerOptions
from loglin.transcribe.segments import Batch, Speech
from loglin.transcribe.silence import Sound
from loglin.transcribe.transcript import Segment


class Speaker(NamedTuple):
    warp: float | None
    statistics: Doubles
    transform: Floats | None = None


class Engine:
    """What a `Recognizer` has loaded. It knows nothing of files, and threads may share it."""

    def __init__(
        self,
        model_dir: PathLike,
        graph_dir: PathLike,
        options: RecognizerOptions,
        lm: ModelSources,
        old_lm: PathLike | None,
        unknown: str,
    ) -> None:
        if lm and old_lm is None and Path(graph_dir, "G.fst").exists():
            old_lm = Path(graph_dir, "G.fst")
        if bool(lm) != bool(old_lm):
            raise LoglinError("rescoring needs both `lm` and `old_lm`, the graph's own language model")
        if options.weights is not None and not lm:
            raise LoglinError("`weights` mixes the models of `lm`, and none is given")
        model: HybridModel = AcousticModel.load(model_dir)
        self.options = options = options.resolved(model.pipeline.is_wide)
        assert options.acoustic_scale
        self._pipeline, scorer = model.pipeline, model.scorer(options.quick)
        self._front_end = model_front_end(Path(model_dir), model.pipeline.front_end, options)
        self._check_model(scorer, model_dir)
        with naming_input(model_dir):
            shift = model.pipeline.graph_shift(self._front_end.frame_shift)
        graph = Graph.from_directory(graph_dir, model.transitions)
        self.decoders = ThreadDecoders(graph, replace(options, determinize=True), scorer)
        self.symbols = symbols = read_words(graph_dir, graph.name, graph.output_labels)
        self._costs = CtmOptions(
            lm_weight=options.lm_weight or 1 / options.acoustic_scale,
            penalty=options.penalty,
            mbr=options.mbr,
            frame_shift=shift or CtmOptions.frame_shift,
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

    def mono(self, audio: Audio, name: str) -> Floats:
        with naming_input(name):
            samples = audio.channel(self.options.channel)
            self._front_end.mfcc.check_samples(samples, audio.rate, downsample=True)
        return samples

    def sound(self, speech: Speech) -> Sound:
        mfcc = self._front_end.mfcc
        return Sound.of(
            mfcc.at_own_rate(speech.samples, speech.rate, downsample=True), mfcc.options.sample_frequency
        )

    def recognize(self, batch: Batch, name: str, speaker: Speaker | None = None) -> list[Segment]:
        context, sounds = list(map(self.sound, batch.context)), list(map(self.sound, batch.segments))
        segments = []
        with naming_input(name):
            for speech, sound in zip(batch.segments, sounds, strict=True):
                if sound.is_steady():
                    continue
                speaker = speaker or self.speaker(lambda: context + sounds)
                text, words = self._transcribe(sound, speaker, f"{name} at {speech.start:.1f} s")
                words = words and [sound.placed(word, speech.start) for word in words]
                if text:
                    segments.append(Segment(text, words, speech.start, speech.end))
        return segments

    def speaker(self, sounds: Callable[[], Iterable[Sound]]) -> Speaker:
        """`sounds` is called for each pass, so that they need not be in memory at once."""

        def speech() -> Iterator[Floats]:
            return (sound.without_long_pauses() for sound in sounds() if not sound.is_steady())

        front_end = self._front_end
        if not (front_end.vtln or self._pipeline.norm_means or self._pipeline.fmllr):
            return Speaker(None, np.zeros(1))  # as for an encoder, which is too slow to run for nothing
        warp = front_end.vtln.warp(warped_speech(front_end.mfcc, speech())) if front_end.vtln else None
        statistics = sum((cmvn_statistics(front_end(each, warp)) for each in speech()), np.zeros(1))
        unadapted = (self.features(each, Speaker(warp, statistics)) for each in speech())
        return Speaker(warp, statistics, self._pipeline.speaker_transform(unadapted))

    def _transcribe(self, sound: Sound, speaker: Speaker, name: str) -> tuple[str, list[TimedWord] | None]:
        lattice = self.decoders.decode(name, self.features(sound.samples, speaker)).lattice
        return self._words(self._rescorer.rescore(lattice) if self._rescorer else lattice, name)

    def features(self, samples: Floats, speaker: Speaker) -> Floats:
        features = self._front_end(samples, speaker.warp)
        if self._pipeline.norm_means:
            features = normalise(features, speaker.statistics, self._pipeline.norm_vars)
        features = self._pipeline.project(features)
        return features if speaker.transform is None else transform(features, speaker.transform)

    def _words(self, lattice: Lattice, name: str) -> tuple[str, list[TimedWord] | None]:
        weights, words = (self._costs.scale, self.options.penalty), self.symbols.words
        check_words(lattice, words)
        if self._aligner:
            aligned = self._aligner.align(lattice, name, self._costs.scale)
            timed = timed_words(aligned, words, self._costs, lattice)
            return " ".join(word.word for word in timed), timed
        found = confusion_network(lattice, *weights) if self.options.mbr else best_path(lattice, *weights)
        return " ".join(words[word] for word in found.words), None
