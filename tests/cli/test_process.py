"""The command in pipelines, on terminals and under signals."""

import os
import signal
import subprocess
import sys

import pytest

LOGLIN = [sys.executable, "-m", "loglin"]
LATTICES = "ark:exp/tri2b/decode_test/lat.1.gz"
# Through click.echo, sys.stdout and its buffer, which are all the ways that commands print.
PRINTING = [
    ["--help"],
    ["lm", "sample", "--lm", "lm/first_pass.arpa.gz", "--count", "1"],
    ["lattice", "best-path", LATTICES],
]


def run(arguments, redirection, cwd, **more):
    line = ["bash", "-c", f'exec "$@" {redirection}', "-", *LOGLIN, "-q", *arguments]
    return subprocess.run(line, cwd=cwd, stderr=subprocess.PIPE, text=True, **more)


@pytest.mark.parametrize("arguments", PRINTING)
def test_a_closed_pipe_ends_it_as_it_does_any_filter(demo, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(arguments, "", demo, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, "")


@pytest.mark.parametrize(
    ("arguments", "redirection", "place"),
    [
        (["--help"], ">&-", "standard output"),
        (["lattice", "best-path", LATTICES], ">&-", "standard output"),
        (["lattice", "best-path", "ark:-"], "<&-", "-"),
    ],
)
def test_a_closed_stream_is_one_error(demo, arguments, redirection, place):
    done = run(arguments, redirection, demo)
    assert (done.returncode, done.stderr) == (1, f"Error: {place}: Bad file descriptor\n")


def test_closed_streams_are_harmless_where_unused(demo, tmp_path):
    done = run(["lattice", "best-path", LATTICES, f"ark,t:{tmp_path}/hyp"], "<&- >&- 2>&-", demo)
    assert done.returncode == 0
    assert len((tmp_path / "hyp").read_text().splitlines()) == 80


def test_ctrl_c_gives_one_line_and_leaves_nothing(tmp_path):
    os.mkfifo(tmp_path / "in")
    command = [*LOGLIN, "lattice", "copy", "ark:in", "ark:out"]
    with (
        subprocess.Popen(
            command,
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        ) as process,
        open(tmp_path / "in", "w"),  # returns once the command is reading
    ):
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b"Interrupted.\n"
    assert process.returncode == -signal.SIGINT
    assert os.listdir(tmp_path) == ["in"]


def test_the_top_help_loads_neither_numpy_nor_the_threads():
    script = (
        "import sys, loglin.cli as c; c.cli(['-h'], standalone_mode=False); "
        "assert not {'numpy', 'threadpoolctl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
