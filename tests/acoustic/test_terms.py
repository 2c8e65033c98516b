"""A user's own feature term is one class."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from loglin.acoustic.estimator import LogLinearClassifier
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import TrainOptions
from loglin.acoustic.training import Sources, train
from loglin.errors import InputError, LoglinError
from loglin.features.maps import TERMS, Term


@dataclass(frozen=True)
class Cosines(Term):
    name = "cosines"
    count: int = 30
    frequencies: np.ndarray | None = None

    def fit(self, inputs, random):
        return replace(self, frequencies=random.normal(0, 4, (inputs.shape[1], self.count)))

    def width(self, dim):
        return self.count

    def fill(self, inputs, out, column):
        out[:, column : column + self.count] = np.cos(inputs @ self.frequencies)


def test_a_new_term_is_trained_saved_and_loaded(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).uniform(-1, 1, size=(2000, 1))
    labels = np.cos(3 * np.pi * rows[:, 0]) > 0
    model = LogLinearClassifier(terms=("cosines",), optimizer="lbfgs", threads=1).fit(rows, labels)
    model.save(tmp_path / "model")
    loaded = LogLinearClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_log_proba(rows), model.predict_log_proba(rows))
    assert loaded.fit(rows, labels, warm_start=True).score(rows, labels) > 0.95
    monkeypatch.delitem(TERMS, "cosines")
    with pytest.raises(InputError, match="'cosines' is not defined; import"):
        LogLinearClassifier.load(tmp_path / "model")


def test_an_acoustic_model_keeps_a_new_term(system):
    options = TrainOptions(order=1, terms=("cosines",), sweeps=1, threads=1, checkpoint_minutes=0)
    model, _ = train(Sources(system.data, system.ali), system.model, options)
    loaded = AcousticModel.load(system.model)
    frames = np.random.default_rng(0).normal(size=(9, 39)).astype(np.float32)
    assert loaded.classifier.feature_map.width == 39 + 30 + 1
    np.testing.assert_array_equal(loaded.log_likelihoods(frames), model.log_likelihoods(frames))


def test_built_in_terms_have_options_of_their_own():
    with pytest.raises(LoglinError, match="is set by `order`"):
        LogLinearClassifier(terms=("quadratic",)).fit([[0], [1]], [0, 1])
