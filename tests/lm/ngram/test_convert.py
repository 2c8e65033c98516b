"""Merging and pruning, against brute force on small models."""

import itertools
import math

import numpy as np
import pytest

from loglin.errors import LoglinError
from loglin.lm.load import load_model
from loglin.lm.mixture import Mixture
from loglin.lm.ngram import prune
from loglin.lm.ngram.arpa import read_arpa
from loglin.lm.ngram.backoff import BackoffModel
from loglin.lm.ngram.convert import MergeOptions, PruneOptions, merge_ngrams, prune_ngram
from tests.lm.helpers import backoff_score, parse_arpa, random_text, sentence_score, trained, write_text


def assert_normalised(model):
    words = [gram for gram in model if len(gram) == 1 and gram != ("<s>",)]
    for history in {gram[:-1] for gram in model}:
        assert sum(10 ** backoff_score(model, history + word) for word in words) == pytest.approx(1, abs=1e-4)


def perplexity(model, sentences):
    return 10 ** -np.concatenate(model.word_scores(sentences)).mean()


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Two models of other orders, words and unknown tokens."""
    directory = tmp_path_factory.mktemp("parts")
    first = trained(directory / "a.arpa", random_text(1, words=25), [f"w{i}" for i in range(20)], order=3)
    text = [[f"w{int(word[1:]) + 5}" for word in words] for words in random_text(2, words=30)]
    second = trained(directory / "b.arpa", text, [f"w{i}" for i in range(5, 30)], "<OOV>", order=2)
    return [directory / "a.arpa", directory / "b.arpa"], [first, second]


def test_a_merged_model_has_the_mixtures_probability_for_each_ngram(parts, tmp_path):
    paths, models = parts
    merge_ngrams(paths, tmp_path / "m.arpa", MergeOptions(weights=(0.7, 0.3)))
    merged, own = (
        parse_arpa((tmp_path / "m.arpa").read_text()),
        [parse_arpa(each.read_text()) for each in paths],
    )
    words = [gram[0] for gram in merged if len(gram) == 1]
    assert set(words) == {"<unk>", "<s>", "</s>", *(f"w{i}" for i in range(30))}
    assert_normalised(merged)
    for gram, (score, _) in merged.items():
        expected = 0
        for model, unknown, weight in zip(own, ("<unk>", "<OOV>"), (0.7, 0.3), strict=True):
            spelled = {word: word if (word,) in model and word != "<unk>" else unknown for word in words}
            sharers = list(spelled.values()).count(spelled[gram[-1]])
            expected += weight * 10 ** backoff_score(model, tuple(map(spelled.get, gram))) / sharers
        assert gram == ("<s>",) or 10**score == pytest.approx(expected, rel=0.01)
    held_out = random_text(3, words=30)
    mixture = perplexity(Mixture(models, (0.7, 0.3)), held_out)
    assert perplexity(load_model(tmp_path / "m.arpa"), held_out) == pytest.approx(mixture, rel=0.02)


def test_tuned_weights_favour_the_model_of_the_text(parts, tmp_path):
    text = write_text(tmp_path / "dev.txt", random_text(3, words=25))
    assert merge_ngrams(parts[0], tmp_path / "m.bin", MergeOptions(tune=text)).weights[0] > 0.8


def test_models_in_different_cases_are_merged_only_on_request(parts, tmp_path):
    trained(tmp_path / "upper.arpa", [[word.upper() for word in each] for each in random_text(2)], order=2)
    paths, output = [parts[0][0], tmp_path / "upper.arpa"], tmp_path / "m.arpa"
    with pytest.raises(LoglinError, match=r"are not in .*upper\.arpa: they are there in upper case"):
        merge_ngrams(paths, output)
    assert not output.exists()
    merge_ngrams(paths, output, MergeOptions(check_vocabulary=False))
    assert {"w1", "W1"} <= set(load_model(output).words)


def test_nothing_to_merge_is_refused(tmp_path):
    with pytest.raises(LoglinError, match="no models"):
        merge_ngrams([], tmp_path / "m.arpa")


def stationary_frequencies(model, order):
    """Of every tuple of tokens, from the eigenvector of the chain over whole histories."""
    words = [gram[0] for gram in model if len(gram) == 1 and gram[0] not in ("<s>", "</s>")]
    states = [("<s>", *rest) for n in range(order - 1) for rest in itertools.product(words, repeat=n)]
    states += itertools.product(words, repeat=order - 1)
    chain = np.zeros((len(states), len(states)))
    for state, word in itertools.product(states, [*words, "</s>"]):
        target = ("<s>",) if word == "</s>" else (*state, word)[1 - order :]
        chain[states.index(state), states.index(target)] += 10 ** backoff_score(model, (*state, word))
    found = {}
    for state, share in zip(states, np.linalg.matrix_power(chain, 256)[0], strict=True):
        for word, start in itertools.product([*words, "</s>"], range(len(state) + 1)):
            gram = (*state[start:], word)
            found[gram] = found.get(gram, 0) + share * 10 ** backoff_score(model, (*state, word))
    return found


@pytest.mark.parametrize("order", [2, 3, 4])
def test_frequencies_are_those_of_the_text_that_the_model_generates(tmp_path, monkeypatch, order):
    monkeypatch.setattr(prune, "TOLERANCE", 0)
    trained(tmp_path / "lm.arpa", random_text(4, sentences=25, words=5), order=order)
    expected = stationary_frequencies(parse_arpa((tmp_path / "lm.arpa").read_text()), order)
    model = BackoffModel.from_tables(read_arpa(tmp_path / "lm.arpa"))
    for level, found in zip(model.levels, prune.frequencies(model), strict=True):
        for ids, frequency in zip(level.words, found, strict=True):
            gram = tuple(model.words[word] for word in ids[::-1])
            assert gram == ("<s>",) or frequency == pytest.approx(expected[gram], rel=1e-3)


def test_pruning_keeps_the_size_and_beats_leaving_the_probabilities(tmp_path):
    trained(tmp_path / "lm.arpa", random_text(5, sentences=3000), order=4)
    assert sum(prune_ngram(tmp_path / "lm.arpa", tmp_path / "p.arpa", PruneOptions(size=300))) == 300
    whole, small = (parse_arpa((tmp_path / name).read_text()) for name in ("lm.arpa", "p.arpa"))
    assert small.keys() < whole.keys()
    assert_normalised(small)
    unfitted = BackoffModel.from_tables(read_arpa(tmp_path / "p.arpa"))
    for level in unfitted.levels:
        level.probabilities[:] = [
            10 ** whole[tuple(unfitted.words[i] for i in ids[::-1])][0] for ids in level.words
        ]
    unfitted.levels[0].probabilities[unfitted.words.index("<s>")] = 0
    unfitted.normalise()
    plain = {
        tuple(unfitted.words[i] for i in ids[::-1]): (math.log10(p or 1), math.log10(b))
        for level in unfitted.levels
        for ids, p, b in zip(level.words, level.probabilities, level.backoffs, strict=True)
    }
    held_out = random_text(6)
    assert sum(sentence_score(small, each) - sentence_score(plain, each) for each in held_out) > 10


def test_a_higher_threshold_keeps_fewer_and_zero_changes_little(parts, tmp_path):
    sizes = [
        sum(prune_ngram(parts[0][0], tmp_path / f"{each}.arpa", PruneOptions(threshold=each)))
        for each in (0, 1e-4, 1e-3, 1)
    ]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == 23
    text = random_text(3, words=25)
    assert perplexity(load_model(tmp_path / "0.arpa"), text) == pytest.approx(
        perplexity(parts[1][0], text), rel=0.005
    )


@pytest.mark.parametrize(
    ("options", "said"), [({"size": 5}, "at least 23"), ({"memory": "50M"}, "of memory")]
)
def test_an_impossible_pruning_is_refused(parts, tmp_path, options, said):
    with pytest.raises(LoglinError, match=said):
        prune_ngram(parts[0][0], tmp_path / "p.arpa", PruneOptions(**options))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("unknown", ["<UNK>", "<OOV>", "RARE"])
def test_the_unknown_word_keeps_its_spelling(parts, tmp_path, unknown):
    trained(own := tmp_path / "own.arpa", random_text(1, words=25), ["w0", "w1", "w2"], unknown, order=2)
    merge_ngrams([own, *parts[0]], tmp_path / "m.arpa")
    prune_ngram(tmp_path / "m.arpa", tmp_path / "p.arpa", PruneOptions(size=100))
    small = parse_arpa((tmp_path / "p.arpa").read_text())
    assert_normalised(small)
    assert any(len(gram) == 2 and unknown in gram for gram in small)
    assert load_model(tmp_path / "p.arpa").unknown in (unknown, unknown.lower())


def test_a_model_is_tuned_from_a_pipe(parts, tmp_path, piped):
    options = MergeOptions(tune=write_text(tmp_path / "dev.txt", random_text(3, words=25)))
    expected = merge_ngrams(parts[0], tmp_path / "files.arpa", options)
    assert merge_ngrams(list(map(piped, parts[0])), tmp_path / "pipes.arpa", options) == expected


@pytest.mark.parametrize("order", [1, 3])
def test_a_binary_gives_what_its_arpa_file_does(parts, tmp_path, order):
    found = []
    for name in "own.arpa", "own.bin":
        trained(tmp_path / name, random_text(1, words=25), ["w0", "w1", "w2", "w3"], "RARE", order=order)
        merge_ngrams([tmp_path / name, parts[0][1]], tmp_path / "m.arpa")
        prune_ngram(tmp_path / name, tmp_path / "p.arpa", PruneOptions(threshold=1e-3))
        found.append(
            [perplexity(load_model(tmp_path / each), random_text(3)) for each in ("m.arpa", "p.arpa")]
        )
    assert found[0] == pytest.approx(found[1], rel=1e-4)
