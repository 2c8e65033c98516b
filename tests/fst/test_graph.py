"""Graphs against those of Kaldi's mkgraph.sh, on random scores and word sequences."""

import gzip
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from loglin.decode.decoder import Decoder, SearchOptions
from loglin.decode.graph import Graph
from loglin.errors import LoglinError
from loglin.fst.directory import GraphOptions, build_graph
from loglin.kaldi.data import maybe_gzipped
from loglin.kaldi.fst import Fst, read_fst, write_vector_fst
from loglin.kaldi.lang import read_words
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.paths import best_path
from loglin.lm.kaldi import Grammar
from loglin.lm.ngram.model import NgramModel
from loglin.lm.protocol import LN_10

kaldifst = pytest.importorskip("kaldifst")
TINY = Path(__file__).parents[1] / "recorded/graphs"
SHAPES = ["monophone", "triphone", "right_biphone", "quinphone", "chain"]
EXACT = SearchOptions(beam=1e6, lattice_beam=0, acoustic_scale=1)


class Built:
    def __init__(self, graph_dir, model_dir, scratch):
        self.model = read_transition_model(model_dir / "final.mdl")
        self.words, self.fst = read_words(graph_dir), read_fst(maybe_gzipped(graph_dir / "HCLG.fst"))
        self._file = scratch / "graph.fst"
        with open(self._file, "wb") as file:
            write_vector_fst(self.fst, file)
        self._library = kaldifst.StdVectorFst.read(str(self._file))
        kaldifst.arcsort(self._library, sort_type="olabel")

    def cost(self, scores, sentence=None):
        """Of the best path, or of the best with these words; inf if there is none."""
        fst = self.fst
        if sentence is not None:
            said = kaldifst.make_linear_acceptor([self.words.ids[word] for word in sentence])
            if not (composed := kaldifst.compose(self._library, said)).num_states:
                return math.inf
            composed.write(str(self._file))
            fst = read_fst(self._file)
        best = Decoder(Graph(fst, self.model), EXACT).decode(scores).best
        return best.cost if best.complete else math.inf

    def scores(self, random, frames):
        return random.uniform(-6, 0, (frames, self.model.num_pdfs)).astype(np.float32)


def assert_same_costs(ours, kaldis, vocabulary, trials, frames):
    """Kaldi rounds each weight to 1/1024, twice."""
    random = np.random.default_rng(0)
    for trial in range(trials):
        scores = ours.scores(random, frames)
        for sentence in (None, random.choice(vocabulary, 1 + trial % 3).tolist()):
            expected = kaldis.cost(scores, sentence)
            assert expected < math.inf
            assert ours.cost(scores, sentence) == pytest.approx(expected, abs=0.02), sentence


@pytest.mark.parametrize("shape", SHAPES)
def test_paths_cost_what_they_do_in_kaldis_graph_of_the_whole_lexicon(shape, tmp_path):
    system = TINY / shape
    report = build_graph(system / "lang", system, tmp_path / "graph", TINY / "lm.arpa", TINY / "added.txt")
    assert report.not_in_lexicon == ["UNSPOKEN"] and report.not_in_language_model == ["UNHEARD"]
    assert (report.new_pronunciations, report.given_a_probability) == (5, [])
    ours, kaldis = Built(tmp_path / "graph", system, tmp_path), Built(system / "graph", system, tmp_path)
    vocabulary = ["<unk>", "A", "AB", "ABB", "ABBA", "B", "BA", "BAA", "BE", "BEE", "CAB", "CC"]
    assert_same_costs(ours, kaldis, vocabulary, trials=60, frames=45)
    old = read_words(system / "lang").words
    assert ours.words.words == [*old, "ABB", "B", "BA", "BAA"]


@pytest.mark.parametrize("system", ["gmm", "chain"])
def test_trained_systems(system, demo, chain, tmp_path):
    model_dir = chain if system == "chain" else demo / "exp/tri2b"
    build_graph(demo / "data/lang", model_dir, tmp_path / "graph", demo / "data/lang_test/G.fst")
    ours, kaldis = (
        Built(tmp_path / "graph", model_dir, tmp_path),
        Built(model_dir / "graph", model_dir, tmp_path),
    )
    assert_same_costs(ours, kaldis, (demo / "lm/vocab.txt").read_text().split(), trials=8, frames=100)
    assert len(ours.fst.arcs) < 1.1 * len(kaldis.fst.arcs)


