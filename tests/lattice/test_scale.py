"""Lattices show the acoustic scale of their decoding."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from loglin.lattice.archive import read_lattices, write_lattices
from loglin.lattice.paths import nbest_lattice, prune
from loglin.lattice.reader import LatticeOptions, LatticeReader
from loglin.lattice.scale import find_scale, shown_scale
from tests.lattice.helpers import slots


def first_lattices(path, count=40):
    return [lattice for _, lattice in islice(read_lattices(path), count)]


def unscaled(lattice):
    """As if it had been decoded at a scale of 1."""
    return replace(lattice, acoustic=lattice.acoustic / 10)


@pytest.fixture(scope="module")
def ordinary(demo):
    return first_lattices(demo / "exp/tri2b/decode_dev/lat.1.gz")


def test_the_scale_is_that_of_the_pruning(ordinary):
    assert shown_scale(ordinary) == 0.1
    assert shown_scale(map(unscaled, ordinary)) == 1


def test_a_flat_grammar_shows_its_scale_too():
    random = np.random.default_rng(0)
    flat = [slots(3, 6, lambda: (2.0, random.uniform(-80, 0))) for _ in range(20)]
    assert shown_scale(flat) == 0.1
    assert shown_scale(map(unscaled, flat)) == 1


def test_without_rival_paths_or_acoustic_costs_the_scale_is_the_usual_one(ordinary):
    assert shown_scale(nbest_lattice(unscaled(each), 1, 1) for each in ordinary) == 0.1
    assert shown_scale(replace(each, acoustic=0 * each.acoustic) for each in ordinary) == 0.1
    assert shown_scale([]) == 0.1


def test_a_stream_is_read_once_and_only_its_start_is_held(ordinary):
    stream = iter([(str(number), unscaled(each)) for number, each in enumerate(ordinary * 3)])
    scale, again = find_scale(stream)
    assert scale == 1
    assert stream.__length_hint__() >= 3 * len(ordinary) - 50
    assert [key for key, _ in again] == list(map(str, range(3 * len(ordinary))))


def test_a_given_scale_or_weight_stands(ordinary, tmp_path):
    write_lattices(tmp_path / "lat", [(f"u{index}", unscaled(each)) for index, each in enumerate(ordinary)])
    given = LatticeOptions(), LatticeOptions(acoustic_scale=0.2), LatticeOptions(lm_weight=4)
    assert [LatticeReader(tmp_path / "lat", None, options).weights[0] for options in given] == [1, 0.2, 0.25]


def test_real_lattices_show_their_scale_and_ordinary_ones_never_pass_for_unscaled(shared):
    archives = sorted(shared.glob("corpora/**/lat.*.gz"))
    assert len(archives) > 10
    for path in archives:
        lattices = first_lattices(path, 25)
        if path.parent.name == "decode_raw":
            assert shown_scale(lattices) == 1
            continue
        assert shown_scale(lattices) == shown_scale(prune(each, 1, 0.1) for each in lattices) == 0.1, path
        assert {shown_scale([each]) for each in lattices} == {0.1}, path
