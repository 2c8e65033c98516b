import re
import shutil
from xml.etree import ElementTree

import pytest

from loglin.lattice.archive import write_lattices
from loglin.lattice.draw import BEST_COLOUR
from loglin.lattice.lattice import FINAL
from tests.lattice.helpers import lattice_of, slots

ODD = '"];\\N&amp;'


@pytest.fixture
def draw(loglin, tmp_path):
    arcs = [(0, 1, 1, 0, 0, ()), (0, 1, 2, 1, 0, ()), (0, 1, 3, 9, 0, ()), (1, FINAL, 0, 0, 0, ())]
    write_lattices(tmp_path / "lat", [("small", lattice_of(arcs)), ("large", slots(400, 3))])
    (tmp_path / "words").write_text(f"<eps> 0\nbest 1\n{ODD} 2\nfar 3\n")
    return lambda *more, **how: loglin(
        "lattice", "draw", f"ark:{tmp_path}/lat", *more, "--words", tmp_path / "words", **how
    )


def test_the_best_path_stands_out_and_far_ones_are_left_out(draw):
    [best] = [line for line in draw().splitlines() if "best 0.73" in line]
    assert BEST_COLOUR in best
    assert "far" not in draw() and "far 0.00" in draw("--beam", "inf")
    assert "no lattice for other" in draw("--utterance", "other", fails=True)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not on PATH")
def test_words_stay_text_in_an_image(draw, tmp_path):
    draw(tmp_path / "a.svg")
    assert f"{ODD} 0.27" in set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert "lower --beam" in draw(tmp_path / "b.svg", "--utterance", "large", fails=True)
    assert not (tmp_path / "b.svg").exists()


def test_the_arcs_are_those_of_fstdraw(kaldi, loglin, shared):
    root = shared / "fixtures/kaldi"
    ours = loglin(
        "lattice",
        "draw",
        f"ark:{root}/lattices/compact.ark",
        "--words",
        root / "models/words.txt",
        "--beam",
        "inf",
    )
    theirs = kaldi(
        "lattice-copy ark:lattices/compact.ark ark,t:- | awk '!NF { done = 1 } NR > 1 && !done "
        "{ if (NF > 2) print $1, $2, $3; else print $1 }' | fstcompile --acceptor --keep_state_numbering | "
        "fstdraw --acceptor --isymbols=models/words.txt",
        root,
    )
    assert word_pairs(ours) == word_pairs(theirs) != []


def word_pairs(dot):
    """The words of consecutive arcs, which do not depend on how the states are numbered."""
    arcs = re.findall(r'(\d+) -> (\d+) \[label ?= ?"([A-Z]+)', dot)
    return sorted((first[2], second[2]) for first in arcs for second in arcs if first[1] == second[0])


def test_a_notebook_draws_a_lattice_if_it_can(monkeypatch):
    lattice = lattice_of([(0, 1, 71, 0, 0, ()), (1, FINAL, 0, 0, 0, ())])
    if shutil.which("dot"):
        assert "71 1.00" in set(ElementTree.fromstring(lattice._repr_svg_()).itertext())
    monkeypatch.setenv("PATH", "")
    assert lattice._repr_svg_() is None
