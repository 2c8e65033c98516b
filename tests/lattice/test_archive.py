import gzip
import struct

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.fst import encode_header
from loglin.lattice.archive import encode_lattice, read_lattices, write_lattices
from loglin.lattice.lattice import FINAL, Lattice, LatticeError
from loglin.lattice.paths import best_path
from tests.lattice.helpers import (
    all_paths,
    assert_same_paths,
    lattice_of,
    paths_of_arcs,
    random_arcs,
    random_lattice,
)


@pytest.fixture
def read(tmp_path):
    def read_bytes(data):
        (tmp_path / "in.ark").write_bytes(data)
        return dict(read_lattices(tmp_path / "in.ark"))

    return read_bytes


@pytest.fixture
def fixtures(shared):
    return shared / "fixtures/kaldi/lattices"


@pytest.mark.parametrize("seed", range(10))
def test_trimming_and_sorting_keep_every_path(seed):
    arcs, start = random_arcs(seed)
    assert_same_paths(all_paths(lattice_of(arcs, start)), paths_of_arcs(arcs, start))


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_round_trip(tmp_path, form, compact):
    two_finals = lattice_of([(0, FINAL, 0, 1.0, 2.0, (5,)), (0, FINAL, 0, 3.0, 4.0, ())])
    one_state = lattice_of([(0, FINAL, 0, 0.0, 0.0, ())])
    lattices = [*map(random_lattice, range(5)), Lattice.empty(), two_finals, one_state]
    write_lattices(f"{form}:{tmp_path}/a.gz", ((f"u{i}", each) for i, each in enumerate(lattices)), compact)
    for (_, found), lattice in zip(read_lattices(f"ark:{tmp_path}/a.gz"), lattices, strict=True):
        assert_same_paths(all_paths(found), all_paths(lattice))


def test_text_loses_no_bit(read):
    lattice = random_lattice(0)
    found = read(b"a " + encode_lattice(lattice, text=True))["a"]
    assert encode_lattice(found, text=False) == encode_lattice(lattice, text=False)


def test_double_costs_and_mixed_records(read):
    inf = float("inf")
    compact = struct.pack("<ddiq iiddiiii ddiq", inf, inf, 0, 1, 7, 7, 1.5, 2.5, 2, 3, 4, 1, 0.25, 0, 0, 0)
    plain = struct.pack(
        "<ddq iiddi ddq iiddi ddq", inf, inf, 1, 3, 7, 1.5, 2, 1, inf, inf, 1, 4, 0, 0, 0.5, 2, 0.25, 0, 0
    )
    records = [
        b"a " + encode_header("compactlattice84", 0, 2) + compact,
        b"b \n0 1 7 1.5,2.5,3_4\n1 0.25,0,\n\n",
        b"c " + encode_header("lattice8", 0, 3) + plain,
        b"d\r\n9 2000000000 3 7 1.75,2.5\r\n 2000000000\t4 4 0 \r\n4\r\n\r\n\r\n",
    ]
    assert [all_paths(each) for each in read(b"".join(records)).values()] == [[((7,), (3, 4), 1.75, 2.5)]] * 4


def test_no_complete_path_is_an_empty_lattice(read):
    assert read(b"a \n0 1 5\n2\n\n")["a"].num_states == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"\n0 1 5\n1 0 6\n1\n\n", "cycle"),
        (b"\n0 0 5\n0\n\n", "cycle"),
        (b"\n0 1 HELLO 1,2,\n1\n\n", "words must be numbers"),
        (b"\n0 1 5 1,2,3_\n1\n\n", "neither an arc"),
        (b"\n0 1 99999999999\n1\n\n", "neither an arc"),
        (b"\n0 1 5 nan,2,\n1\n\n", "not a finite number"),
        (b"\n0 1 5\n1", "cut short"),
        (b"\n0 1 5\n0 2 6\n1\n", "cut short"),
        (b"[ 1 2 ]\n", "other than a lattice"),
        (encode_header("standard", 0, 1), "not a lattice"),
        (
            encode_header("compactlattice44", 0, 2**31 - 1) + struct.pack("<ffiq", 0, 0, 2**31 - 1, 0),
            "cut short",
        ),
    ],
)
def test_bad_lattices_are_named(read, text, cause):
    with pytest.raises(InputError, match=f"in.ark: key utt7.*{cause}"):
        read(b"utt7 " + text)


