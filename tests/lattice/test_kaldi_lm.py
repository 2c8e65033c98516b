import itertools
import math

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.symbols import SymbolTable, read_symbols
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.rescore import Rescorer
from loglin.lm.kaldi import ConstArpa, Grammar
from loglin.lm.load import load_model
from loglin.lm.protocol import LN_10
from tests.lattice.helpers import all_paths, assert_same_paths, random_lattice, sentence
from tests.lattice.models import (
    SYMBOLS,
    WORDS,
    HashedModel,
    random_grammar,
    write_arpa,
    write_fst,
    write_words,
)

SENTENCES = [" ".join(words) for length in range(5) for words in itertools.product("abcdj", repeat=length)]


def table(words):
    return SymbolTable(words, {word: index for index, word in enumerate(words)})


@pytest.fixture(scope="module")
def carpa(kaldi, tmp_path_factory):
    folder = tmp_path_factory.mktemp("carpa")
    lines = [line.split("\t") for line in write_arpa(folder / "lm.arpa").read_text().splitlines()]
    for fields in lines:
        fields[1:2] = [" ".join(str(SYMBOLS.ids[word]) for word in gram.split()) for gram in fields[1:2]]
    (folder / "ids.arpa").write_text("".join("\t".join(fields) + "\n" for fields in lines))
    bos, eos, unk = (SYMBOLS.ids[word] for word in ("<s>", "</s>", "<unk>"))
    kaldi(
        f"arpa-to-const-arpa --bos-symbol={bos} --eos-symbol={eos} --unk-symbol={unk} ids.arpa G.carpa",
        folder,
    )
    return folder / "G.carpa"


def test_const_arpa_costs_what_kaldi_charges(carpa, kaldi, tmp_path):
    model = load_model(carpa, symbols=SYMBOLS)
    assert (model.order, model.unknown, model.words) == (3, "<unk>", list("abcd"))
    texts = [*SENTENCES, *(text.replace("j", "<unk>") for text in SENTENCES if "j" in text)]
    lattices = [(f"u{n}", sentence(*map(SYMBOLS.ids.get, text.split()))) for n, text in enumerate(texts)]
    write_lattices(tmp_path / "in", lattices)
    kaldi(f"lattice-lmrescore-const-arpa ark:in {carpa} ark:out", tmp_path)
    charged = [lattice.graph.sum() for _, lattice in read_lattices(tmp_path / "out")]
    np.testing.assert_allclose([-LN_10 * each.sum() for each in model.word_scores(texts)], charged, atol=1e-3)


def test_a_damaged_const_arpa_never_crashes(carpa, tmp_path):
    data, random, refused = carpa.read_bytes(), np.random.default_rng(0), 0
    for trial in range(150):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        (tmp_path / str(trial)).write_bytes(damaged if trial % 10 else data[: random.integers(1, len(data))])
        try:
            with np.errstate(all="ignore"):
                ConstArpa(tmp_path / str(trial), SYMBOLS).word_scores(SENTENCES[:100])
            assert trial % 10
        except InputError:
            refused += 1
    assert refused > 15
    with pytest.raises(InputError, match="do not belong together"):
        ConstArpa(carpa, table([*WORDS[:-2], "x", *WORDS[-2:]]))


def test_exact_backoff_in_g_fst_is_the_arpa_model(kaldi, tmp_path):
    reference = pytest.importorskip("kenlm").Model(str(write_arpa(tmp_path / "lm.arpa")))
    write_words(tmp_path / "words.txt")
    kaldi("arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt lm.arpa G.fst", tmp_path)
    sentences = [text for text in SENTENCES if "j" not in text]
    expected = np.array([reference.score(text) for text in sentences])
    exact, cheapest = (
        np.array([s.sum() for s in Grammar(tmp_path / "G.fst", SYMBOLS, mode).word_scores(sentences)])
        for mode in (True, False)
    )
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    assert (cheapest > expected - 1e-4).all() and (cheapest > expected + 0.1).any()


def test_cheapest_path_is_lattice_lmrescores(kaldi, tmp_path):
    grammar = Grammar(write_fst(tmp_path / "G.fst", random_grammar(3)), SYMBOLS)
    lattices = {f"u{seed}": random_lattice(seed) for seed in range(5)}
    write_lattices(tmp_path / "in", lattices.items())
    kaldi(
        "lattice-lmrescore --lm-scale=-1 ark:in 'fstproject --project_type=output G.fst|' ark:out", tmp_path
    )
    free = HashedModel(memory=1, order=2)
    free.log_prob = lambda history, word: 0
    for key, theirs in read_lattices(tmp_path / "out"):
        # Kaldi's second determinization keeps one alignment, chosen under negated graph costs.
        ours = all_paths(Rescorer(WORDS, grammar, [free]).rescore(lattices[key]))
        assert {path[0] for path in ours} == {path[0] for path in all_paths(theirs)}
        for words, ids, graph, _ in all_paths(theirs):
            assert any(path[:2] == (words, ids) and abs(path[2] - graph) < 0.01 for path in ours)


def test_putting_the_grammar_back_undoes_kaldis_removal(shared):
    fixtures = shared / "fixtures/kaldi"
    symbols = read_symbols(fixtures / "models/words.txt")
    rescorer = Rescorer(symbols.words, None, [load_model(fixtures / "models/G.fst", symbols=symbols)])
    expected = dict(read_lattices(fixtures / "lattices/compact.ark"))
    for key, lattice in rescorer.rescore_all(read_lattices(fixtures / "lattices/lm_removed.ark")):
        assert_same_paths(all_paths(lattice), all_paths(expected[key]), 0.01)


@pytest.mark.parametrize("words", [WORDS[:4], [*WORDS[:5], "new", *WORDS[5:]], ["<eps>", "", *WORDS[2:]]])
def test_a_grammar_of_other_words_is_refused(tmp_path, words):
    with pytest.raises(InputError, match=r"G\.fst: .*do not belong together"):
        Grammar(write_fst(tmp_path / "G.fst", random_grammar(0)), table(words))


def test_a_negative_backoff_cycle_is_refused(tmp_path):
    path = write_fst(tmp_path / "G.fst", [(0, [(0, -1, 1)]), (math.inf, [(0, 0.5, 0), (1, 0, 0)])])
    with pytest.raises(InputError, match="cycle"):
        Grammar(path, SYMBOLS).score("a")
    assert Grammar(path, SYMBOLS, exact_backoff=True).score("b") == -math.inf
