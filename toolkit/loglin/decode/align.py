"""Forced alignment of transcripts, as Kaldi's `steps/align_si.sh` does it."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from loglin.decode.corpus import Totals, int8_option
from loglin.decode.decoder import MAX_BEAM, DeadEndError, Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.decode.protocol import AcousticScorer, HybridModel, StoredLikelihoods
from loglin.errors import InputError, LoglinError, naming_input
from loglin.features.pipeline import write_fmllr
from loglin.fst.hmm import HmmOptions, Hmms
from loglin.fst.transcript_graph import GraphCompiler
from loglin.io.files import PathLike, atomic_file
from loglin.kaldi.alignment import alignment_writer
from loglin.kaldi.data import DataDir, existing_directory, maybe_gzipped
from loglin.kaldi.fst import Fst, read_fst
from loglin.kaldi.lang import check_phones, read_optional_silence, read_unknown_word, read_words
from loglin.kaldi.outputs import ALIGNMENTS, check_directory, new_directory
from loglin.kaldi.transitions import TransitionModel
from loglin.kaldi.tree import read_tree
from loglin.lattice import paths
from loglin.lm.coverage import check_vocabulary_option, require_coverage
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.options import Options, inherited, option, threads_option
from loglin.runtime.parallel import ordered_map
from loglin.runtime.progress import progress

MIN_ACTIVE = 20  # as in Kaldi's aligners
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignOptions(Options):
    """The options of alignment. The scales are Kaldi's; the beams are wider, as its lose a few best paths."""

    beam: float = inherited(SearchOptions, "beam", 20.0)
    retry_beam: float = option(
        400.0, "If an utterance fails to align, try again with this wider beam.", minimum=0, maximum=MAX_BEAM
    )
    acoustic_scale: float | None = inherited(SearchOptions, "acoustic_scale")
    transition_scale: float = inherited(HmmOptions, "transition_scale")
    self_loop_scale: float | None = inherited(HmmOptions, "self_loop_scale")
    boost_silence: float = option(
        1.0, "Multiply the likelihoods of optional silence by this.", above=0, maximum=1e4
    )
    check_vocabulary: bool = check_vocabulary_option()
    quick: bool = int8_option()
    threads: int = threads_option()


class AlignmentError(LoglinError):
    """One transcript cannot be aligned with its frames."""


class Aligner:
    """Aligns single transcripts with any model's scores. Threads may share it.

    Parameters
    ----------
    transitions : TransitionModel
        From the system's `final.mdl`.
    tree : path
        The system's `tree`.
    lang_dir : path
        Holds `L.fst`, `words.txt` and perhaps `oov.txt`, whose word stands for the unknown ones.
    options : AlignOptions, optional
        The beams and the scales.

    Examples
    --------
    >>> import loglin
    >>> model, data = loglin.AcousticModel.load("exp/loglin"), loglin.DataDir("data/dev")
    >>> key, features = next(model.pipeline.read(data))
    >>> aligner = loglin.Aligner(model.transitions, "exp/loglin/tree", "data/lang")
    >>> path = aligner.align(data.transcripts()[key], model.log_likelihoods(features))
    >>> len(path.alignment) == len(features)
    True
    """

    def __init__(
        self,
        transitions: TransitionModel,
        tree: PathLike,
        lang_dir: PathLike,
        options: AlignOptions | None = None,
    ) -> None:
        self.transitions, self.options = transitions, options or AlignOptions()
        self._lang, self._tree = existing_directory(lang_dir), tree
        lexicon = read_fst(path := maybe_gzipped(self._lang / "L.fst"))
        self.words = read_words(lang_dir, path, lexicon.arcs["olabel"])
        self.unknown = read_unknown_word(lang_dir)
        if self.unknown is not None and self.unknown not in self.words.ids:
            raise InputError(self._lang / "oov.txt", f"{self.unknown!r} is not in words.txt")
        hmms = Hmms(read_tree(tree), transitions, self.options.transition_scale, self.options.self_loop_scale)
        self._compiler = GraphCompiler(lexicon, hmms)
        self._boosts = np.zeros(transitions.num_pdfs, np.float32)
        if self.options.boost_silence != 1:
            self._boosts[self._silence_pdfs()] = np.log(self.options.boost_silence)

    def _silence_pdfs(self) -> Ints:
        if (phones := read_optional_silence(self._lang)) is None:  # they are all that no words can become
            labels = fst.arcs["ilabel"] if (fst := self._compiler.compile([])) else np.empty(0, np.int32)
            phones = self.transitions.phone[labels[labels != 0]].tolist()
        return self.transitions.pdf[np.isin(self.transitions.phone, phones)]

    def check_vocabulary(self, transcripts: Iterable[Sequence[str]], source: object) -> None:
        """Refuses text that would be aligned as little but the unknown word."""
        if self.options.check_vocabulary:
            counts = Counter(chain.from_iterable(transcripts))
            require_coverage(source, counts, self.words.ids, self._lang / "words.txt", self.unknown)

    def align(self, words: Sequence[str], log_likelihoods: Floats) -> paths.BestPath:
        """The best path of the transcript through unscaled log-likelihoods[frame, pdf]."""
        self.check_vocabulary([words], "the transcript")
        graph = Graph(self._compile(words), self.transitions, self._lang / "L.fst")
        graph.check_scores(scores := np.asarray(log_likelihoods))
        return self._search(graph, len(words), scores, StoredLikelihoods(), self._boosts)

    def align_features(
        self, words: Sequence[str], features: Floats, scorer: AcousticScorer
    ) -> paths.BestPath:
        """Scores only the transcript's pdfs. That shifts all of a frame's costs alike, so the path stays."""
        fst = self._compile(words)
        graph, pdfs = Graph(fst, self.transitions, self._lang / "L.fst").narrowed(fst.arcs["ilabel"])
        return self._search(graph, len(words), features, scorer.subset(pdfs), self._boosts[pdfs])

    def _search(
        self, graph: Graph, words: int, features: Floats, scorer: AcousticScorer, boosts: Floats
    ) -> paths.BestPath:
        options = self.options
        search = SearchOptions(lattice_beam=0, min_active=MIN_ACTIVE, acoustic_scale=options.acoustic_scale)
        score = (lambda frames: scorer(frames) + boosts) if boosts.any() else scorer
        for beam in sorted({options.beam, max(options.beam, options.retry_beam)}):
            decoder = Decoder(graph, replace(search, beam=beam))
            with suppress(DeadEndError):
                decoder.accept_features(features, score)
                if (best := decoder.best()).complete and len(features):
                    return best
        raise AlignmentError(f"its {words} words do not fit its {len(features)} frames, with beam {beam:g}")

    def _compile(self, words: Sequence[str]) -> Fst:
        ids = [self.words.ids.get(word) or self.words.ids.get(self.unknown or "", 0) for word in words]
        if 0 in ids:
            raise AlignmentError(f"{words[ids.index(0)]} is not in words.txt, and there is no oov.txt")
        with naming_input(f"{self._tree} and {self._lang}"):
            fst = self._compiler.compile(ids)
        if fst is None:
            lacking = (words[at] for at, index in enumerate(ids) if not self._compiler.compile([index]))
            raise AlignmentError(f"L.fst has no pronunciation of {next(lacking, 'its transcript')}")
        return fst


