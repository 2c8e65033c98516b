"""Two ranks against one process."""

import json

import numpy as np

from loglin.acoustic.inference import evaluate
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training import Sources, train
from loglin.kaldi.alignment import alignment_writer

# Each optimiser unbroken, and some again with a failure in the second rank half-way.
BOTH_WAYS = """
import json, sys
from itertools import count
from loglin.linear import int8_sgd as int8_sgd
from loglin.linear.checkpointer import Checkpointer
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training import Sources, train
from loglin.errors import LoglinError

int8_sgd.LARGEST_BOOST = 1  # so that two ranks have momentum, as more do
sources, offer = Sources("data/train", "ali"), Checkpointer.save_if_due

def failing(checkpointer, state):
    if next(steps) == 3:
        offer(checkpointer, state)
        if not checkpointer._ranks.first:
            raise LoglinError("lost")

for name, settings in json.loads(sys.argv[1]).items():
    train(sources, name, TrainOptions(**settings))
    if name not in sys.argv[2:]:
        continue
    Checkpointer.save_if_due, steps = failing, count()
    try:
        train(sources, f"{name}-resumed", TrainOptions(**settings, checkpoint_minutes=0))
    except LoglinError as error:
        print(error)
    Checkpointer.save_if_due = offer
    train(sources, f"{name}-resumed", TrainOptions(**settings))
"""


def test_two_ranks_train_what_one_does_and_resume(system, mpiexec):
    items = list(system.alignments.items())
    for job in range(3):
        with alignment_writer(system.ali / f"ali.{job + 1}.gz") as write:
            for key, ids in items[job::3]:
                write(key, ids)
    (system.data / "conf").mkdir()
    (system.data / "conf/mfcc.conf").touch()
    common = {"lda_dim": 5, "order": 1, "alpha": 0.02, "threads": 1, "start": "zero", "sweeps": 2}
    runs = {
        "sgd": common | {"rate": 2, "sweeps": 1},
        "long sgd": common | {"batch_size": 40, "rate": 0.8, "sweeps": 1},
        "slm": common | {"optimizer": "slm", "rate": 2},
        "lbfgs": common | {"optimizer": "lbfgs", "sweeps": 6},
        "rprop": common | {"optimizer": "rprop", "sweeps": 6, "start": "gaussians", "order": 2},
    }
    broken = "long sgd", "lbfgs"
    done = mpiexec("-c", BOTH_WAYS, json.dumps(runs), *broken, cwd=system.root)
    assert (done.returncode, done.stdout.count("rank 1: lost")) == (0, len(broken)), done.stderr
    for name, settings in runs.items():
        alone, _ = train(Sources(system.data, system.ali), system.model, TrainOptions(**settings))
        two = AcousticModel.load(system.root / name)
        if name in broken:
            resumed = AcousticModel.load(system.root / f"{name}-resumed")
            np.testing.assert_array_equal(resumed.classifier.parameters, two.classifier.parameters)
        np.testing.assert_array_equal(two.classifier.counts, alone.classifier.counts)
        if settings["sweeps"] == 6:
            np.testing.assert_allclose(two.classifier.parameters, alone.classifier.parameters, atol=1e-4)
        ours, theirs = (evaluate(model, system.data, system.ali).cross_entropy for model in (two, alone))
        assert ours < 1.01 * theirs, name


def test_the_command_speaks_once_whether_it_succeeds_or_one_rank_fails(system, mpiexec):
    command = "-m", "loglin", "am", "train", system.data, system.ali, system.model, "--order", 1, "--json"
    system.features["s15-31"][3, 1] = np.nan  # in the second rank's share
    system.write()
    done = mpiexec(*command)
    assert done.returncode != 0 and not system.model.exists()
    assert done.stderr.count("frame 3 holds NaN") == done.stderr.count("Error: rank 1: ") == 1
    system.features["s15-31"] = system.features["s15-31"][4:]
    system.write()
    done = mpiexec(*command)
    assert done.stderr.count("skipped s15-31") == done.stderr.count("of 39 utterances; 1 skipped") == 1
    assert json.loads(done.stdout)["held_out_frame_error"] < 0.3
