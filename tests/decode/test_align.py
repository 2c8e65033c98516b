import itertools
import shutil

import numpy as np
import pytest

from loglin.decode.align import Aligner, AlignmentError, AlignOptions
from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import InputError
from loglin.fst.hmm import Hmms
from loglin.fst.transcript_graph import GraphCompiler
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.matrix import matrix_writer
from loglin.kaldi.transitions import read_transition_model
from loglin.kaldi.tree import read_tree
from tests.decode.helpers import fst_of

SCALES = "--transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1"


@pytest.fixture(scope="module")
def system(demo):
    folder = demo / "exp/tri2b_ali"
    model = read_transition_model(folder / "final.mdl")
    return folder, model, Aligner(model, folder / "tree", demo / "data/lang")


def noise(model, frames, seed=0):
    return np.random.default_rng(seed).normal(0, 8, (frames, model.num_pdfs)).astype(np.float32)


def transcripts(demo, count):
    lines = (demo / "data/train/text").read_text().splitlines()[:count]
    return {key: words for key, *words in map(str.split, lines)}


def test_scores_that_favour_kaldis_alignment_give_it_back(demo, system):
    folder, model, aligner = system
    texts = transcripts(demo, 8)
    for key, expected in itertools.islice(read_alignments(folder / "ali.1.gz"), 8):
        scores = np.full((len(expected), model.num_pdfs), -1000, np.float32)
        scores[np.arange(len(expected)), model.pdf[expected]] = 0
        np.testing.assert_array_equal(aligner.align(texts[key], scores).alignment, expected)


def align_with_kaldi(kaldi, folder, lang, texts, scores, tmp_path):
    with matrix_writer(tmp_path / "scores.ark") as write:
        for key in texts:
            write(key, scores[key])
    (tmp_path / "text").write_text(
        "".join(f"{key} {' '.join(map(str, ids))}\n" for key, ids in texts.items())
    )
    kaldi(
        f"compile-train-graphs {folder}/tree {folder}/final.mdl {lang}/L.fst ark:text ark:- | "
        f"align-compiled-mapped {SCALES} --beam=1000 {folder}/final.mdl ark:- ark:scores.ark "
        "ark:ali ark,t:costs",
        cwd=tmp_path,
    )
    costs = dict(map(str.split, (tmp_path / "costs").read_text().splitlines()))
    return {key: (ids, -float(costs[key])) for key, ids in read_alignments(tmp_path / "ali")}


@pytest.mark.parametrize("context", [None, (1, 0), (2, 1), (2, 0)])
def test_alignments_and_costs_are_kaldis(demo, system, kaldi, tmp_path, context):
    folder, lang = system[0], demo / "data/lang"
    if context:  # a monophone system, with its tree rewritten to ask about the centre of another context
        kaldi(f"gmm-init-mono {lang}/topo 2 final.mdl - | copy-tree --binary=false - mono", cwd=tmp_path)
        text = (tmp_path / "mono").read_text().replace("Dependency 1 0", "Dependency {} {}".format(*context))
        (tmp_path / "tree").write_text(text.replace("TE 0", f"TE {context[1]}"))
        folder = tmp_path
    model = read_transition_model(folder / "final.mdl")
    aligner = Aligner(model, folder / "tree", lang, AlignOptions(beam=1000))
    texts = {**transcripts(demo, 3), "silence": []}
    scores = {key: noise(model, 40 + 40 * len(words), len(words)) for key, words in texts.items()}
    ids = {key: [aligner.words.ids[word] for word in words] for key, words in texts.items()}
    expected = align_with_kaldi(kaldi, folder, lang, ids, scores, tmp_path)
    for key, words in texts.items():
        best = aligner.align(words, scores[key])
        assert best.cost == pytest.approx(expected[key][1], abs=0.05)
        np.testing.assert_array_equal(best.alignment, expected[key][0])


def test_every_pronunciation_is_open_at_its_cost(system):
    folder, model, _ = system
    first, second, third = sorted(model.topology)[-3:]
    lexicon = fst_of(
        [(0, first, 1, 0.5, 1), (1, 0, 0, 0.25, 2), (2, second, 0, 0, 0), (0, third, 1, 3, 0)], {0: 1}
    )
    compiler = GraphCompiler(lexicon, Hmms(read_tree(folder / "tree"), model, 0, 0))
    decoder = Decoder(Graph(compiler.compile([1]), model), SearchOptions(beam=100))
    for frames, phones, cost in [(6, [first] * 3 + [second] * 3, 1.75), (3, [third] * 3, 4)]:
        best = decoder.decode(np.zeros((frames, model.num_pdfs))).best
        assert (model.phone[best.alignment].tolist(), best.cost) == (phones, cost)
    assert compiler.compile([1, 2]) is None


@pytest.mark.parametrize("frames", [0, 5])
def test_too_few_frames(demo, system, frames):
    _, model, aligner = system
    with pytest.raises(AlignmentError, match=f"do not fit its {frames} frames"):
        aligner.align(next(iter(transcripts(demo, 1).values())), noise(model, frames))


def test_a_second_try_has_the_wider_beam(demo, system):
    folder, model, _ = system
    words = next(iter(transcripts(demo, 1).values()))
    scores = np.full((300, model.num_pdfs), -100, np.float32)
    scores[:, model.pdf[model.phone == 1]] = 0  # all sounds like silence, so paths with words fall behind

    def cost(beam, retry_beam):
        options = AlignOptions(beam=beam, retry_beam=retry_beam)
        return Aligner(model, folder / "tree", demo / "data/lang", options).align(words, scores).cost

    with pytest.raises(AlignmentError, match="with beam 5"):
        cost(5, 0)
    assert cost(5, 1e4) == cost(1e4, 0)


def test_words_that_the_lexicon_lacks(demo, system, tmp_path):
    folder, model, aligner = system
    scores = noise(model, 50)
    assert aligner.align(["ZZZZ"], scores).cost == aligner.align([aligner.unknown], scores).cost
    with pytest.raises(AlignmentError, match="no pronunciation of #0"):
        aligner.align([aligner.unknown, "#0"], scores)
    shutil.copytree(demo / "data/lang", tmp_path / "lang", ignore=shutil.ignore_patterns("oov.*"))
    with pytest.raises(AlignmentError, match="ZZZZ is not in words"):
        Aligner(model, folder / "tree", tmp_path / "lang").align(["ZZZZ"], scores)


def test_a_tree_of_another_model_is_refused(demo, system, tmp_path):
    _, model, aligner = system
    (tmp_path / "tree").write_text("ContextDependency 1 0 ToPdf CE 0 EndContextDependency")
    with pytest.raises(InputError, match="tree is not the model's"):
        Aligner(model, tmp_path / "tree", demo / "data/lang").align([aligner.unknown], noise(model, 50))
