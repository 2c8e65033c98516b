import re

import numpy as np
from scipy.special import log_softmax

from loglin.acoustic.model import AcousticModel


def run_nnet3(text, rows):
    """What nnet3-compute gives for a network in text form whose components are a chain."""
    for kind, body in re.findall(r"<(\w+Component)>(.*?)</\1>", text, re.DOTALL):
        arrays = [np.array(numbers.split(), float) for numbers in re.findall(r"\[(.*?)\]", body, re.DOTALL)]
        if kind == "FixedAffineComponent":
            rows = rows @ arrays[0].reshape(len(arrays[1]), -1).T + arrays[1]
        elif kind == "ElementwiseProductComponent":
            rows = np.multiply(*np.hsplit(rows, 2))
        elif kind == "LogSoftmaxComponent":
            rows = log_softmax(rows, axis=1)
        else:
            assert kind == "FixedBiasComponent"
            rows = rows + arrays[0]
    return rows


def test_the_exported_network_is_the_model(system, train, loglin):
    train()
    loglin("am", "export", system.model, "--output", system.root / "nnet3.mdl")
    model = AcousticModel.load(system.model)
    features = model.pipeline.project(system.features["s00-0"])
    found = run_nnet3((system.root / "nnet3.mdl").read_text(), features)
    np.testing.assert_allclose(found, model.log_likelihoods(features), atol=1e-3)


def test_only_an_earlier_export_is_replaced(system, train, loglin):
    train()
    for _ in range(2):
        loglin("am", "export", system.model, "--output", system.root / "nnet3.mdl")
    error = loglin("am", "export", system.model, "--output", system.ali / "final.mdl", fails=True)
    assert "--overwrite" in error