@pytest.mark.parametrize("system", ["an4/exp/tri3b", "an4_chain"])
def test_a_lang_directorys_own_grammar(system, shared, tmp_path):
    model_dir = shared / "corpora" / system
    build_graph(shared / "corpora" / system.split("/")[0] / "data/lang", model_dir, tmp_path / "graph")
    ours, kaldis = (
        Built(tmp_path / "graph", model_dir, tmp_path),
        Built(model_dir / "graph", model_dir, tmp_path),
    )
    random = np.random.default_rng(0)
    for scores in (ours.scores(random, 80) for _ in range(10)):
        assert ours.cost(scores) == pytest.approx(kaldis.cost(scores), abs=0.02)


def test_the_grammar_is_that_of_arpa2fst_from_any_form_of_the_model(demo, loglin, piped, tmp_path):
    arpa, lang, model_dir = demo / "lm/first_pass.arpa.gz", demo / "data/lang", demo / "exp/tri2b"
    loglin("ngram", "compile", arpa, "--output", tmp_path / "lm.bin")
    sentences, words = (demo / "lm/dev.txt").read_text().splitlines()[:50], read_words(lang)
    expected = list(map(Grammar(demo / "data/lang_test/G.fst", words).score, sentences))
    for lm in (arpa, tmp_path / "lm.bin", piped(arpa)):
        build_graph(lang, model_dir, tmp_path / "graph", lm)
        assert list(map(Grammar(tmp_path / "graph/G.fst", words).score, sentences)) == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.parametrize("options", [("--order", 1), ("--order", 4), ("--order", 5, "--prune", "0,1,2")])
def test_exact_backoff_through_the_grammar_gives_the_models_scores(options, demo, loglin, tmp_path):
    sentences = (demo / "lm/dev.txt").read_text().splitlines()
    (tmp_path / "text").write_text("\n".join(sentences[:150]))
    loglin("ngram", "train", tmp_path / "text", *options, "--output", tmp_path / "lm.bin")
    build_graph(demo / "data/lang", demo / "exp/tri2b", tmp_path / "graph", tmp_path / "lm.bin")
    model, grammar = (
        NgramModel(tmp_path / "lm.bin"),
        Grammar(tmp_path / "graph/G.fst", read_words(tmp_path / "graph"), True),
    )
    known = [line for line in sentences[100:300] if all(word in model for word in line.split())]
    assert len(known) > 60
    assert list(map(grammar.score, known)) == pytest.approx(list(map(model.score, known)), abs=1e-4)


def tiny(tmp_path, shape="triphone", name="graph", **inputs):
    """Inputs given as text are put in files."""
    for key, text in inputs.items():
        if isinstance(text, str):
            inputs[key] = tmp_path / f"{key}.txt"
            inputs[key].write_text(text)
    if "phrases" not in inputs:
        inputs.setdefault("lm", TINY / "lm.arpa")
    report = build_graph(TINY / shape / "lang", TINY / shape, tmp_path / name, **inputs)
    return report, Built(tmp_path / name, TINY / shape, tmp_path)


def test_a_word_that_the_model_lacks_gets_the_stated_probability(tmp_path):
    options = GraphOptions(new_word_probability=1e-3)
    report, built = tiny(tmp_path, lexicon="NEW c a c\nUNHEARD c c c a\n", options=options)
    assert report.given_a_probability == ["NEW", "UNHEARD"] and report.new_pronunciations == 1
    assert (tmp_path / "graph/report/given_a_probability.txt").read_text() == "NEW\nUNHEARD\n"
    grammar = Grammar(tmp_path / "graph/G.fst", built.words)
    assert grammar.score("A NEW NEW") - grammar.score("A NEW") == pytest.approx(-3, abs=1e-5)
    assert built.cost(built.scores(np.random.default_rng(0), 40), ["A", "NEW"]) < math.inf

    # The grammar of one graph serves for another, whose ids differ.
    _, again = tiny(tmp_path, name="again", lm=tmp_path / "graph/G.fst", lexicon="OTHER a a\nNEW c a c\n")
    assert again.words.ids["NEW"] != built.words.ids["NEW"]
    assert Grammar(tmp_path / "again/G.fst", again.words).score("A NEW") == grammar.score("A NEW")


