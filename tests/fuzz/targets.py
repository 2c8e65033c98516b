"""Each format: a small file of it, its reader, and the kernels that a command would then run.

The seeds are one system of four one-state phones and the words a, b and c. Kaldi, KenLM and rnnlm wrote most.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from loglin.acoustic.estimator import LogLinearClassifier
from loglin.acoustic.model import AcousticModel
from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.features.audio import read_audio
from loglin.features.mfcc_options import MfccOptions
from loglin.features.vtln import VtlnModel
from loglin.fst.hmm import Hmms
from loglin.fst.transcript_graph import GraphCompiler
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.fst import read_fst
from loglin.kaldi.matrix import encode_matrix, read_matrices
from loglin.kaldi.segments import read_segments
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.transitions import read_transition_model
from loglin.kaldi.tree import read_tree
from loglin.lattice.archive import encode_lattice, read_lattices
from loglin.lattice.ctm import timed_words
from loglin.lattice.determinize import determinize
from loglin.lattice.draw import to_dot
from loglin.lattice.mbr import confusion_network
from loglin.lattice.oracle import oracle_path
from loglin.lattice.paths import nbest, prune
from loglin.lattice.rescore import RescoreOptions, Rescorer
from loglin.lattice.slf import read_slf, to_slf
from loglin.lattice.spelling import check_words
from loglin.lattice.word_align import WordAligner
from loglin.lm.corpus import TextCorpus
from loglin.lm.load import load_model
from loglin.lm.rnnme.mikolov import read_rnnlm
from loglin.lm.vocabulary import read_word_list
from tests.fuzz.damage import OF_BINARY, OF_STORED, OF_TEXT

SEEDS = Path(__file__).parent / "seeds"
STORED = Path(__file__).parents[1] / "stored/v1"
SYMBOLS = read_symbols(SEEDS / "words.txt")
MODEL = read_transition_model(SEEDS / "final.mdl")
TREE, LEXICON = read_tree(SEEDS / "tree"), read_fst(SEEDS / "L.fst")
((_, LATTICE),) = read_lattices(SEEDS / "lattice.ark")
ALIGNER = WordAligner(MODEL, SEEDS / "word_boundary.int")
SENTENCES = ["a b c", "c c z a", "", "THE FARMER WILL FEED A UNICORN AT DAWN"]
FRAMES = (5 * np.sin(np.arange(8 * 13))).astype(np.float32).reshape(8, 13)


class Target(NamedTuple):
    seed: Path
    damages: list[Callable]
    read: Callable
    use: Callable = lambda value: None
    marks_its_end: bool = True  # a file of lines that people edit cannot show that it was cut
    reserves_lazily: bool = False  # addresses, which cost memory only as the file fills them


def each(*steps):
    """One step's refusal must not hide the next step's crash."""
    for step in steps:
        with suppress(LoglinError):
            step()


@cache
def rescorers():
    old, ngram, network = map(open_lm, [SEEDS / "G.fst", SEEDS / "G.carpa", STORED / "lstm.lm"])
    return [rescorer(old, ngram), rescorer(old, network)]


def open_lm(path):
    return load_model(path, symbols=SYMBOLS)


def rescorer(old, new):
    return Rescorer(SYMBOLS.words, old, [new], RescoreOptions(threads=1))


def use_lattice(key, lattice):
    each(
        lambda: [encode_lattice(lattice, text, compact) for text in (0, 1) for compact in (0, 1)],
        lambda: prune(lattice, 1.0, 0.1),
        lambda: nbest(lattice, 3, 0.1),
        lambda: determinize(lattice, 5.0),
        lambda: oracle_path(lattice, [1, 2]),
        lambda: confusion_network(lattice, 0.1).slots(),
        *(partial(rescorer.rescore, lattice) for rescorer in rescorers()),
    )
    check_words(lattice, SYMBOLS.words)
    each(
        lambda: timed_words(ALIGNER.align(lattice), SYMBOLS.words),
        lambda: to_dot(key, lattice, SYMBOLS.words, (0.1, 0.0), 4.0),
        lambda: to_slf(key, lattice, SYMBOLS.words),
    )


def use_lattices(lattices):
    for key, lattice in lattices:
        use_lattice(key, lattice)


def decode(fst, model=MODEL):
    decoder = Decoder(Graph(fst, model), SearchOptions(min_active=2, max_active=6))
    return decoder.decode(FRAMES[:, : model.num_pdfs])


def align(model=MODEL, tree=TREE, lexicon=LEXICON):
    hmms = Hmms(tree, model, 1.0, 0.1)
    if fst := GraphCompiler(lexicon, hmms).compile([1, 2]):
        decode(fst, model)


def use_transitions(model):
    each(
        lambda: align(model=model),
        lambda: decode(read_fst(SEEDS / "HCLG.fst"), model),
        lambda: WordAligner(model, SEEDS / "word_boundary.int").align(LATTICE),
    )


def use_lm(model):
    each(
        lambda: model.word_scores(SENTENCES),
        lambda: rescorer(None, model).rescore(LATTICE),
        lambda: rescorer(model, rescorers()[0].replacement.models[0]).rescore(LATTICE),
    )


def read_lm(path):
    model = open_lm(path)
    assert model.words is not None  # a KenLM binary's words are read only now
    return model


def read_grammars(path):
    return [load_model(path, symbols=SYMBOLS, exact_backoff=exact) for exact in (False, True)]


def read_acoustic(path):
    shutil.copy(STORED / "am/final.mdl", path.parent)
    return AcousticModel.load(path.parent)


def use_acoustic(model):
    for quick in False, True:
        scores = model.log_likelihoods(model.pipeline.project(FRAMES), quick)
        assert scores.shape == (len(FRAMES), model.transitions.num_pdfs)


def read_sound(path):
    pytest.importorskip("soundfile")
    return read_audio(path)


def read_text(path):
    with TextCorpus([path]) as corpus:
        return corpus.read()


def read_script(path):
    """Without any `|`, which would run the line."""
    text = path.read_bytes().replace(b"|", b"").replace(b"SEEDS", bytes(SEEDS))
    path.with_name("full.scp").write_bytes(text)
    return list(read_matrices(path.with_name("full.scp")))


def use_matrices(matrices):
    for _, matrix in matrices:
        encode_matrix(matrix, text=True)
        Decoder(Graph(LEXICON)).decode(np.tile(matrix, 2))


def _targets(names, read, *rest, **options):
    for name in names.split():
        seed = SEEDS / name if (SEEDS / name).exists() else STORED / name
        is_text = b"\0" not in seed.read_bytes()
        damages = OF_STORED if STORED in seed.parents else OF_TEXT if is_text else OF_BINARY
        yield name, Target(seed, damages, read, *rest, **options)


def _listed(read):
    return lambda path: list(read(path))


TARGETS = dict(
    [
        *_targets(
            "matrix.ark matrix.txt double.ark cm.ark cm2.ark cm3.ark", _listed(read_matrices), use_matrices
        ),
        *_targets("ali.ark ali.txt", _listed(read_alignments)),
        *_targets("lattice.ark lattice.txt plain.ark plain.txt", _listed(read_lattices), use_lattices),
        *_targets("double_lattice.ark", _listed(read_lattices), use_lattices),
        *_targets("lattice.slf", lambda path: list(read_slf(path, SYMBOLS.ids)), use_lattices),
        *_targets("final.mdl final.mdl.txt chain.mdl", read_transition_model, use_transitions),
        *_targets("tree tree.txt", read_tree, lambda tree: align(tree=tree)),
        *_targets("HCLG.fst", read_fst, lambda fst: use_lattice("u", decode(fst).lattice)),
        *_targets("L.fst aligned.fst", read_fst, lambda fst: align(lexicon=fst)),
        *_targets("G.fst", read_grammars, lambda models: [use_lm(model) for model in models]),
        *_targets("G.carpa lm.arpa lm.bin lstm.lm sigmoid.lm feedforward.lm", read_lm, use_lm),
        *(_targets("lm.trie lm.quantised.trie", read_lm, use_lm) if find_spec("kenlm") else ()),
        *_targets("rnnlm.txt rnnlm.bin", read_rnnlm, use_lm, reserves_lazily=True),
        *_targets("am/final.loglin", read_acoustic, use_acoustic),
        *_targets("classifier.loglin", LogLinearClassifier.load, lambda model: model.predict(FRAMES[:, :2])),
        *_targets("vtln.model", VtlnModel.load),
        *_targets("audio.wav", read_sound),
        *_targets("feats.scp", read_script, marks_its_end=False),
        *_targets("words.txt", read_symbols, marks_its_end=False),
        *_targets("vocabulary.txt", read_word_list, marks_its_end=False),
        *_targets("text.txt", read_text, marks_its_end=False),
        *_targets("segments", read_segments, marks_its_end=False),
        *_targets("mfcc.conf", MfccOptions.read, marks_its_end=False),
        *_targets(
            "word_boundary.int",
            lambda path: WordAligner(MODEL, path),
            lambda aligner: aligner.align(LATTICE),
            marks_its_end=False,
        ),
    ]
)