@pytest.mark.parametrize("text", [False, True])
def test_every_cut_is_refused_and_no_damage_crashes(read, text):
    data = b"a " + encode_lattice(random_lattice(1, states=4), text)
    for length in range(1, len(data) - text):  # the last blank line may be missing
        with pytest.raises(InputError):
            read(data[:length])
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        try:
            read(damaged)
        except InputError:
            refused += 1
    assert 0 < refused < 300


def test_arrays_are_checked_before_a_kernel_sees_them():
    good = vars(random_lattice(0))
    for name, values in good.items():
        with pytest.raises(LatticeError):
            Lattice(**{**good, name: values[:-1]})
    with pytest.raises(LatticeError, match="topological"):
        Lattice(**{**good, "target": good["target"] + 99})


@pytest.mark.parametrize(
    "name", ["compact", "noncompact", "undeterminized", "word_aligned", "empty", "lm_removed", "nbest"]
)
def test_kaldis_binary_equals_its_text(fixtures, name):
    binary, text = (dict(read_lattices(fixtures / f"{name}.{suffix}")) for suffix in ("ark", "txt"))
    assert list(binary) == list(text)
    for key, lattice in binary.items():
        for field, values in vars(lattice).items():
            rounding = 0.05 if values.dtype == np.float32 else 0
            np.testing.assert_allclose(getattr(text[key], field), values, atol=rounding)


@pytest.mark.parametrize("name", ["compact", "undeterminized", "word_aligned", "empty"])
def test_best_paths_are_kaldis(fixtures, name):
    paths = {
        key: best_path(each, 0.1) for key, each in read_lattices(fixtures / f"{name}.ark") if each.num_states
    }
    for suffix, field in (("words", "words"), ("ali", "transition_ids")):
        expected = [
            line.split() for line in (fixtures / f"{name}.best_{suffix}.txt").read_text().splitlines()
        ]
        assert [[key, *map(str, getattr(path, field))] for key, path in paths.items()] == expected


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_the_last_text_lattice_needs_no_blank_line(read, end):
    text = b"u1\n0 1 5 1,2,\n0 1 6 3,2,\n1 0,0,\n".replace(b"\n", end)
    assert all_paths(read(text)["u1"]) == [((5,), (), 1, 2), ((6,), (), 3, 2)]


def test_every_form_of_one_archive(fixtures, monkeypatch, read):
    monkeypatch.chdir(fixtures.parent)
    expected = dict(read_lattices(fixtures / "compact.ark"))
    forms = ["scp:lattices/compact.scp", "ark:lattices/lat.1.gz", "ark:lattices/noncompact.ark"]
    for form in [*forms, "ark:gunzip -c lattices/lat.1.gz|"]:
        for key, lattice in read_lattices(form):
            assert_same_paths(all_paths(lattice), all_paths(expected[key]))
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress((fixtures / "compact.ark").read_bytes())[:-30])


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_kaldi_reads_ours(kaldi, tmp_path, form, compact):
    lattices = {"empty": Lattice.empty()} | {f"u{seed}": random_lattice(seed) for seed in range(5)}
    write_lattices(f"{form}:{tmp_path}/ours", lattices.items(), compact)
    kaldi("lattice-copy ark:ours ark:theirs", cwd=tmp_path)
    for (_, found), lattice in zip(read_lattices(tmp_path / "theirs"), lattices.values(), strict=True):
        assert_same_paths(all_paths(found), all_paths(lattice))
