from collections import Counter

import numpy as np
import pytest

from loglin.lattice import mbr
from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.lattice import FINAL
from loglin.lattice.mbr import confusion_network
from loglin.scoring.wer import count_errors
from tests.lattice.helpers import all_paths, lattice_of, random_lattice, slots


def sentences(*paths):
    """A lattice of separate paths, from (probability, words)."""
    arcs = []
    for probability, words in paths:
        states = [0, *range(len(arcs) + 1, len(arcs) + 1 + len(words))]
        arcs += [(states[i], states[i + 1], word, 0, 0, ()) for i, word in enumerate(words)]
        arcs.append((states[-1], FINAL, 0, -np.log(probability), 0, ()))
    return lattice_of(arcs)


def test_the_least_risk_may_lie_on_no_path():
    lattice = sentences((0.4, [1, 2, 3]), (0.3, [1, 4, 5]), (0.3, [6, 4, 3]))
    best, least = confusion_network(lattice, 1, mbr=False), confusion_network(lattice, 1)
    assert (best.words.tolist(), least.words.tolist()) == ([1, 2, 3], [1, 4, 3])
    np.testing.assert_allclose(best.chosen["posterior"], [0.7, 0.4, 0.7], atol=1e-6)
    np.testing.assert_allclose([best.expected_errors, least.expected_errors], [1.2, 1.0], atol=1e-6)
    np.testing.assert_allclose(least.slots()[3], [(4, 0.6), (2, 0.4)], atol=1e-6)


@pytest.mark.parametrize("seed", range(15))
def test_the_risk_bounds_that_of_brute_force(seed):
    lattice = random_lattice(seed)
    paths = all_paths(lattice)
    shares = np.exp([-graph - 0.1 * acoustic - 0.5 * len(words) for words, _, graph, acoustic in paths])
    network = confusion_network(lattice, 0.1, 0.5)
    errors = [count_errors(words, network.words.tolist()).errors for words, *_ in paths]
    exact = np.average(errors, weights=shares)
    assert exact - 1e-6 <= network.expected_errors <= exact + 0.6
    assert network.expected_errors <= confusion_network(lattice, 0.1, 0.5, mbr=False).expected_errors + 1e-6
    np.testing.assert_allclose([sum(share for _, share in slot) for slot in network.slots()], 1)


def test_a_lattice_far_longer_than_the_band():
    random = np.random.default_rng(0)
    costs = random.uniform(0, 6, (3000, 3))
    arcs = [(s, s + 1, 1 + 3 * s + k, costs[s, k], 0, (1,)) for s in range(3000) for k in range(3)]
    network = confusion_network(lattice_of([*arcs, (3000, FINAL, 0, 0, 0, ())]), 1)
    shares = np.exp(-costs) / np.exp(-costs).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(network.chosen["posterior"], shares.max(axis=1), atol=1e-5)
    np.testing.assert_allclose(network.chosen["begin"], np.arange(3000), atol=1e-5)


def test_paths_of_very_different_lengths(monkeypatch):
    lattice = sentences((0.5, range(1, 121)), (0.3, []), (0.2, range(200, 400)))
    banded = confusion_network(lattice, 1, mbr=False)
    monkeypatch.setattr(mbr, "BAND", 1000)
    assert banded.expected_errors == pytest.approx(0.3 * 120 + 0.2 * 200, abs=0.01)
    assert banded.expected_errors == pytest.approx(
        confusion_network(lattice, 1, mbr=False).expected_errors, abs=1e-3
    )


def test_one_state_and_equal_words():
    assert confusion_network(lattice_of([(0, FINAL, 0, 1, 1, ())]), 0.1).slots() == [[(0, 1.0)]]
    assert confusion_network(slots(30, 10), 0.1).expected_errors <= 27.001


def test_the_command(loglin, tmp_path):
    write_lattices(tmp_path / "lat", [("u", sentences((0.75, [1]), (0.25, [2])))])
    (tmp_path / "words").write_text("<eps> 0\na 1\nb 2\n")
    arguments = "lattice", "mbr", f"ark:{tmp_path}/lat", "--words", tmp_path / "words"
    assert loglin(*arguments) == "u a\n"
    assert loglin(*arguments, "--network") == "u [ <eps> 1 ] [ a 0.75 b 0.25 ] [ <eps> 1 ]\n"


def test_against_kaldi(kaldi, shared):
    """Rounding breaks Kaldi's ties, so it differs from itself as often when the scale moves by 1e-6."""
    archive = shared / "corpora/libri/exp/tri2b/decode_dev/lat.1.gz"
    output = kaldi(f"lattice-mbr-decode --acoustic-scale=0.06 'ark:gunzip -c {archive}|' ark,t:-")
    theirs = {key: list(map(int, ids)) for key, *ids in map(str.split, output.splitlines())}
    agreement = Counter()
    for key, lattice in read_lattices(archive):
        words = confusion_network(lattice, 0.06).words.tolist()
        assert words == confusion_network(lattice, 0.060001).words.tolist()
        agreement.update(words=len(words), different=count_errors(theirs[key], words).errors)
    assert agreement["different"] < 0.005 * agreement["words"]
