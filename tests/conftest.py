import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from loglin import kernels
from loglin.cli import cli
from loglin.runtime.parallel import single_threaded_blas

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def blas_as_under_the_command():
    """BLAS rounds differently on several threads, and tests compare library calls with the command."""
    with single_threaded_blas():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and of files written by Kaldi, KenLM and rnnlm."""
    if not os.environ.get("LOGLIN_TEST_DATA"):
        pytest.skip("LOGLIN_TEST_DATA is not set")
    return Path(os.environ["LOGLIN_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo():
    """The synthetic corpus: a small Kaldi egs directory."""
    return Path(__file__).parents[1] / "data"


@pytest.fixture(scope="session")
def chain():
    """A chain system that Kaldi trained on the demo corpus; its README lists the files."""
    return Path(__file__).parent / "recorded/chain"


@pytest.fixture(scope="session")
def kaldi():
    """Runs a shell line that starts with a peer's program, and returns its output."""

    def run(line, cwd=None):
        program = line.split()[0]
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
        done = subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def kaldi_scripts():
    """The folder with steps/ and utils/. Importing kaldi-io sets KALDI_ROOT, to a path that may not exist."""
    if not (scripts := Path(os.environ.get("KALDI_ROOT", ""), "egs/wsj/s5")).is_dir():
        pytest.skip("needs KALDI_ROOT")
    return scripts.resolve()


@pytest.fixture(scope="session")
def loglin():
    """Runs the command and returns its output or, with `fails=True`, its error message."""

    def run(*arguments, fails=False, input=None):
        result = CliRunner().invoke(cli, ["-q", *map(str, arguments)], input=input, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr if fails else result.stdout

    return run


@pytest.fixture
def piped():
    """Gives a file as the shell's `<(cat FILE)` does."""
    with ExitStack() as processes:

        def through_a_pipe(path):
            process = processes.enter_context(subprocess.Popen(["cat", path], stdout=subprocess.PIPE))
            return f"/dev/fd/{process.stdout.fileno()}"

        yield through_a_pipe


@pytest.fixture(params=kernels.available())
def variant(request):
    """Each instruction set that this CPU runs."""
    return request.param


@pytest.fixture(scope="session")
def mpiexec():
    """Runs Python with these arguments on two ranks, and returns the finished process."""
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not launcher:
        pytest.skip("mpiexec is not on PATH")

    def run(*arguments, cwd=None, ranks=2):
        line = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        return subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=300)

    return run