@pytest.mark.parametrize("shape", SHAPES)
def test_pronunciations_that_the_lang_directory_has_change_nothing(shape, tmp_path):
    known = "".join(
        line for line in (TINY / "lexicon.txt").read_text().splitlines(True) if "UNHEARD" not in line
    )
    report, repeated = tiny(tmp_path, shape, "repeated", lexicon=known)
    assert report.new_pronunciations == 0
    assert np.array_equal(repeated.fst.arcs, tiny(tmp_path, shape)[1].fst.arcs)


def test_a_lexicon_as_users_save_it(tmp_path):
    _, clean = tiny(tmp_path, name="clean", lexicon="X a b c\nX c\n")
    with gzip.open(tmp_path / "saved.gz", "wb") as file:
        file.write("\ufeffX\ta b c\r\n\r\nX  a_B b_I c_E\r\nX(2) 1.0 c".encode())
    assert np.array_equal(tiny(tmp_path, lexicon=tmp_path / "saved.gz")[1].fst.arcs, clean.fst.arcs)


def test_lexicons_of_cmudict_and_with_silence_probabilities(tmp_path):
    _, clean = tiny(tmp_path, name="clean", lexicon="AB c c a\nX 0.5 a b c\nX c\n")
    saved = ";;; a comment\nAB(2) c c a # foreign\nX(1)\t0.5\t0.2\t1.1\t0.9\ta b c\nX c\n"
    report, built = tiny(tmp_path, lexicon=saved)
    assert report.given_a_probability == ["X"] and np.array_equal(built.fst.arcs, clean.fst.arcs)


def test_phrases_as_people_type_them(tmp_path):
    _, clean = tiny(tmp_path, name="clean", phrases="A AB\nCAB BEE\n")
    _, typed = tiny(tmp_path, phrases='A ab.\r\n...\r\n"Cab , bee?"')
    assert np.array_equal(typed.fst.arcs, clean.fst.arcs)
    with pytest.raises(LoglinError, match="line 1: Ab has no pronunciation"):
        tiny(tmp_path, phrases="Ab\n", lexicon="ab a b\n")


def test_a_piped_grammar_has_the_lang_directorys_ids(piped, monkeypatch, tmp_path):
    _, first = tiny(tmp_path, name="first")
    (tmp_path / "words.txt").write_text("<eps> 0\nUNRELATED 1\n")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert np.array_equal(
        tiny(tmp_path, lm=Path(piped(tmp_path / "first/G.fst")))[1].fst.arcs, first.fst.arcs
    )


def test_phrases(tmp_path):
    report, built = tiny(tmp_path, phrases="A AB\nA\nCAB NEW\nA AB\n", lexicon="NEW c a c\nUNUSED a a\n")
    assert report.words == 4
    grammar = Grammar(tmp_path / "graph/G.fst", built.words)
    scores = built.scores(np.random.default_rng(0), 40)
    for phrase, probability in {"A AB": 2 / 5, "A": 1 / 5, "CAB NEW": 1 / 5, "": 1 / 5}.items():
        assert grammar.score(phrase) == pytest.approx(math.log(probability) / LN_10, abs=1e-5)
        assert built.cost(scores, phrase.split()) < math.inf
    for other in ("CAB", "A A", "UNUSED"):
        assert built.cost(scores, other.split()) == math.inf


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"lexicon": "X a\nQUIZ a z b\n"},
            "lexicon.txt: line 2: QUIZ has the phone z, which the model lacks",
        ),
        ({"lexicon": "X a #1\n"}, "X has the phone #1"),
        ({"lexicon": "X A1 b\n"}, "X has the phone A1, which the model lacks; it has a$"),
        ({"lexicon": "X 0.5 0.2 a\n"}, "X has the phone 0.2"),
        (
            {"phrases": "A\nQ A\nR, Q S\n"},
            "line 2: Q has no pronunciation, nor have 2 more words, such as R S",
        ),
        ({"lexicon": "X\n"}, "line 1: X has no phones"),
        ({"lexicon": "X nan a\n"}, "X has the probability nan"),
        ({"lexicon": "</s> a\n"}, "cannot be a word"),
        ({"lexicon": "\n"}, "has no pronunciations"),
        ({"phrases": "A\nA QUIZ\n"}, "phrases.txt: line 2: QUIZ has no pronunciation"),
        ({"phrases": ""}, "has no phrases"),
        ({"phrases": "A\n", "lm": TINY / "lm.arpa"}, "not both"),
        ({"lm": None}, "has no G.fst"),
        ({"lm": "\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 a\n\\end\\\n"}, "no word in common"),
    ],
)
def test_faults(inputs, message, tmp_path):
    with pytest.raises(LoglinError, match=message):
        tiny(tmp_path, **inputs)
    assert not (tmp_path / "graph").exists()


