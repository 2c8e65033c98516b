from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice import word_align
from loglin.lattice.archive import read_lattices
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.paths import nbest
from loglin.lattice.word_align import WordAligner
from tests.lattice.helpers import all_paths, assert_same_paths, lattice_of

SILENCE, BEGIN, INTERNAL, END, SINGLETON = range(1, 6)


@pytest.fixture
def model():
    """Phones of one state, as in chain models: id 2p - 1 is the self-loop of phone p, and 2p leaves it."""
    ids = np.arange(11)
    phone = (ids + 1) // 2
    return SimpleNamespace(phone=phone, state=phone, is_final=ids % 2 == 0, is_self_loop=ids % 2 == 1)


@pytest.fixture
def by_lexicon(model, tmp_path):
    """One pronunciation of word 7 begins the other, and ends as word 8 begins."""
    (tmp_path / "lexicon").write_text("0 0 1\n7 7 2\n7 7 2 3\n8 8 3 4\n9 9 4 4 5\n9 9 4 4 5\n")
    return WordAligner(model, tmp_path / "lexicon")


@pytest.fixture
def aligner(model, tmp_path):
    (tmp_path / "boundaries").write_text("1 nonword\n2 begin\n3 internal\n4 end\n5 singleton\n")
    return WordAligner(model, tmp_path / "boundaries")


def frames(*phones, loops=1):
    return [i for phone in phones for i in (2 * phone, *[2 * phone - 1] * loops)]


def chain(*arcs):
    """One path, from (word, transition-ids); the last is the final weight."""
    targets = [*range(1, len(arcs)), FINAL]
    return lattice_of([(i, targets[i], word, 1, 2, ids) for i, (word, ids) in enumerate(arcs)])


def units(lattice, arcs):
    lengths = np.diff(lattice.id_start)
    return [(int(lattice.word[arc]), int(lengths[arc])) for arc in arcs if lattice.word[arc] or lengths[arc]]


@pytest.mark.parametrize("seed", range(10))
def test_wherever_the_labels_and_the_cuts_lie(aligner, seed):
    ids = frames(SILENCE, BEGIN, INTERNAL, END, SINGLETON, SINGLETON, SILENCE, BEGIN, END)
    random = np.random.default_rng(seed)
    words = np.zeros(8, int)
    words[np.sort(random.choice(7, 4, replace=False))] = [7, 8, 8, 9]
    lattice = chain(*zip(words, np.split(ids, np.sort(random.integers(len(ids) + 1, size=7))), strict=True))
    aligned = aligner.align(lattice)
    assert units(aligned, range(aligned.num_arcs)) == [(0, 2), (7, 6), (8, 2), (8, 2), (0, 2), (9, 4)]
    assert_same_paths(all_paths(aligned), all_paths(lattice))


@pytest.mark.parametrize("seed", range(10))
def test_by_a_lexicon_wherever_the_labels_and_the_cuts_lie(by_lexicon, seed):
    ids = frames(1, 2, 3, 4, 2, 3, 3, 4, 1, 4, 4, 5, 1)
    random = np.random.default_rng(seed)
    words = np.zeros(9, int)
    words[np.sort(random.choice(8, 5, replace=False))] = [7, 8, 7, 8, 9]
    lattice = chain(*zip(words, np.split(ids, np.sort(random.integers(len(ids) + 1, size=8))), strict=True))
    aligned = by_lexicon.align(lattice)
    expected = [(0, 2), (7, 2), (8, 4), (7, 4), (8, 4), (0, 2), (9, 6), (0, 2)]
    assert units(aligned, range(aligned.num_arcs)) == expected
    assert_same_paths(all_paths(aligned), all_paths(lattice))


def test_by_a_lexicon_a_lattice_may_end_inside_a_word_but_not_misspell_one(by_lexicon, caplog):
    aligned = by_lexicon.align(chain((7, frames(2)), (9, frames(4, 4)), (0, [])), "cut")
    assert units(aligned, range(aligned.num_arcs)) == [(7, 2), (9, 4)]
    assert "cut ends inside a word" in caplog.text
    for word in 8, 6, 99:
        with pytest.raises(LatticeError, match="pronunciations"):
            by_lexicon.align(chain((word, frames(3, 5)), (0, [])))


@pytest.mark.parametrize("text", ["0 0\n", "1 1 a\n", "1\n", "1 1 -2\n"])
def test_bad_lexicons(model, tmp_path, text):
    (tmp_path / "align_lexicon.int").write_text(text)
    with pytest.raises(InputError, match="line 1"):
        WordAligner(model, tmp_path / "align_lexicon.int")


