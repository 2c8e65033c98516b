"""Any damage gives a result or a LoglinError: no crash, no hang, no memory for a false length.

LOGLIN_FUZZ=5000 tries that many new files of each format, in place of the same few.
"""

import faulthandler
import os
import signal
import tracemalloc
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loglin.errors import InputError, LoglinError
from tests.fuzz.damage import OF_STORED
from tests.fuzz.targets import TARGETS

EXAMPLES = int(os.environ.get("LOGLIN_FUZZ", 0))
HANG_SECONDS = 30  # of CPU time, so that a busy machine is no hang
MOST_BYTES = 64 << 20
NUMBER = st.integers(0, 2**16)


@contextmanager
def killed_if_hung():
    """A kernel that hangs never returns to Python. The damaged file is left in the test's directory."""
    faulthandler.register(signal.SIGVTALRM, 2, chain=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        faulthandler.unregister(signal.SIGVTALRM)


def read_in_little_memory(target, path):
    tracemalloc.start()
    try:
        return target.read(path)
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < MOST_BYTES or target.reserves_lazily


def saved(path, data):
    path.unlink(missing_ok=True)  # the last file may still be mapped
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("name", TARGETS)
def test_any_damage(name, tmp_path):
    target = TARGETS[name]
    seed, path = target.seed.read_bytes(), tmp_path / target.seed.name
    target.use(target.read(saved(path, seed)))

    @settings(max_examples=EXAMPLES or 20, derandomize=not EXAMPLES, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.sampled_from(target.damages), NUMBER, NUMBER), min_size=1, max_size=3))
    def survives(changes):
        data = seed
        for damage, place, choice in changes:
            data = damage(data, place, choice)
        with killed_if_hung(), suppress(LoglinError), np.errstate(all="ignore"):
            target.use(read_in_little_memory(target, saved(path, data)))

    survives()


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.marks_its_end])
def test_every_cut_is_refused(name, tmp_path):
    target = TARGETS[name]
    seed, path = target.seed.read_bytes(), tmp_path / target.seed.name
    step = 997 if target.damages is OF_STORED and not EXAMPLES else 1
    for length in range(1, len(seed.rstrip(b" \n")), step):
        with pytest.raises(InputError) as refusal:
            target.read(saved(path, seed[:length]))
        assert refusal.value.source == str(path)