def test_a_word_is_added_to_a_grammar_of_the_old_arpa2fst(tmp_path):
    """It has states of their own before <s> and after </s>, and epsilons for both."""
    ids = read_words(TINY / "triphone/lang").ids
    a, backoff = ids["A"], ids["#0"]
    arcs = [(0, 0, 0, 1), (backoff, 0, 0, 2), (0, 0, 1, 3), (a, a, 1, 4), (backoff, 0, 0, 2)]
    with open(tmp_path / "G.fst", "wb") as file:
        write_vector_fst(Fst.from_arcs(0, [np.inf] * 3 + [0, np.inf], [0, 1, 2, 2, 4], arcs), file)
    _, built = tiny(tmp_path, lm=tmp_path / "G.fst", lexicon="NEW c a c\n")
    grammar = Grammar(tmp_path / "graph/G.fst", built.words)
    assert grammar.score("A NEW A") == pytest.approx(-5 - 3 / LN_10, abs=1e-5)


def test_grammars_that_cannot_be_used(demo, tmp_path):
    ids = read_words(TINY / "triphone/lang").ids
    a, b, c = ids["A"], ids["AB"], ids["CC"]

    def grammar(*arcs):
        with open(tmp_path / "G.fst", "wb") as file:
            fst = Fst.from_arcs(
                0, [np.inf] * 3 + [0], [arc[0] for arc in arcs], [(w, w, *rest) for _, w, *rest in arcs]
            )
            write_vector_fst(fst, file)
        return tmp_path / "G.fst"

    with pytest.raises(LoglinError, match="not a backoff model, so it has no place for NEW"):
        tiny(tmp_path, lm=grammar((0, a, 0, 3)), lexicon="NEW a c\n")
    with pytest.raises(LoglinError, match="no sentence of the grammar"):
        tiny(tmp_path, lm=grammar((0, a, 0, 1)))
    with pytest.raises(LoglinError, match="cannot be determinized"):
        tiny(
            tmp_path,
            lm=grammar((0, a, 0, 1), (0, a, 0, 2), (1, a, 1, 1), (2, a, 2, 2), (1, b, 0, 3), (2, c, 0, 3)),
        )
    with pytest.raises(LoglinError, match="has other phones than the model"):
        build_graph(TINY / "triphone/lang", demo / "exp/tri2b", tmp_path / "graph", TINY / "lm.arpa")


def test_only_an_earlier_graph_of_ours_is_replaced(demo, loglin, tmp_path):
    shutil.copytree(demo / "exp/tri2b/graph", tmp_path / "kaldi")
    inputs = ("graph", demo / "data/lang", demo / "exp/tri2b")
    lm = ("--lm", demo / "lm/first_pass.arpa.gz")
    assert "is a Kaldi graph directory" in loglin(*inputs, tmp_path / "kaldi", *lm, fails=True)
    loglin(*inputs, tmp_path / "kaldi", *lm, "--overwrite")
    assert not (tmp_path / "kaldi/HCLG.fst.gz").exists()
    (tmp_path / "phrases").write_text("ALL ALES\n")
    assert (
        json.loads(loglin(*inputs, tmp_path / "kaldi", "--phrases", tmp_path / "phrases", "--json"))["words"]
        == 2
    )


