import gzip
import os
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from loglin.errors import InputError, LoglinError
from loglin.io import staging, store, text
from loglin.io.files import atomic_files, atomic_text
from loglin.runtime import parallel
from loglin.runtime.options import Options, option
from loglin.runtime.parallel import ordered_map, run_workers

ARRAYS = {"w": np.arange(6, dtype=np.float32).reshape(2, 3).T, "none": np.empty((0, 4), np.int64)}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_as_users_save_them(tmp_path, ending, pack):
    (tmp_path / "t").write_bytes(pack("\ufeffk a\u00a0b\tc\n\n  m".replace("\n", ending).encode() + b" \xe9"))
    assert [number for number, _ in text.read_lines(tmp_path / "t")] == [1, 3]
    assert text.read_keyed(tmp_path / "t") == {"k": ["a\u00a0b", "c"], "m": [text.decode(b"\xe9")]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a b".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"a b\n", mtime=0)[:-4], "cut short"),
        (b"a\na", "line 2"),
    ],
)
def test_bad_text(tmp_path, data, message):
    (tmp_path / "t").write_bytes(data)
    with pytest.raises(InputError, match=message):
        text.read_keyed(tmp_path / "t")


@pytest.mark.parametrize("writer", [atomic_text, atomic_files])
def test_a_failure_leaves_nothing(tmp_path, writer):
    with pytest.raises(KeyboardInterrupt), writer(tmp_path / "out"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_a_link_stays_one(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    with atomic_text(tmp_path / "link") as file:
        file.write("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "elsewhere").read_text() == "new"


def test_other_files_in_a_directory_stay(tmp_path):
    (tmp_path / "mine").write_text("old")
    with atomic_files(tmp_path) as scratch:
        (scratch / "new").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine": "old", "new": "new"}


def test_store_round_trip(tmp_path):
    store.save(tmp_path / "m", "kind", 1, {"a": [1]}, ARRAYS)
    stored = store.load(tmp_path / "m", "kind", 2)
    assert (stored.header, stored.version) == ({"a": [1]}, 1)
    np.testing.assert_equal(stored.arrays, ARRAYS)


@pytest.mark.parametrize(
    ("change", "kind", "version", "message"),
    [
        (bytes, "other", 2, "'other' is needed"),
        (bytes, "kind", 1, "upgrade"),
        (lambda data: data[:-1], "kind", 2, "cut short"),
        (lambda data: data.replace(b"shape", b"shapf"), "kind", 2, "header: is damaged"),
        (lambda data: data[:4096] + b"x" + data[4097:], "kind", 2, "array w: is damaged"),
        (lambda data: b"", "kind", 2, "not a loglin model"),
    ],
)
def test_store_refuses(tmp_path, change, kind, version, message):
    store.save(tmp_path / "m", "kind", 2, {}, ARRAYS)
    (tmp_path / "m").write_bytes(change((tmp_path / "m").read_bytes()))
    with pytest.raises(InputError, match=message):
        store.load(tmp_path / "m", kind, version)


def test_workers_all_run_at_once():
    everyone = threading.Barrier(3, timeout=10)
    assert run_workers(lambda worker: everyone.wait() * 0 + worker, 3) == [0, 1, 2]


def test_ordered_map_streams_in_order():
    items = iter(range(1000))
    results = ordered_map(lambda item: item * item, items, threads=3)
    assert [next(results) for _ in range(20)] == [item * item for item in range(20)]
    assert next(items) < 40


def test_maps_that_overlap_hold_blas_until_the_last_one_ends(monkeypatch):
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    monkeypatch.setattr(parallel, "_BLAS_LIMIT", parallel._BlasLimit())  # the suite holds the real one
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = (ordered_map(abs, range(2), threads=1) for _ in range(2))
        next(first), next(second), list(first)
        assert blas_threads() <= {1}
        list(second)
        assert blas_threads() == before


@pytest.mark.parametrize("limit", ["minimum", "above", "maximum"])
def test_nan_breaks_each_limit_alone(limit):
    @dataclass(frozen=True)
    class Search(Options):
        beam: float = option(1.0, "", **{limit: 1})

    with pytest.raises(LoglinError, match="not nan"):
        Search(float("nan"))


@pytest.mark.parametrize("value", [0.0, float("nan"), 3.0])
def test_options_check_their_limits(value):
    @dataclass(frozen=True)
    class Search(Options):
        lattice_beam: float = option(1.0, "", above=0, maximum=2)

    with pytest.raises(LoglinError, match="`lattice_beam` must be"):
        Search(value)


@pytest.mark.parametrize(
    ("name", "status", "said"), [("portable", 0, '"kernels": "portable"'), ("z80", 1, "no such")]
)
def test_kernels_can_be_forced(name, status, said):
    command = [sys.executable, "-m", "loglin", "info", "--json"]
    done = subprocess.run(command, env=os.environ | {"LOGLIN_KERNELS": name}, capture_output=True, text=True)
    assert done.returncode == status
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}"])
def test_writing_to_a_descriptor_keeps_what_its_file_holds(tmp_path, name):
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"before\n")
        with atomic_text(name.format(log.fileno())) as file:
            file.write("ours\n")
        log.write(b"after\n")
    assert (tmp_path / "log").read_text() == "before\nours\nafter\n"


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_model_on_standard_output_is_alone_there(tmp_path, name):
    (tmp_path / "out").write_text("kept\n")
    command = [sys.executable, "-m", "loglin", "ngram", "train", "-", "--output", name]
    with open(tmp_path / "out", "a") as output:
        subprocess.run(command, input=b"a b\n", stdout=output, cwd=tmp_path, check=True)
    written = (tmp_path / "out").read_text()
    assert written.startswith("kept\n\\data\\") and written.endswith("\\end\\\n")


def test_a_dash_is_standard_input(tmp_path):
    (tmp_path / "ref").write_text("u a b\n")
    command = [sys.executable, "-m", "loglin", "wer", "ref", "-"]
    assert b"%WER 50.00" in subprocess.check_output(command, input=b"u a c\n", cwd=tmp_path)


def test_a_private_file_stays_private(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    with atomic_text(private):
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir() if "-lock-" not in path.name} == {
            0o600
        }
    with atomic_files(tmp_path) as scratch:
        (scratch / private.name).write_text("new")
    assert private.stat().st_mode & 0o777 == 0o600


def test_an_interrupted_run_still_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    def interrupt_once(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    for name in (".part-lock-out", ".part-0123abcd-out"):
        (tmp_path / name).touch()
    monkeypatch.setattr(staging, "_remove", interrupt_once)
    with pytest.raises(KeyboardInterrupt), atomic_text(tmp_path / "out"):
        pass
    assert os.listdir(tmp_path) == []
