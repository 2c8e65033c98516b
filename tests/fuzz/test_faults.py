"""Particular damage that once crashed a reader or got past it, and the limits on size."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

from loglin.errors import InputError
from loglin.fst.hmm import Hmms
from loglin.fst.transcript_graph import GraphCompiler
from loglin.io import text
from loglin.kaldi.alignment import read_alignments
from loglin.kaldi.fst import read_fst
from loglin.kaldi.matrix import read_matrices
from loglin.lattice.lattice import FINAL
from loglin.lattice.mbr import confusion_network
from tests.decode.helpers import fst_of
from tests.fuzz.damage import restored
from tests.fuzz.targets import MODEL, SEEDS, TARGETS, TREE
from tests.lattice.helpers import lattice_of

BOM = "\ufeff".encode()


def refusal(name, change, folder):
    target = TARGETS[name]
    (path := folder / target.seed.name).write_bytes(change(target.seed.read_bytes()))
    with pytest.raises(InputError) as raised:
        target.use(target.read(path))
    return str(raised.value)


def swap(old, new):
    return lambda data: data.replace(old, new, 1)


def patch(offset, new):
    return lambda data: data[:offset] + new + data[offset + len(new) :]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("lm.bin", patch(88, b"\0"), "is damaged"),  # the order
        ("lm.bin", patch(92, struct.pack("<f", np.nan)), "is damaged"),  # the size of the tables
        ("lm.bin", patch(227, b"\x92"), "is damaged"),  # a word's id
        ("lm.bin", swap(b"version 5", b"version 4"), "not of version 5"),
        ("final.mdl.txt", swap(b"[ 0 -0.6931472", b"[ 0 nan"), "NaN"),
        ("final.mdl.txt", swap(b"<Triples> 4", b"<Triples> -4"), "negative"),
        ("ali.txt", swap(b"2 1", b"2_1"), "not a valid int32 number"),
        ("ali.txt", bytes.rstrip, "may be cut short"),
        ("ali.txt", lambda data: data.decode().encode("utf-16"), "UTF-16"),
        ("matrix.ark", swap(b"u", b"u" * 70_000), "longer than 65,536"),
        ("feats.scp", swap(b"[0:1", b"[0:" + b"9" * 5000), "not a valid range"),
        ("feats.scp", swap(b"SEEDS/cm.ark:2", b"SEEDS/cm.ark:" + b"9" * 18), "9" * 18),
        ("words.txt", swap(b"c 3", b"c 16777216"), "5,000,000 unused ids"),
        ("mfcc.conf", swap(b"hamming", b"x" * 70_000), "line 5: has a line of more than 65,536"),
        ("text.txt", swap(b"b a", b"b\0a"), "byte 16: holds NUL"),
    ],
)
def test_damage_is_named(name, change, message, tmp_path):
    assert message in refusal(name, change, tmp_path)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("vtln.model", "arrays/weights/offset", -(2**30), "impossible type or offset"),
        ("vtln.model", "arrays/weights/offset", 1, "impossible type or offset"),
        ("vtln.model", "arrays/weights/dtype", "O", "impossible type or offset"),
        ("vtln.model", "arrays/weights/shape", [2**20, 2**20], "not a valid model"),
        ("vtln.model", "size", None, "not a valid model"),
        ("lstm.lm", "header/architecture/classes", 1, "does not fit"),
        ("lstm.lm", "header/architecture/window", 1.0, "not a valid model"),
        ("classifier.loglin", "arrays/map.mean/shape", [2], "map.mean does not fit"),
        ("classifier.loglin", "arrays/parameters/dtype", "<i4", "parameters does not fit"),
        ("classifier.loglin", "header/terms", ["cubic"], "'cubic' is not defined"),
        ("classifier.loglin", "header/classes", [1], "not a valid model"),
        ("am/final.loglin", "header/pipeline/left_context", 2**31, "its context is outside"),
    ],
)
def test_a_false_header_under_true_checksums(name, place, value, message, tmp_path):
    def change(contents, _):
        *outer, last = place.split("/")
        for key in outer:
            contents = contents[key]
        contents[last] = value

    assert message in refusal(name, lambda data: restored(data, change), tmp_path)


def test_a_weight_that_is_no_number(tmp_path):
    def change(contents, arrays):
        struct.pack_into("<f", arrays, contents["arrays"]["parameters"]["offset"], np.nan)

    assert "holds NaN" in refusal("am/final.loglin", lambda data: restored(data, change), tmp_path)


def test_confidences_where_costs_swamp_the_rounding():
    arcs = [(0, 1, 1, 0, 1e9, [1]), (0, 1, 2, 0, -1e30, [1]), (1, FINAL, 0, 0, 1e9, [])]
    chosen = confusion_network(lattice_of(arcs), 0.1).chosen
    assert chosen[["word", "posterior"]].tolist() == [(2, 1.0)]


def test_an_impossible_pronunciation_stays_impossible():
    lexicon = fst_of([(0, 4, 1, np.inf, 0)], {0: 0})
    assert GraphCompiler(lexicon, Hmms(TREE, MODEL, 1, 1)).compile([1, 1]) is None


def test_the_checksum_of_a_gzipped_graph_is_tested(tmp_path):
    """The reader has all that it needs before the stream ends."""
    graph = (SEEDS / "HCLG.fst").read_bytes()
    packed = gzip.compress(graph + bytes(1 << 18), 0)
    (tmp_path / "g.gz").write_bytes(packed.replace(struct.pack("<f", 0.7), struct.pack("<f", 7)))
    with pytest.raises(InputError, match="damaged"):
        read_fst(tmp_path / "g.gz")


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="NUL"):
        text.read_keyed(Path("/dev/zero"))
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1000)
    (tmp_path / "t").write_bytes(b"a " * text.BLOCK_BYTES)
    with pytest.raises(InputError, match="a line of more than 1,000 bytes"):
        text.read_keyed(tmp_path / "t")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_files_with_byte_order_marks_joined_by_cat(tmp_path, ending):
    (path := tmp_path / "t").write_bytes(BOM + b"1 2 3" + ending + BOM + b"4 5" + ending)
    assert text.read_keyed(path) == {"1": ["2", "3"], "4": ["5"]}
    assert [(key, ids.tolist()) for key, ids in read_alignments(path)] == [("1", [2, 3]), ("4", [5])]


def test_no_break_spaces_are_named_once(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1)
    (tmp_path / "t").write_text("u a\u00a0b\nv c\u00a0d\n", "utf-8")
    assert text.read_keyed(tmp_path / "t") == {"u": ["a\u00a0b"], "v": ["c\u00a0d"]}
    assert caplog.text.count("no-break spaces") == 1


def test_a_key_neither_floods_nor_steers_the_terminal(tmp_path):
    (tmp_path / "m").write_bytes(b"\x1b[2J" + b"k" * 60_000 + b" [ 1")
    with pytest.raises(InputError, match=r"key \\x1b\[2Jk+\.\.\.k+, byte \d+: is cut short") as raised:
        list(read_matrices(tmp_path / "m"))
    assert len(str(raised.value)) < 1000
