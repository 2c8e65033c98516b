import math

import numpy as np
import pytest

from loglin.errors import InputError, LoglinError
from loglin.lattice.archive import encode_lattice
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.paths import best_path, nbest
from loglin.lattice.rescore import RescoreOptions, Rescorer
from loglin.lm.kaldi import Grammar
from tests.lattice.helpers import all_paths, assert_same_paths, lattice_of, random_lattice, sentence, slots
from tests.lattice.models import SYMBOLS, WORDS, HashedModel, grammar_cost, random_grammar, write_fst

seeds = pytest.mark.parametrize("seed", range(6))


def rescorer(old, *models, **options):
    return Rescorer(WORDS, old, models, RescoreOptions(**options))


def changed(lattice, change):
    return sorted(
        (words, ids, graph + change(words), acoustic) for words, ids, graph, acoustic in all_paths(lattice)
    )


@seeds
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (HashedModel(memory=2, order=3), {"beam": 0}),
        (HashedModel(), {"search": "exact"}),
        (HashedModel(), {"beam": math.inf, "merge_order": 12}),
        (HashedModel(memory=2), {"beam": math.inf, "merge_order": 3}),
        (HashedModel(), {"search": "nbest", "nbest": 10_000, "acoustic_scale": 0.1}),
    ],
)
def test_every_path_gets_its_exact_cost(seed, model, options):
    lattice, old = random_lattice(seed), HashedModel(1, memory=1, order=2)
    found = all_paths(rescorer(old, model, **options).rescore(lattice))
    if options.get("search") == "nbest":
        lattice = lattice_of_paths(nbest(lattice, 10_000, 0.1))
    assert_same_paths(found, changed(lattice, lambda w: old.log_probs(w).sum() - model.log_probs(w).sum()))


def lattice_of_paths(paths):
    arcs = []
    for path in paths:
        states = [0, *range(len(arcs) + 1, len(arcs) + len(path.words) + 1)]
        arcs += [(*step, 0.0, 0.0, ()) for step in zip(states, states[1:], path.words, strict=False)]
        arcs.append((states[-1], FINAL, 0, path.graph, path.acoustic, path.transition_ids))
    return lattice_of(arcs)


@seeds
@pytest.mark.parametrize("exact", [False, True])
def test_removing_a_grammar(tmp_path, seed, exact):
    states, lattice, model = random_grammar(seed), random_lattice(seed), HashedModel(memory=1, order=2)
    grammar = Grammar(write_fst(tmp_path / "G.fst", states), SYMBOLS, exact)
    expected = changed(lattice, lambda w: -grammar_cost(states, w, exact) - model.log_probs(w).sum())
    assert_same_paths(all_paths(rescorer(grammar, model).rescore(lattice)), expected, 1e-3)


def test_the_cheapest_path_is_a_minimum_over_the_whole_sentence(tmp_path):
    # Backing off costs more for `a`, but leads to the state in which `b` is cheap.
    states = [(0, [(1, 1, 1), (0, 1, 2)]), (0, [(2, 9, 0)]), (0, [(1, 1, 3)]), (0, [(2, 1, 0)])]
    path = write_fst(tmp_path / "G.fst", states)
    costs = [
        rescorer(None, Grammar(path, SYMBOLS, exact)).rescore(sentence(1, 2)).graph.sum() for exact in (0, 1)
    ]
    assert costs == [3, 10]


@seeds
def test_replacing_a_model_by_itself_changes_nothing(tmp_path, seed):
    lattice = random_lattice(seed)
    grammar = Grammar(write_fst(tmp_path / "G.fst", random_grammar(seed)), SYMBOLS)
    for model in (grammar, HashedModel(memory=2, order=3, words="ab"), HashedModel()):
        assert all_paths(rescorer(model, model, beam=math.inf).rescore(lattice)) == all_paths(lattice)


