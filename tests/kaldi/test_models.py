import gzip

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.fst import read_fst
from loglin.kaldi.symbols import read_symbols
from loglin.kaldi.transitions import read_transition_model


@pytest.fixture
def models(shared):
    return shared / "fixtures/kaldi/models"


@pytest.mark.parametrize("name", ["final.mdl", "final.mdl.txt", "chain.trans_mdl", "chain.trans_mdl.txt"])
def test_transition_models(models, name):
    model, stem = read_transition_model(models / name), name.split(".")[0]
    counts = [int(line.split()[-1]) for line in (models / f"{stem}.info.txt").read_text().splitlines()]
    assert [len(model.topology), model.num_pdfs, model.num_ids, len(model.tuples)] == counts
    assert list(map(str, model.pdf[1:])) == (models / f"{stem}.tid2pdf.txt").read_text().split()[1:]
    assert model.fingerprint == read_transition_model(models / name.removesuffix(".txt")).fingerprint


def test_phones_of_an_alignment(models):
    model = read_transition_model(models / "final.mdl")
    phones = dict(read_alignments(models / "../alignments/phones_per_frame.txt"))
    for key, ids in read_alignments(models / "../alignments/ali.ark"):
        np.testing.assert_array_equal(model.phone[ids], phones[key])


@pytest.mark.parametrize("name", ["HCLG", "G"])
def test_fsts_equal_their_text(models, name):
    fst = read_fst(models / f"{name}.fst")
    lines = [[*map(float, line.split()), 0] for line in (models / f"{name}.txt").read_text().splitlines()]
    arcs = sorted((line[:5] for line in lines if len(line) > 4), key=lambda arc: arc[0])
    sources = np.repeat(np.arange(fst.num_states), np.diff(fst.arc_start))
    found = np.column_stack(
        [sources, *(fst.arcs[field] for field in ("target", "ilabel", "olabel", "weight"))]
    )
    np.testing.assert_allclose(found, arcs, atol=1e-5)
    finals = {line[0]: line[1] for line in lines if len(line) < 4}
    assert {s: cost for s, cost in enumerate(fst.finals) if cost < np.inf} == pytest.approx(finals)
    assert fst.start == lines[0][0]


@pytest.mark.parametrize(
    "line",
    [
        "fstconvert --fst_type=const --fst_align G.fst",
        "fstsymbols --isymbols=words.txt --osymbols=words.txt G.fst",
    ],
)
def test_aligned_fsts_and_embedded_symbols(models, kaldi, tmp_path, line):
    kaldi(f"{line} {tmp_path}/G.fst", cwd=models)
    np.testing.assert_array_equal(read_fst(tmp_path / "G.fst").arcs, read_fst(models / "G.fst").arcs)


@pytest.mark.parametrize(
    ("name", "read"),
    [("HCLG.fst", read_fst), ("G.fst", read_fst), ("chain.trans_mdl", read_transition_model)],
)
def test_damage_is_refused_or_harmless(models, tmp_path, name, read):
    data, path, random = (models / name).read_bytes(), tmp_path / "damaged", np.random.default_rng(0)
    for length in random.integers(len(data) - 1, size=20):
        for form in (data[:length], gzip.compress(data[:length]), gzip.compress(data)[:-9]):
            path.write_bytes(form)
            with pytest.raises(InputError, match="damaged"):
                read(path)
    refused = 0
    for place in [*range(70), *random.integers(len(data), size=60)]:
        path.write_bytes(data[:place] + b"\xff" + data[place + 1 :])
        try:
            read(path)
        except InputError:
            refused += 1
    assert refused > 20


def test_symbols(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeff<eps>\t0\r\n\r\na\u00a0b 3\r\nc 1".encode())
    assert read_symbols(path).words == ["<eps>", "c", "", "a\u00a0b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 0\nb", "line 2.*a symbol and its id"),
        ("a 0\nb 0", "the id 0 is listed twice"),
        ("a 0\na 1", "the symbol a is listed twice"),
        ("a 99999999999", "past the limit"),
        ("", "no symbols"),
    ],
)
def test_bad_symbols(tmp_path, text, message):
    (tmp_path / "words.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_symbols(tmp_path / "words.txt")
