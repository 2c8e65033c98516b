"""Boosted phrases, and functions or KenLM's models as rescoring models, against brute force."""

import math

import numpy as np
import pytest

from loglin.errors import InputError, LoglinError
from loglin.kaldi.record import read_record
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path, nbest
from loglin.lattice.rescore import RescoreOptions, Rescorer, RescoringModels
from loglin.lm.boost import PhraseBoost
from loglin.lm.load import as_model
from loglin.lm.mixture import Mixture
from tests.lattice.helpers import all_paths, assert_same_paths, random_lattice, slots
from tests.lattice.models import WORDS, HashedModel
from tests.lattice.test_rescore import changed, lattice_of_paths, rescorer, seeds
from tests.lm.helpers import trained


def random_phrases(seed):
    """They overlap, and hold one another."""
    random = np.random.default_rng(seed)
    phrases = (tuple(WORDS[word] for word in random.integers(1, 4, random.integers(1, 5))) for _ in range(8))
    return {phrase: round(random.uniform(-1, 3), 2) for phrase in phrases}


def bonus(phrases, words):
    return sum(
        len(phrase) * weight
        for phrase, weight in phrases.items()
        for start in range(len(words))
        if tuple(words[start : start + len(phrase)]) == phrase
    )


def write_phrases(path, phrases):
    path.write_text("".join(f"{' '.join(phrase)} :{weight}\n" for phrase, weight in phrases.items()))
    return path


@seeds
def test_each_occurrence_of_a_phrase_earns_its_bonus(seed):
    phrases, random = random_phrases(seed), np.random.default_rng(seed)
    sentences = [[WORDS[word] for word in random.integers(1, 5, length)] for length in range(60)]
    found = [math.log(10) * scores.sum() for scores in PhraseBoost(phrases).word_scores(sentences)]
    assert found == pytest.approx([bonus(phrases, words) for words in sentences], abs=1e-3)


@seeds
@pytest.mark.parametrize("model", [None, HashedModel(memory=2, order=3), HashedModel()])
def test_every_path_is_boosted_whatever_the_models_and_their_scale(tmp_path, seed, model):
    phrases, lattice = random_phrases(seed), random_lattice(seed)
    old = model and HashedModel(1, memory=1, order=2)
    options = {"boost": write_phrases(tmp_path / "boost", phrases), "lm_scale": 0.5, "beam": math.inf}

    def change(words):
        replaced = 0.5 * (old.log_probs(words).sum() - model.log_probs(words).sum()) if model else 0
        return replaced - bonus(phrases, [WORDS[word] for word in words])

    found = rescorer(old, *filter(None, [model]), **options, merge_order=12).rescore(lattice)
    assert_same_paths(all_paths(found), changed(lattice, change), 1e-3)


def test_a_narrow_search_keeps_a_long_phrase(tmp_path):
    (tmp_path / "boost").write_text(" ".join(WORDS[word] for word in (3, 1, 2, 2, 3)))
    found = rescorer(None, HashedModel(), boost=tmp_path / "boost", boost_weight=20, beam=1).rescore(
        slots(5, 3)
    )
    assert list(best_path(found, 0.1).words) == [3, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n", "has no phrases"),
        ("STRANGER\n", "such as STRANGER"),
        (":2\n", "line 1"),
        ("<eps>\n", "such as <eps>"),
        pytest.param("x " * 101, "line 1: has 101 words", id="a whole text"),
        ("\nx :1000", "line 2"),
    ],
)
def test_a_useless_list_is_refused(tmp_path, text, said):
    (tmp_path / "boost").write_text(text)
    with pytest.raises(InputError, match=said):
        rescorer(None, boost=tmp_path / "boost")


def test_boosting_alone_changes_the_words_and_keeps_the_record(demo, loglin, tmp_path, caplog):
    words, first, second = demo / "data/lang/words.txt", tmp_path / "first", tmp_path / "second"
    command = ["lattice", "rescore", demo / "exp/tri2b/decode_dev", first, "--words", words, "--threads", 1]
    assert "--old-lm" in loglin(*command, "--lm", demo / "lm/first_pass.arpa.gz", fails=True)
    assert "at least one" in loglin(*command, fails=True)
    loglin(*command, "--old-lm", demo / "data/lang_test/G.fst", "--lm", demo / "lm/first_pass.arpa.gz")
    spelling = RescoringModels(words, None, []).open()[0].words
    key, lattice = next(read_lattices(first))
    wanted = nbest(lattice, 5, 0.1)[-1].spelled(spelling)
    (tmp_path / "boost").write_bytes(f"\ufeff{' '.join(wanted)}\r\nSTRANGER\r\n".encode())
    loglin(
        "lattice", "rescore", first, second, "--words", words, "--boost", tmp_path / "boost", "--threads", 1
    )
    assert "such as STRANGER" in caplog.text
    assert best_path(dict(read_lattices(second))[key], 0.1).spelled(spelling) == wanted
    assert read_record(second).language_models == read_record(first).language_models != None  # noqa: E711


def by_letters(sentences):
    return [-float(sum(map(ord, sentence)) % 17) for sentence in sentences]


@seeds
@pytest.mark.parametrize("weights", [(1,), (0.3, 0.7)])
def test_a_function_rescores_the_best_sentences(seed, weights):
    lattice, old, ngram = (
        random_lattice(seed),
        HashedModel(1, memory=1, order=2),
        HashedModel(memory=2, order=3),
    )

    def change(words):
        scores = by_letters([" ".join(WORDS[word] for word in words)])[0], ngram.log_probs(words).sum()
        return old.log_probs(words).sum() - np.dot(weights, scores[: len(weights)])

    models, options = (
        [by_letters, ngram][: len(weights)],
        {"weights": weights, "nbest": 7, "acoustic_scale": 0.1},
    )
    ((_, found),) = rescorer(old, *models, **options, check_old_lm=False).rescore_all([("key", lattice)])
    assert_same_paths(all_paths(found), changed(lattice_of_paths(nbest(lattice, 7, 0.1)), change))


def test_what_a_function_cannot_do_is_refused():
    with pytest.raises(LoglinError, match="only whole sentences"):
        rescorer(None, by_letters, search="pruned")
    with pytest.raises(LoglinError, match="only whole sentences"):
        Mixture([as_model(by_letters), HashedModel()])
    for function, said in (lambda _: [], "shape"), (lambda each: [math.nan] * len(each), "gave nan for"):
        with pytest.raises(LoglinError, match=said):
            rescorer(None, function).rescore(random_lattice(0))


def test_a_model_of_kenlms_binding_rescores_as_it_scores(tmp_path):
    trained(tmp_path / "lm.bin", [WORDS[1:5], WORDS[3:0:-1], WORDS[2:4]], order=3)
    model, lattice = pytest.importorskip("kenlm").Model(str(tmp_path / "lm.bin")), random_lattice(0)
    found = Rescorer(WORDS, None, [model], RescoreOptions(unknown_share=1)).rescore(lattice)
    expected = changed(lattice, lambda words: -math.log(10) * model.score(" ".join(WORDS[i] for i in words)))
    assert_same_paths(all_paths(found), expected)
