import math

import pytest

from loglin.errors import InputError
from loglin.kaldi.symbols import read_symbols
from loglin.lattice.archive import read_lattices
from loglin.lattice.lattice import Lattice
from loglin.lattice.slf import read_slf, to_slf
from tests.lattice.helpers import all_paths, assert_same_paths, random_lattice

WORDS = ["<eps>", "'em", "a\\b", "é", "x=y"]
IDS = {word: i for i, word in enumerate(WORDS)}
ON_NODES = """# words on nodes, long names, base 10
VERSION=1.0
lmname="a b.arpa" lmscale=15.0 base=10
NODES=4 LINKS=4
I=3 time=0.00 WORD=!SENT_START
I=2 t=0.50 W=\\303\\251
I=1 t=0.50 W="'em"
I=0 t=0.60 W=</s>
J=0 START=3 END=2 acoustic=-2 language=-1
J=1 S=3 E=1 a=-3 l=-1 r=-1
J=2 S=2 E=0
J=3 S=1 E=0 l=-1
"""


def without_ids(lattice):
    return sorted((words, (), graph, acoustic) for words, _, graph, acoustic in all_paths(lattice))


def test_a_round_trip_keeps_every_path_exactly(tmp_path):
    lattices = {"none": Lattice.empty()} | {f"u{seed}": random_lattice(seed) for seed in range(10)}
    (tmp_path / "all").write_text("".join(to_slf(key, lattice, WORDS) for key, lattice in lattices.items()))
    back = dict(read_slf(tmp_path / "all", IDS))
    assert {key: all_paths(each) for key, each in back.items()} == {
        key: without_ids(each) for key, each in lattices.items()
    }


def test_htks_other_ways_of_writing(tmp_path):
    (tmp_path / "spk.1.slf").write_text(ON_NODES)
    [(key, lattice)] = read_slf(tmp_path / "spk.1.slf", IDS)
    ten = math.log(10)
    assert key == "spk.1"
    assert_same_paths(all_paths(lattice), [((1,), (), 3 * ten, 3 * ten), ((3,), (), ten, 2 * ten)])


@pytest.mark.parametrize(
    ("written", "word"),
    [
        ('"new york"', "new york"),
        ("new\\ york", "new york"),
        ('"a"', "a"),
        ('\\"a"', '"a"'),
        ("'\"a\"'", '"a"'),
        ("'em", "'em"),
        ("\\'em", "'em"),
        ("a # W=b", "a"),
        ("a#b", "a#b"),
    ],
)
def test_every_field_is_quoted_as_htk_quotes_it(tmp_path, written, word):
    ids = {word: i for i, word in enumerate(["<eps>", "a", '"a"', "new york", "'em", "a#b"])}
    (tmp_path / "slf").write_text(
        "UTTERANCE='u\\061' lmname=\"my base=10 S=x.arpa\"\nN=2 L=1\nI=0 s='a L=b'\nI=1\n"
        f'J=0 S=0 E=1 a=-2 d=":x l=-9 \\" E=0:" W={written}\n.\n'
    )
    [(key, lattice)] = read_slf(tmp_path / "slf", ids)
    assert (key, all_paths(lattice)) == ("u1", [((ids[word],), (), 0, 2)])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("J=3 S=1 E=0 l=-1\n", "", "cut short"),
        ("W=</s>", "W=dog", "line 8: the word dog"),
        ("S=2 E=0", "S=2 E=9", "node 9"),
        ("S=2 E=0", "S=2", "needs S= and E="),
        ("S=2 E=0", "S=2 E=2", "cycle"),
        ("a=-3", "a=loud", "line 10"),
        ("a=-3", "a=nan", "NaN|finite"),
        ("base=10", "SUBLAT=inner", "sub-lattices"),
        ("VERSION=1.0", "utt1", "an SLF file"),
    ],
)
def test_faults(tmp_path, old, new, message):
    (tmp_path / "bad").write_text(ON_NODES.replace(old, new))
    with pytest.raises(InputError, match=message):
        list(read_slf(tmp_path / "bad", IDS))


@pytest.mark.parametrize("flag", ["", "--word-to-node"])
def test_against_kaldis_converter(kaldi, shared, tmp_path, flag):
    root = shared / "fixtures/kaldi"
    symbols = read_symbols(root / "models/words.txt")
    theirs = kaldi(f"convert_slf.pl {flag} {root}/lattices/symbols.txt")
    (tmp_path / "slf").write_text(theirs)
    lattices = dict(read_lattices(root / "lattices/compact.ark"))
    for (key, back), original in zip(read_slf(tmp_path / "slf", symbols.ids), lattices, strict=True):
        assert_same_paths(all_paths(back), without_ids(lattices[original]), 0.05)
        assert key == original
    ours = "".join(to_slf(key, lattice, symbols.words) for key, lattice in lattices.items())
    times = [
        {float(field[2:]) for field in text.split() if field.startswith("t=")} for text in (ours, theirs)
    ]
    assert times[0] == times[1]
