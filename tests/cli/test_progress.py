import logging
import os
import pty
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from loglin.kaldi.table import counter
from loglin.lattice.archive import read_lattices
from loglin.runtime import progress as module
from loglin.runtime.progress import progress


@pytest.fixture(autouse=True)
def each_step_takes_ten_seconds(monkeypatch, caplog):
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=count(0, 10).__next__))
    caplog.set_level(logging.INFO, "loglin")


def test_a_terminal_gets_a_bar_that_is_then_erased(monkeypatch, caplog):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w", encoding="utf-8") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        assert list(progress(range(4), desc="decoding", unit="utt")) == [0, 1, 2, 3]
        shown = b""
        while not shown.endswith(b"\r\x1b[K"):
            shown += os.read(screen, 4096)
    os.close(screen)
    halfway = shown.decode().split("\r")[2]
    assert halfway.startswith("decoding:  50%|█") and "2/4 [00:20<00:20, 10.00s/ utt]" in halfway
    assert not caplog.messages


def test_a_log_gets_a_plain_line_now_and_then(caplog):
    list(progress(range(7), desc="decoding", unit="utt"))
    assert caplog.messages == [
        "decoding:  43% 3/7 [00:30<00:40, 10.00s/ utt]",
        "decoding:  86% 6/7 [01:00<00:10, 10.00s/ utt]",
    ]


def test_a_resumed_run_has_its_own_rate(caplog):
    with progress(total=100, done=90) as bar:
        for _ in range(3):
            bar.update()
    assert "93/100 [00:30<01:10" in caplog.text


def test_only_slow_work_has_its_input_counted(demo, caplog):
    with progress(total=lambda: pytest.fail("counted")) as bar:
        for _ in range(3):
            bar.update(10_000)
    list(progress(iter(range(3)), total=counter(f"ark:{demo}/exp/tri2b/decode_test/lat.1.gz", read_lattices)))
    assert "3/80" in caplog.text


@pytest.mark.parametrize("rspec", ["ark:-", "ark:cat text|", "scp:feats.scp", "ark:/dev/null"])
def test_what_cannot_be_read_twice_is_not_counted(demo, monkeypatch, rspec):
    monkeypatch.chdir(demo / "data/dev")
    assert counter(rspec, read_lattices) is None


def test_a_script_is_told_as_the_reader_tells_it(tmp_path):
    for name in "lat.scp.gz", "lat.scp":
        (tmp_path / name).touch()
        assert counter(tmp_path / name, read_lattices) is None
        assert counter(f"ark:{tmp_path / name}", read_lattices)() == 0
