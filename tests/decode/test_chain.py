"""Chain systems need no option, and what loglin cannot run of them is refused by name."""

import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest

from loglin.decode.align import Aligner
from loglin.decode.decoder import Decoder
from loglin.decode.graph import Graph
from loglin.errors import InputError
from loglin.io.text import read_keyed
from loglin.kaldi.fst import MAGIC, read_fst
from loglin.kaldi.matrix import read_matrices
from loglin.kaldi.transitions import read_transition_model
from loglin.lattice.archive import read_lattices
from loglin.lattice.paths import best_path


@pytest.fixture
def generate(loglin, chain, tmp_path):
    def run(*options, model=chain / "final.mdl", hclg=chain / "graph/HCLG.fst.gz", fails=False):
        tables = f"ark:{chain}/output.ark", f"ark:{tmp_path}/lat"
        return loglin("lattice", "generate", model, hclg, *tables, *options, fails=fails)

    return run


@pytest.mark.parametrize(
    ("options", "kaldis", "scale"),
    [
        ([], "decode_dev", 0.1),
        (["--acoustic-scale", 1, "--post-decode-acwt", 10], "decode_dev", 0.1),
        (["--acoustic-scale", 1], "decode_raw", 1),
        (["--post-decode-acwt", 1], "decode_raw", 1),
    ],
)
def test_lattices_are_scaled_as_kaldis(generate, chain, tmp_path, options, kaldis, scale):
    generate(*options)
    ours, theirs = dict(read_lattices(tmp_path / "lat")), dict(read_lattices(chain / kaldis / "lat.1.gz"))
    assert len(ours) == 4
    for key, lattice in ours.items():
        found, expected = best_path(lattice, scale), best_path(theirs[key], scale)
        np.testing.assert_array_equal(found.transition_ids, expected.transition_ids)
        assert (found.graph, found.acoustic) == pytest.approx((expected.graph, expected.acoustic), abs=0.02)


def test_the_python_decoder_and_aligner_take_the_scale_from_the_model(chain, demo, kaldi, tmp_path):
    transitions = read_transition_model(chain / "final.mdl")
    key, scores = next(read_matrices(chain / "output.ark"))
    expected = best_path(dict(read_lattices(chain / "decode_raw/lat.1.gz"))[key], 1)
    best = Decoder(Graph.from_directory(chain / "graph", transitions)).decode(scores).best
    assert best.cost == pytest.approx(expected.graph + expected.acoustic, abs=0.02)

    words = read_keyed(chain / "data/text")[key]
    aligner = Aligner(transitions, chain / "tree", demo / "data/lang")
    (tmp_path / "text").write_text(" ".join([key, *(str(aligner.words.ids[word]) for word in words)]) + "\n")
    theirs = kaldi(
        f"compile-train-graphs tree final.mdl {demo}/data/lang/L.fst ark:{tmp_path}/text ark:- | "
        "align-compiled-mapped --acoustic-scale=1 --transition-scale=1 --self-loop-scale=1 --beam=200 "
        "final.mdl ark:- ark:output.ark ark,t:-",
        cwd=chain,
    )
    assert list(map(str, aligner.align(words, scores).alignment)) == theirs.split()[1:]


@pytest.mark.parametrize("name", ["{}/HCLG.fst.gz", "gunzip -c {}/HCLG.fst.gz |"])
def test_the_num_pdfs_beside_a_graph_is_read(generate, chain, tmp_path, name):
    graph = shutil.copytree(chain / "graph", tmp_path / "graph")
    (graph / "num_pdfs").write_text("7\n")
    assert "it has 7 pdfs" in generate(hclg=name.format(graph), fails=True)


def test_another_chain_tree_of_the_same_size_shows_in_the_words(chain):
    own = read_transition_model(chain / "final.mdl")
    phone = own.phone.copy()
    phone[201:] = own.phone[199:-2]  # one phone has a further transition-state
    with pytest.raises(InputError, match="do not form words"):
        Graph.from_directory(chain / "graph", replace(own, phone=phone))


def test_a_real_chain_graph_fits_only_its_own_model(shared, chain):
    system = shared / "corpora/an4_chain"
    assert Graph.read(system / "graph/HCLG.fst", system / "final.mdl").is_chain
    with pytest.raises(InputError, match="another tree"):
        Graph.read(system / "graph/HCLG.fst", chain / "final.mdl")


@pytest.mark.parametrize(
    ("kind", "remedy"), [("olabel_lookahead", "--compose-graph"), ("ngram", "fstconvert")]
)
def test_other_types_of_fst_are_named(tmp_path, kind, remedy):
    names = b"".join(struct.pack("<i", len(name)) + name.encode() for name in (kind, "standard"))
    (tmp_path / "fst").write_bytes(MAGIC + names + struct.pack("<iiQqqq", 1, 0, 0, 0, 1, 0))
    with pytest.raises(InputError, match=f"{kind.removeprefix('olabel_')}.*{remedy}"):
        read_fst(tmp_path / "fst")


@pytest.mark.parametrize("name", ["HCLG.fst", "HCLr.fst", "Gr.fst"])
def test_a_lookahead_graph_is_named(generate, tmp_path, name):
    for half in ("HCLr.fst", "Gr.fst"):
        (tmp_path / half).touch()
    assert "mkgraph_lookahead.sh --compose-graph" in generate(hclg=tmp_path / name, fails=True)


def test_kaldis_own_lookahead_graph_is_named(shared):
    with pytest.raises(InputError, match="half of a lookahead graph"):
        read_fst(shared / "corpora/an4_chain/graph_lookahead/HCLr.fst")


def test_kaldis_models_are_named_with_the_way_to_decode_them(loglin, generate, chain, demo, tmp_path):
    (tmp_path / "final.mdl").write_bytes((chain / "final.mdl").read_bytes() + b"<Nnet3> \n")
    rest = chain / "graph", demo / "data/dev", tmp_path / "decode"
    error = loglin("decode", tmp_path, *rest, fails=True)
    assert (
        "an nnet3 model" in error and "--frame-subsampling-factor=3" in error and "lattice generate" in error
    )
    assert "gmm-compute-likes" in loglin("decode", demo / "exp/tri2b", *rest, fails=True)
    (tmp_path / "final.raw").write_bytes(b"\0B<Nnet3> \n")
    assert "raw nnet3 network" in generate(model=tmp_path / "final.raw", fails=True)
