"""Any damage gives a result or a LoglinError: no crash, no hang, no memory for a false length.

LOGLIN_FUZZ=5000 tries that many new files of each format, in place of the same few.
"""

import faulthandler
import os
import signal
import tracemalloc
from contextlib import contextmanager, suppress
from itertools import cycle, islice

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loglin.decode.decoder import Decoder
from loglin.decode.graph import Graph
from loglin.errors import InputError, LoglinError
from loglin.lattice.lattice import FINAL
from tests.decode.helpers import fst_of, write_fst
from tests.fuzz.damage import OF_STORED, REALS
from tests.fuzz.targets import FRAMES, TARGETS, align, each, read_grammars, use_lattice, use_lm
from tests.lattice.helpers import lattice_of

EXAMPLES = int(os.environ.get("LOGLIN_FUZZ", 0))
HANG_SECONDS = 30  # of CPU time, so that a busy machine is no hang
MOST_BYTES = 64 << 20
LEAST_ACCEPTED, LEAST_SHARE = 8, 0.04
NUMBER = st.integers(0, 2**16)
COST = st.sampled_from([0.0, 1.0, 2.0, *(real for real in REALS if np.isfinite(real))])
STATE, WORD, TRANSITION = st.integers(0, 4), st.integers(0, 4), st.integers(0, 8)

fuzzed = settings(
    max_examples=EXAMPLES or 20, derandomize=not EXAMPLES, suppress_health_check=list(HealthCheck)
)


@contextmanager
def only_clear_errors():
    """A kernel that hangs never returns to Python. The damaged file is left in the test's directory."""
    faulthandler.register(signal.SIGVTALRM, 2, chain=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        with suppress(LoglinError), np.errstate(all="ignore"):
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

    @fuzzed
    @given(st.lists(st.tuples(st.sampled_from(target.damages), NUMBER, NUMBER), min_size=1, max_size=3))
    def survives(changes):
        data = seed
        for damage, place, choice in changes:
            data = damage(data, place, choice)
        with only_clear_errors():
            target.use(read_in_little_memory(target, saved(path, data)))

    survives()


@pytest.mark.parametrize("name", TARGETS)
def test_enough_damage_gets_past_the_reader(name, tmp_path):
    """Or else the code behind the reader would go untested. Single changes are tried until enough do."""
    target, random, accepted = TARGETS[name], np.random.default_rng(0), 0
    seed, path = target.seed.read_bytes(), tmp_path / target.seed.name
    for damage in islice(cycle(target.damages), round(LEAST_ACCEPTED / LEAST_SHARE)):
        data = damage(seed, *random.integers(2**16, size=2).tolist())
        with only_clear_errors():
            value = target.read(saved(path, data))
            accepted += data != seed
            target.use(value)
        if accepted == LEAST_ACCEPTED:
            break
    assert accepted == LEAST_ACCEPTED


@fuzzed
@given(st.lists(st.tuples(STATE, st.integers(1, 2), WORD, COST, COST, TRANSITION), min_size=1, max_size=12))
def test_any_lattice_that_the_reader_accepts(arcs):
    """Damage seldom gives a lattice of another shape, or several extreme costs on one path."""
    timed = [(state, state + step, *rest, [label or 1] * step) for state, step, *rest, label in arcs]
    finals = [(target, FINAL, 0, *costs, []) for _, target, _, *costs, _ in timed[::3]]
    with only_clear_errors():
        use_lattice("u", lattice_of(timed + finals, start=min(arcs)[0]))


@fuzzed
@given(
    st.lists(st.tuples(STATE, TRANSITION, WORD, COST | st.just(np.inf), STATE), min_size=1, max_size=12),
    st.dictionaries(STATE, COST, min_size=1),
)
def test_any_fst_that_the_reader_accepts(tmp_path_factory, arcs, finals):
    graph = fst_of([(source, label // 2, *rest) for source, label, *rest in arcs], finals)
    path = tmp_path_factory.getbasetemp() / "G.fst"
    path.unlink(missing_ok=True)
    write_fst(fst_of([(source, word, word, *rest) for source, _, word, *rest in arcs], finals), path)
    with only_clear_errors():
        each(
            lambda: use_lattice("u", Decoder(Graph(graph)).decode(FRAMES[:5]).lattice),
            lambda: align(lexicon=graph),
            lambda: [use_lm(model) for model in read_grammars(path)],
        )


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.marks_its_end])
def test_every_cut_is_refused(name, tmp_path):
    target = TARGETS[name]
    seed, path = target.seed.read_bytes(), tmp_path / target.seed.name
    step = 997 if target.damages is OF_STORED and not EXAMPLES else 1
    for length in range(1, len(seed.rstrip(b" \n")), step):
        with pytest.raises(InputError) as refusal:
            target.read(saved(path, seed[:length]))
        assert refusal.value.source == str(path)
