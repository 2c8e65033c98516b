"""What each stage says of its memory, against what it allocates."""

import tracemalloc

import pytest

from loglin.linear.frames import Frames
from loglin.linear.options import FitOptions
from loglin.linear.start import feature_count, start_bytes
from loglin.linear.training import descent_bytes, fit
from loglin.optim.methods import OPTIMIZERS
from tests.linear.helpers import blobs

FRAMES, DIM, CLASSES = 2048, 24, 400


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_estimates_bound_the_peak(optimizer):
    frames = Frames.of(*blobs(FRAMES, DIM, CLASSES), CLASSES)
    sweeps = 22 if optimizer == "lbfgs" else 2  # enough to fill any history of secants
    options = FitOptions(optimizer=optimizer, sweeps=sweeps, rate=0.01, batch_size=128, exact=True, threads=1)
    tracemalloc.start()
    try:
        fit(frames, frames, options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    width = feature_count(DIM, CLASSES, options)
    start = start_bytes(FRAMES, DIM, CLASSES, width, options)
    assert peak <= max(start, descent_bytes(CLASSES, width, options, continued=False)) <= 3 * peak