def test_kaldi_takes_the_directory(demo, chain, kaldi, tmp_path):
    build_graph(demo / "data/lang", chain, tmp_path, demo / "lm/first_pass.arpa.gz")
    decode = f"latgen-faster-mapped --acoustic-scale=1 {chain}/final.mdl {{}} ark:{chain}/output.ark"
    decode += " ark:lat ark,t:-"
    assert kaldi(decode.format("HCLG.fst"), tmp_path) == kaldi(
        decode.format(f"'gunzip -c {chain}/graph/HCLG.fst.gz|'"), tmp_path
    )
    kaldi(
        "lattice-lmrescore --lm-scale=-1 ark:lat 'fstproject --project_type=output G.fst|' ark:/dev/null",
        tmp_path,
    )
    info = kaldi("fstinfo HCLG.fst", tmp_path).splitlines()
    epsilons = int(next(line for line in info if line.startswith("# of input epsilons")).split()[-1])
    assert epsilons == np.count_nonzero(read_fst(tmp_path / "HCLG.fst").arcs["ilabel"] == 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_graph_directory_serves_as_the_lang_directory_of_another(shape, tmp_path):
    (tmp_path / "more").write_text("OTHER c a c\n")
    _, at_once = tiny(tmp_path, shape, "at_once", lexicon="NEW c a c\nOTHER c a c\n")
    tiny(tmp_path, shape, "first", lexicon="NEW c a c\n")
    build_graph(tmp_path / "first", TINY / shape, tmp_path / "second", lexicon=tmp_path / "more")
    in_turn = Built(tmp_path / "second", TINY / shape, tmp_path)
    assert_same_costs(in_turn, at_once, ["A", "CAB", "NEW", "OTHER"], trials=6, frames=45)


@pytest.fixture
def egs(kaldi, kaldi_scripts, tmp_path):
    """Runs a line among Kaldi's scripts, beside a graph with added words."""
    for name in "steps", "utils":
        (tmp_path / name).symlink_to(kaldi_scripts / name)
    (tmp_path / "path.sh").write_text("export PATH=$PWD/utils:$PATH\n")
    tiny(tmp_path, lexicon="NEW c a c\nSAME c a c\nUNHEARD c c c a\n" + (TINY / "added.txt").read_text())
    return lambda line: kaldi(f"fstinfo graph/G.fst && {line}", tmp_path)


def test_kaldis_scripts_take_the_graph(egs, tmp_path):
    egs("utils/lang/adjust_unk_graph.sh '<unk>' 0.1 graph adjusted")
    (tmp_path / "graph/phones/silence.csl").write_text("1\n")
    egs(f"utils/mkgraph.sh graph {TINY}/triphone again")
    for name in "disambig_tid.int", "num_pdfs":
        assert (tmp_path / "graph" / name).read_text() == (tmp_path / "again" / name).read_text()


def test_kaldis_rescoring_from_the_lexicon_gives_added_words_their_cost_again(egs, tmp_path):
    built, decode_dir = Built(tmp_path / "graph", TINY / "triphone", tmp_path), tmp_path / "decode"
    (tmp_path / "phrases").write_text("NEW A\nBAA NEW\n")
    build_graph(tmp_path / "graph", TINY / "triphone", tmp_path / "new", phrases=tmp_path / "phrases")
    decoder = Decoder(Graph(read_fst(tmp_path / "new/HCLG.fst"), built.model), EXACT)
    scores = built.scores(np.random.default_rng(0), 60)
    found = decoder.decode(scores)
    assert built.words.ids["NEW"] in found.best.words
    decode_dir.mkdir()
    write_lattices(decode_dir / "lat.1.gz", [("u", found.lattice)])
    (decode_dir / "num_jobs").write_text("1\n")
    shutil.copy(TINY / "triphone/final.mdl", tmp_path)
    egs("steps/lmrescore.sh --skip-scoring true new graph data decode rescored")
    path = best_path(dict(read_lattices(tmp_path / "rescored"))["u"], 1)
    assert path.cost == pytest.approx(built.cost(scores, path.spelled(built.words.words)), abs=0.02)
