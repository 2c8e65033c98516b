import itertools

import pytest

from loglin.errors import InputError
from loglin.kaldi.transitions import read_transition_model
from loglin.kaldi.tree import read_tree

TEXT = """ContextDependency 3 1 ToPdf TE 1 3 ( NULL CE 0 SE 2 [ 0 1 ]
{ TE -1 2 ( CE 1 CE 2 ) CE 3 } ) EndContextDependency"""


def test_splits_and_tables(tmp_path):
    (tmp_path / "tree").write_text(TEXT)
    tree = read_tree(tmp_path / "tree")
    assert (tree.width, tree.centre) == (3, 1)
    assert [tree.pdf((1, phone, 2), 0) for phone in range(4)] == [None, 0, 3, None]
    assert [tree.pdf((2, 2, 1), pdf_class) for pdf_class in range(3)] == [1, 2, None]


def test_a_tree_deeper_than_the_stack(tmp_path):
    nested = "".join(f"SE 0 [ {phone} ] {{ CE {phone} " for phone in range(2000)) + "NULL" + " }" * 2000
    (tmp_path / "tree").write_text(f"ContextDependency 1 0 ToPdf {nested} EndContextDependency")
    assert read_tree(tmp_path / "tree").pdf([1999], 0) == 1999


@pytest.mark.parametrize(
    "text",
    [
        TEXT[:60],
        TEXT.replace("SE 2", "SE 3"),
        TEXT.replace("3 1 To", "3 3 To"),
        TEXT.replace("1 3", "1 9"),
        "",
    ],
)
def test_damage_is_named(tmp_path, text):
    (tmp_path / "tree").write_text(text)
    with pytest.raises(InputError, match="tree"):
        read_tree(tmp_path / "tree")


def test_kaldis_tree_gives_the_pdfs_of_its_model(shared):
    folder = shared / "fixtures/kaldi/models"
    tree, model = read_tree(folder / "tree"), read_transition_model(folder / "final.mdl")
    assert tree.root == read_tree(folder / "tree.txt").root
    for phone in sorted(model.topology)[::25]:
        contexts = itertools.product([0, *model.topology], [phone], [0, *model.topology])
        expected = {pdf for own, state, pdf, _ in model.tuples.tolist() if (own, state) == (phone, 1)}
        assert {tree.pdf(context, 1) for context in contexts} == expected
