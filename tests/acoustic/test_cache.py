"""Frames on disk against the same frames in memory."""

import json
import logging
import shutil

import numpy as np
import pytest

from loglin.acoustic import alignments, memory_plan
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.utterances import AlignedUtterances
from loglin.features.pipeline import FeaturePipeline
from loglin.io import scratch
from loglin.kaldi.transitions import read_transition_model
from loglin.linear import cache
from loglin.linear.cache import Cache
from loglin.optim.objective import Batch

WINDOW, CHUNKS = 512, 32


@pytest.fixture
def both(system, monkeypatch):
    monkeypatch.setattr(cache, "CHUNKS", CHUNKS)
    monkeypatch.setattr(scratch, "MAPPED_BYTES", 10_000)
    system.features["s01-2"] = system.features["s01-2"][:-2]
    system.features["s04-8"] = system.features["s04-8"][:5]
    system.write()

    def on_disk(shape):
        rows = scratch.ScratchArray(system.root, (shape.rows, shape.stored_dim), np.float32)
        return Cache(rows, scratch.ScratchArray(system.root, (shape.rows,), np.int32), shape.span, WINDOW)

    sources = system.data, system.ali, FeaturePipeline(), read_transition_model(system.ali / "final.mdl")
    return [AlignedUtterances.read(*sources, **how).hold_out(0)[0] for how in ({}, {"cache_for": on_disk})]


def test_the_cache_gives_the_frames_that_memory_does(both):
    memory, disk = both
    np.testing.assert_array_equal(disk.counts, memory.counts)
    scattered = np.random.default_rng(0).integers(len(memory), size=300)
    for position in range(0, 2 * len(memory), 300):  # some batches lie across two windows, or two sweeps
        for indices in (disk.shuffled(0, position, 300), scattered, scattered[:0]):
            for found, expected in zip(disk.take(Batch(indices)), memory.take(Batch(indices)), strict=True):
                np.testing.assert_array_equal(found, expected)


def test_each_sweep_has_every_frame_once_in_an_order_of_its_own(both):
    for frames in both:
        size = len(frames)
        first, second = frames.shuffled(1, 0, 2 * size).reshape(2, size)
        assert sorted(first) == sorted(second) == list(range(size))
        assert np.mean(first == second) < 0.01
        neighbours_apart = np.abs(np.diff(np.argsort(first)))
        assert np.median(neighbours_apart) > 0.2 * size
        assert abs(np.corrcoef(first, np.arange(size))[0, 1]) < 0.25
        np.testing.assert_array_equal(frames.shuffled(1, 1000, 50), first[1000:1050])


@pytest.fixture
def least_memory(monkeypatch):
    """As if the least memory that training can work in were all there is."""
    monkeypatch.setattr(alignments, "KEPT_FRAMES", 1000)
    monkeypatch.setattr(memory_plan, "SMALLEST_WINDOW", WINDOW)
    monkeypatch.setattr(cache, "SMALLEST_WINDOW", WINDOW)
    monkeypatch.setattr(cache, "CHUNKS", CHUNKS)
    monkeypatch.setattr(memory_plan, "memory_budget", lambda size: 0 if size is None else 1 << 30)


@pytest.mark.parametrize("optimizer", ["sgd", "rprop"])
def test_training_from_the_cache_ends_alike(system, train, least_memory, caplog, optimizer):
    def run(*options):
        dev = "--dev-data", system.data, "--dev-ali", system.ali
        options += ("--start", "zero", "--alpha", 0.02)
        result = train("--optimizer", optimizer, "--sweeps", 3, "--lda-dim", 6, "--json", *dev, *options)
        return json.loads(result)["held_out_cross_entropy"], AcousticModel.load(system.model).classifier

    with caplog.at_level(logging.INFO, "loglin.acoustic"):
        loss, model = run("--memory", "1G")
        assert "go to a cache" not in caplog.text
        cached_loss, cached = run()
    assert "go to a cache" in caplog.text
    assert cached_loss == pytest.approx(loss, rel=0.01)
    assert np.array_equal(cached.parameters, model.parameters) == (optimizer == "rprop")


def test_too_little_memory_is_refused(system, train):
    assert "of memory, and this process may use 50.0 MB" in train("--memory", "50M", fails=True)
    assert not system.model.exists()


def test_ranks_on_one_machine_cannot_each_have_all_its_memory(train, monkeypatch):
    monkeypatch.setattr(memory_plan, "memory_limit", lambda: 1 << 30)
    monkeypatch.setattr(memory_plan.Ranks, "on_host", 16)
    message = train("--memory", "1G", fails=True)
    assert "may use 64.0 MB" in message and "fewer than 16 ranks" in message


def test_too_little_disk_is_refused(system, train, least_memory, monkeypatch):
    usage = shutil.disk_usage(system.root)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=100_000))
    assert "the cache of frames needs" in train("--order", 1, fails=True)