@seeds
@pytest.mark.parametrize("mixing", ["linear", "log-linear"])
def test_mixing(seed, mixing):
    lattice, old = random_lattice(seed), HashedModel(1, memory=1, order=2)
    first, second = HashedModel(2), HashedModel(3, memory=3, order=4)

    def change(words):
        a, b = first.log_probs(words), second.log_probs(words)
        mixed = np.log(0.3 * np.exp(a) + 0.7 * np.exp(b)) if mixing == "linear" else 0.3 * a + 0.7 * b
        return 0.8 * (old.log_probs(words) - mixed).sum()

    options = {"weights": (0.3, 0.7), "mixing": mixing, "lm_scale": 0.8, "beam": math.inf, "merge_order": 12}
    assert_same_paths(
        all_paths(rescorer(old, first, second, **options).rescore(lattice)), changed(lattice, change)
    )


@pytest.mark.parametrize(("share", "lacked", "token"), [(None, 1 / 4, 1 / 4), (0.01, 0.01, 1)])
def test_lacking_words_share_the_unknown_word(share, lacked, token):
    old, model = HashedModel(1, words="abcde"), HashedModel(words="ab")
    for word, factor in ((1, 1), (3, lacked), (WORDS.index("<unk>"), token)):
        cost = rescorer(old, model, unknown_share=share).rescore(sentence(word)).graph.sum()
        whole = old.log_probs([word]).sum() - model.log_probs([word]).sum()
        assert cost == pytest.approx(whole - math.log(factor), abs=1e-5)


def test_the_model_chooses_the_merge_order_unless_it_is_given():
    def states(models_order, **options):
        model = HashedModel()
        model.merge_order = models_order
        arcs = [(state, state + 1, word, 0.0, 0.0, ()) for state in range(3) for word in (1, 2)]
        lattice = lattice_of([*arcs, (3, FINAL, 0, 0.0, 0.0, ())])
        return rescorer(None, model, beam=math.inf, **options).rescore(lattice).num_states

    assert (states(2), states(4), states(4, merge_order=2)) == (1 + 2 + 2 + 2, 1 + 2 + 4 + 8, 1 + 2 + 2 + 2)


@pytest.mark.parametrize("winner", [1, 2])
def test_the_best_whole_history_wins_a_merge(winner):
    model = HashedModel()
    arcs = [(0, 1, word, 0.0 if word == winner else 5.0, 0.0, ()) for word in (1, 2)]
    arcs += [
        (1, 2, 3, 0.0, 0.0, ()),
        (2, 3, 0, 0.0, 0.0, ()),
        (3, 4, 4, 0.0, 0.0, ()),
        (4, FINAL, 0, 0.0, 0.0, ()),
    ]
    rescored = rescorer(None, model, merge_order=2, beam=20).rescore(lattice_of(arcs))
    assert rescored.num_states == 6
    assert best_path(rescored, 0.1).graph == pytest.approx(-model.log_probs([winner, 3, 4]).sum())


@seeds
@pytest.mark.parametrize("beam", [0, 1, 3])
def test_the_best_path_of_a_pruned_search_is_complete_and_exact(seed, beam):
    lattice, model = random_lattice(seed, states=12), HashedModel()
    best = best_path(
        rescorer(None, model, beam=beam, merge_order=2, acoustic_scale=0.1).rescore(lattice), 0.1
    )
    key = tuple(best.words), tuple(best.transition_ids)
    before = [graph for *path, graph, _ in all_paths(lattice) if tuple(path) == key]
    assert best.graph + model.log_probs(best.words).sum() == pytest.approx(min(before), abs=1e-4)


def test_the_look_ahead_knows_the_new_model():
    # By the old costs `b c d` is 3 behind `a c e`. Only its last word shows that it is far ahead.
    model = HashedModel()
    model.log_prob = lambda history, word: -10.0 if word == "e" else -1.0
    steps = [
        (0, 1, 1, 0),
        (1, 2, 3, 0),
        (2, 5, 5, 0),
        (0, 3, 2, 3),
        (3, 4, 3, 0),
        (4, 5, 4, 0),
        (5, FINAL, 0, 0),
    ]
    lattice = lattice_of([(*step, 0.0, ()) for step in steps])
    assert [path[0] for path in all_paths(rescorer(None, model, beam=1).rescore(lattice))] == [(2, 3, 4)]