def test_the_lexicon_finds_the_words_that_the_positions_find(shared):
    root = shared / "corpora/libri"
    model = read_transition_model(root / "exp/tri2b/final.mdl")
    phones = root / "data/lang/phones"
    aligners = [WordAligner(model, phones / name) for name in ("word_boundary.int", "align_lexicon.int")]
    for _, lattice in islice(read_lattices(root / "exp/tri2b/decode_dev/lat.1.gz"), 10):
        expected, found = (
            sorted(units(path.lattice, path.arcs) for path in nbest(each.align(lattice), 5, 0.1))
            for each in aligners
        )
        assert found == expected


def test_a_boundary_that_depends_on_the_path(aligner):
    longer, shorter = [2 * SINGLETON - 1, *frames(SILENCE, loops=0)], frames(SINGLETON)
    arcs = [(0, 1, 7, 1, 1, frames(SINGLETON)), (1, 2, 0, 2, 0, longer), (1, 2, 8, 3, 0, shorter)]
    aligned = aligner.align(lattice_of([*arcs, (2, FINAL, 0, 0, 0, ())]))
    assert [units(aligned, path.arcs) for path in nbest(aligned, 5, 1)] == [
        [(7, 3), (0, 1)],
        [(7, 2), (8, 2)],
    ]


def test_a_lattice_that_ends_inside_a_word_keeps_its_words(aligner, caplog):
    aligned = aligner.align(chain((7, frames(BEGIN)), (8, []), (0, [])), "cut")
    assert units(aligned, range(aligned.num_arcs)) == [(7, 2), (8, 0)]
    assert "cut ends inside a word" in caplog.text


def test_lattices_with_nothing_to_align(aligner):
    assert aligner.align(Lattice.empty()).num_states == 0
    assert all_paths(aligner.align(chain((0, [])))) == [((), (), 1, 2)]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (frames(BEGIN, SILENCE, END), "another model"),
        ([11], "that the model lacks"),
        ([], "no transition-ids"),
    ],
)
def test_ids_that_do_not_fit(aligner, ids, message):
    with pytest.raises(LatticeError, match=message):
        aligner.align(chain((7, ids), (0, [])))


def test_an_undeterminized_lattice_keeps_the_best_alignment(aligner):
    arcs = [(s, s + 1, 0, 0, cost, ids) for s in range(1, 40) for cost, ids in ((0, [6]), (1, [5]))]
    lattice = lattice_of([(0, 1, 7, 0, 0, frames(BEGIN, INTERNAL)), *arcs, (40, FINAL, 0, 0, 0, frames(END))])
    assert all_paths(aligner.align(lattice)) == [((7,), (4, 3, 6, 5, *[6] * 39, 8, 7), 0, 0)]


def test_an_explosion_is_refused(aligner, monkeypatch):
    monkeypatch.setattr(word_align, "LEAST_WORK", 10_000)
    arcs = [(s, s + 1, i, 0, 0, [i]) for s in range(1, 40) for i in (2 * INTERNAL, 2 * INTERNAL - 1)]
    with pytest.raises(LatticeError, match="prune"):
        aligner.align(
            lattice_of([(0, 1, 7, 0, 0, frames(BEGIN, INTERNAL)), *arcs, (40, FINAL, 0, 0, 0, frames(END))])
        )


@pytest.mark.parametrize(
    ("text", "message"), [("1 nonword\n", "lacks the model's phone"), ("SIL end", "line 1")]
)
def test_bad_boundaries(demo, tmp_path, text, message):
    (tmp_path / "boundaries").write_text(text)
    with pytest.raises(InputError, match=message):
        WordAligner(read_transition_model(demo / "exp/tri2b/final.mdl"), tmp_path / "boundaries")


def test_against_kaldis_output(loglin, shared, tmp_path):
    root = shared / "fixtures/kaldi"
    models = root / "models/word_boundary.int", root / "models/final.mdl"
    loglin("lattice", "align-words", *models, f"ark:{root}/lattices/compact.ark", f"ark:{tmp_path}/ours")
    pairs = zip(
        read_lattices(tmp_path / "ours"), read_lattices(root / "lattices/word_aligned.ark"), strict=True
    )
    for (_, ours), (_, theirs) in pairs:
        assert_same_paths(all_paths(ours), all_paths(theirs), 0.01)
        found, expected = (
            [units(each, path.arcs) for path in nbest(each, 50, 0.1)] for each in (ours, theirs)
        )
        assert sorted(found) == sorted(expected)
