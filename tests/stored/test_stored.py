"""Models written by each format version must open, and score as they did when they were written."""

import json
from pathlib import Path

import numpy as np
import pytest

from loglin.acoustic.estimator import LogLinearClassifier
from loglin.acoustic.model import AcousticModel
from loglin.features.vtln import VtlnModel
from loglin.lm.load import load_model

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())
FRAMES = (5 * np.sin(np.arange(5 * 13))).astype(np.float32).reshape(5, 13)


def outputs(path):
    if path.suffix == ".lm":
        return load_model(path).word_scores(["THE FARMER WILL FEED A UNICORN AT DAWN"])[0]
    if path.name == "vtln.model":
        return VtlnModel.load(path).weights.ravel()[:20]
    if path.is_file():
        return LogLinearClassifier.load(path).predict_log_proba(FRAMES[:, :2]).ravel()
    model = AcousticModel.load(path)
    return model.log_likelihoods(model.pipeline.project(FRAMES))[:, ::100].ravel()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_model_scores_as_it_did(name):
    np.testing.assert_allclose(outputs(HERE / name), EXPECTED[name], atol=1e-3)