def align_directory(
    model: HybridModel,
    lang_dir: PathLike,
    data: DataDir,
    ali_dir: PathLike,
    options: AlignOptions | None = None,
    transform_dir: PathLike | None = None,
) -> Totals:
    """Write `ali.1.gz`, with the model's files that say what the alignments and the features mean."""
    model_dir, ali_dir = model.system_dir, Path(ali_dir)
    check_directory(ali_dir, ALIGNMENTS, filter(None, [model_dir, lang_dir, data.path, transform_dir]))
    check_phones(Path(lang_dir) / "phones.txt", model_dir / "phones.txt")
    aligner = Aligner(model.transitions, model_dir / "tree", lang_dir, options)
    transcripts, scorer = data.transcripts(), model.scorer(aligner.options.quick)
    aligner.check_vocabulary(transcripts.values(), data.file("text"))
    if unknown := [word for words in transcripts.values() for word in words if word not in aligner.words.ids]:
        log.info("%d words of the transcripts, such as %s, are not in words.txt", len(unknown), unknown[0])

    def align(utterance: tuple[str, Floats]) -> tuple[str, paths.BestPath | None]:
        key, features = utterance
        try:
            if key not in transcripts:
                raise AlignmentError("it has no transcript")
            return key, aligner.align_features(transcripts[key], features, scorer)
        except AlignmentError as error:
            log.warning("%s: skipped: %s", key, error)
            return key, None

    totals = Totals()
    transforms = model.pipeline.transforms(data, transform_dir, aligner.options.threads)
    results = ordered_map(align, model.pipeline.read(data, transforms), aligner.options.threads)
    shown = progress(results, total=len(data.utterances), desc="aligning", unit="utterances")
    with new_directory(ali_dir, ALIGNMENTS, model.record()) as scratch:
        with alignment_writer(scratch / "ali.1.gz") as write:
            for key, best in shown:
                totals.count(best)
                if best is not None:
                    write(key, best.alignment)
        if totals.skipped >= totals.utterances:
            cause = f"{totals.skipped} of its {len(data.utterances)} utterances could not be aligned"
            raise InputError(data.path, cause)
        for name, contents in {"num_jobs": b"1\n", **model.alignment_files()}.items():
            with atomic_file(scratch / name) as file:
                file.write(contents)
        write_fmllr(scratch, model.pipeline.read_transforms(data, transforms))
    return totals