def test_a_dense_lattice_stays_within_the_budget_or_is_refused():
    model = HashedModel()
    rescored = rescorer(None, model, max_arcs=6000, beam=math.inf).rescore(slots(30, 10))
    assert len(best_path(rescored, 0.1).words) == 30
    assert rescored.num_arcs <= 6000 and model.most_states <= 6000
    with pytest.raises(InputError, match="utterance dense: exact rescoring needs more than 6,000 arcs"):
        lattices = [("small", sentence(1)), ("dense", slots(30, 10))]
        list(rescorer(None, model, max_arcs=6000, search="exact").rescore_all(lattices))


@pytest.mark.parametrize("room", [300, 10**6])
def test_company_and_threads_change_nothing(monkeypatch, room):
    monkeypatch.setattr("loglin.lattice.expansion.SHARED_ARCS", room)
    lattices = [(f"u{seed}", random_lattice(seed)) for seed in range(70)]
    lattices[5:7] = [("empty", Lattice.empty()), ("silent", sentence())]
    together = rescorer(
        HashedModel(1, memory=1, order=2), HashedModel(), beam=2, threads=2, check_old_lm=False
    )
    found = [(key, encode_lattice(each, False)) for key, each in together.rescore_all(lattices)]
    assert found == [(key, encode_lattice(together.rescore(each), False)) for key, each in lattices]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        (99, "word id 99 is not a word"),
        (WORDS.index("<s>"), "<s> is on an arc"),
        (9, "old .* no probability to the word 'i'"),
    ],
)
def test_words_that_do_not_fit_are_named(tmp_path, word, cause):
    grammar = Grammar(write_fst(tmp_path / "G.fst", random_grammar(0)), SYMBOLS)
    failing = rescorer(grammar, HashedModel())
    with pytest.raises(InputError, match=f"lat: utterance bad: .*{cause}"):
        list(failing.rescore_all([("good", sentence(1)), ("bad", sentence(1, word))], "lat"))
    with pytest.raises(LatticeError):
        failing.rescore(sentence(word))
    assert failing.rescore(sentence(1)).num_arcs == 2


def test_words_that_are_less_likely_than_guesses_are_refused():
    model, lattices = HashedModel(memory=1, order=2), [(key, sentence(*[1] * 60)) for key in "uv"]
    model.log_prob = lambda history, word: -math.log(len(WORDS))
    assert len(list(rescorer(None, model).rescore_all(lattices))) == 2
    model.log_prob = lambda history, word: -math.log(1000)
    with pytest.raises(InputError, match=r"random words .* perplexity of 1,000"):
        list(rescorer(None, model).rescore_all(lattices))
    assert len(list(rescorer(None, model, check_words=False).rescore_all(lattices))) == 2


def test_a_model_in_another_case_is_refused():
    with pytest.raises(LoglinError, match="differ in case"):
        rescorer(HashedModel(), HashedModel(words="ABCDEFGHIJKLMNOPQRSTUVWXYZ"))


@pytest.mark.parametrize(("memory", "length"), [(None, 60), (20, 400)])
def test_a_long_lattice_holds_few_states_of_a_network(monkeypatch, memory, length):
    lattice, whole, bounded = slots(length, 3), HashedModel(memory=memory), HashedModel(memory=memory)
    expected = rescorer(None, whole, merge_order=2).rescore(lattice)
    monkeypatch.setattr("loglin.lattice.expansion.CACHED_ARCS", 50)
    monkeypatch.setattr("loglin.lm.bounded_scorer.REPLAYED_WORDS", 30 if memory else 200)
    found = rescorer(None, bounded, merge_order=2).rescore(lattice)
    assert encode_lattice(found, False) == encode_lattice(expected, False)
    assert bounded.most_states < min(whole.most_states * 0.7, 200)
