import gzip
import re
from pathlib import Path

import kaldi_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from loglin.errors import InputError
from loglin.kaldi.alignment import alignment_writer, read_alignments
from loglin.kaldi.matrix import encode_matrix, matrix_writer, parse_matrix, read_matrices, read_matrix
from loglin.kaldi.source import Source

MATRICES = {"a": np.arange(6, dtype=np.float32).reshape(2, 3) / 7, "é": np.eye(3, dtype=np.float32)}


@pytest.fixture
def fixtures(shared, monkeypatch):
    monkeypatch.chdir(shared / "fixtures/kaldi")


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with matrix_writer("ark,scp:m.ark,m.scp") as write:
        for key, matrix in MATRICES.items():
            write(key, matrix)
    return Path("m.ark")


def kaldi_text(path):
    """Kaldi's text form, parsed without our reader."""
    entries = re.findall(r"(\S*)\s+\[(.*?)\]", Path(path).read_text(), re.DOTALL)
    return {key: np.array([row.split() for row in body.strip().splitlines()], float) for key, body in entries}


def assert_same(found, expected, tolerance=0.0):
    found = dict(found)
    assert list(found) == list(expected)
    for key, matrix in found.items():
        assert matrix.size == expected[key].size
        if matrix.size:
            np.testing.assert_allclose(matrix, expected[key], rtol=tolerance, atol=tolerance)


@pytest.mark.usefixtures("fixtures")
class TestKaldisFiles:
    @pytest.mark.parametrize("name", ["float", "double", "text", "cm", "cm2", "cm3"])
    @pytest.mark.parametrize("kind", ["ark", "scp"])
    def test_matrices(self, name, kind):
        assert_same(read_matrices(f"{kind}:matrices/{name}.{kind}"), kaldi_text(f"matrices/{name}.txt"), 1e-6)

    @pytest.mark.parametrize("name", ["empty", "short_default_compression"])
    def test_odd_matrices(self, name):
        assert_same(read_matrices(f"ark:matrices/{name}.ark"), kaldi_text(f"matrices/{name}.txt"), 1e-6)

    @pytest.mark.parametrize("name", ["cm", "cm2", "cm3"])
    def test_decompression_is_exact(self, name):
        exact = dict(kaldi_io.read_mat_ark(f"matrices/{name}.decompressed.ark"))
        assert_same(read_matrices(f"ark:matrices/{name}.ark"), exact)

    @pytest.mark.parametrize("name", ["float", "cm", "cm2", "cm3"])
    def test_ranges(self, name):
        expected = kaldi_text(f"matrices/ranges_{name}.txt")
        assert_same(read_matrices(f"scp:matrices/ranges_{name}.scp"), expected, 1e-5)

    @pytest.mark.parametrize("name", ["lda.mat", "lda.mat.txt"])
    def test_single_matrix(self, name):
        assert_same({"": read_matrix(f"matrices/{name}")}, kaldi_text("matrices/lda.mat.txt"), 1e-6)

    @pytest.mark.parametrize(
        ("rspec", "text"),
        [
            ("ark:alignments/ali.ark", "ali"),
            ("ark,t:alignments/ali.txt", "ali"),
            ("scp:alignments/ali.scp", "ali"),
            ("ark:alignments/ali.1.gz", "ali"),
            ("ark,s,cs:gunzip -c alignments/ali.1.gz |", "ali"),
            ("ark:alignments/empty.ark", "empty"),
            ("ark:alignments/empty.txt", "empty"),
        ],
    )
    def test_alignments(self, rspec, text):
        lines = [line.split() for line in Path(f"alignments/{text}.txt").read_text().splitlines()]
        assert [[key, *map(str, ids)] for key, ids in read_alignments(rspec)] == lines

    @pytest.mark.parametrize("path", ["matrices/float.ark", "matrices/double.ark", "alignments/ali.ark"])
    def test_we_write_kaldis_bytes(self, path, tmp_path):
        read, writer = (
            (read_alignments, alignment_writer) if "ali" in path else (read_matrices, matrix_writer)
        )
        with writer(tmp_path / "copy") as write:
            for key, value in read(Path(path)):
                write(key, value)
        assert (tmp_path / "copy").read_bytes() == Path(path).read_bytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kaldi_io_both_ways(tmp_path, dtype):
    matrix, ids = (
        np.random.default_rng(0).normal(size=(5, 4)).astype(dtype),
        np.array([3, 1, 70000], np.int32),
    )
    with matrix_writer(f"ark,scp:{tmp_path}/m,{tmp_path}/m.scp") as write:
        write("k", matrix)
    with alignment_writer(tmp_path / "a") as write:
        write("k", ids)
    assert_same(kaldi_io.read_mat_scp(f"{tmp_path}/m.scp"), {"k": matrix})
    assert_same(kaldi_io.read_vec_int_ark(f"{tmp_path}/a"), {"k": ids})
    with open(tmp_path / "m2", "wb") as matrices, open(tmp_path / "a2", "wb") as alignments:
        kaldi_io.write_mat(matrices, matrix, "k")
        kaldi_io.write_vec_int(alignments, ids, "k")
    assert_same(read_matrices(tmp_path / "m2"), {"k": matrix})
    assert_same(read_alignments(tmp_path / "a2"), {"k": ids})


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2)), st.booleans())
def test_round_trip(matrix, text):
    np.testing.assert_array_equal(parse_matrix(Source("m", data=encode_matrix(matrix, text))), matrix)


def test_pipes_and_gzip(archive):
    with matrix_writer("ark,t:| gzip -c >t.gz") as write:
        for key, matrix in read_matrices("ark:cat m.ark |"):
            write(key, matrix)
    assert_same(read_matrices("ark:t.gz"), MATRICES)


def test_text_as_windows_saves_it(archive):
    text = b"".join(
        f"{key}\t".encode() + encode_matrix(matrix, True) + b"\n" for key, matrix in MATRICES.items()
    )
    Path("t").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    script = Path("m.scp").read_bytes().replace(b" ", b"\t").replace(b"\n", b" \r\n\r\n")
    Path("s").write_bytes(gzip.compress(b"\xef\xbb\xbf" + script))
    assert_same(read_matrices("ark:t"), MATRICES)
    assert_same(read_matrices("scp:s"), MATRICES)


def test_an_archive_cut_anywhere_inside_an_entry_is_refused(archive):
    data = archive.read_bytes()
    for length in set(range(1, len(data))) - {data.index("é".encode())}:
        archive.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"m\.ark"):
            list(read_matrices(archive))


def test_a_false_length_allocates_nothing(archive):
    archive.write_bytes(b"k \0BFM " + b"\x04\xff\xff\xff\x7f" * 2)
    with pytest.raises(InputError, match=r"key k.*cut short"):
        list(read_matrices(archive))


@pytest.mark.parametrize(
    ("rspec", "message"),
    [
        ("m.ark", "write ark:m.ark"),
        ("ark,x:m.ark", "unknown flag"),
        ("ark:absent", "absent: No such file"),
        ("ark:cat m.ark; exit 3 |", "exit status 3"),
        ("ark:head -c 20 m.ark; exit 4 |", "exit status 4"),
        ("ark:false | cat |", "exit status 1"),
        ("scp:echo k absent:2 |", "line 1, key k: absent.*working directory"),
        ("scp:echo k |", "nothing follows"),
        ("scp:echo 'k m.ark:2[0:5]' |", "not a valid range for a matrix of 2 by 3"),
        ("scp:echo 'k m.ark:2[:,0:3]' |", "not a valid range"),
        ("ark:printf 'k [ 1 2 \\n 3 ]' |", "rows of 1 and of 2"),
        ("ark:printf 'k [ 1,5 ]' |", "not a valid float32 number"),
    ],
)
def test_errors(archive, rspec, message):
    with pytest.raises(InputError, match=message):
        list(read_matrices(rspec))


def test_permissive_scripts_skip_by_name(archive, caplog):
    assert_same(read_matrices("scp,p:echo k absent:2; cat m.scp |"), MATRICES)
    assert "key k" in caplog.text


def test_a_path_never_reaches_a_shell(archive):
    with pytest.raises(InputError, match="No such file"):
        list(read_matrices(Path("touch ran |")))
    assert not Path("ran").exists()


def test_a_failed_writer_leaves_the_old_files(archive):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match="whitespace"), matrix_writer("ark,scp:m.ark,m.scp") as write:
        write("good", MATRICES["a"])
        write("b d", MATRICES["a"])
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_output_command_is_an_error():
    with pytest.raises(InputError, match="exit status 2"), matrix_writer("ark:| exit 2") as write:
        write("k", np.zeros((500, 500)))
