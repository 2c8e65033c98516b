import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from loglin.acoustic.estimator import LogLinearClassifier
from loglin.acoustic.inference import evaluate
from loglin.acoustic.model import AcousticModel
from loglin.acoustic.options import FitOptions
from loglin.errors import InputError
from loglin.features.pipeline import FeaturePipeline
from loglin.kaldi.data import DataDir
from loglin.linear.frames import Frames
from loglin.linear.training import prepare
from tests.linear.helpers import blobs

NAMES = np.array(["ah", "b", "sil", "z"])


@pytest.fixture(scope="module")
def fitted():
    rows, labels = blobs(3000)
    return LogLinearClassifier(threads=1).fit(rows, NAMES[labels])


def test_defaults_come_close_to_the_true_model_family(fitted):
    rows, labels = blobs(3000, seed=1)
    truth = QuadraticDiscriminantAnalysis().fit(*blobs(3000))
    ours, theirs = (
        -model.predict_log_proba(rows)[np.arange(3000), labels].mean() for model in (fitted, truth)
    )
    assert ours < theirs + 0.03
    assert fitted.score(rows, NAMES[labels]) > truth.score(rows, labels) - 0.02
    np.testing.assert_allclose(fitted.predict_proba(rows).sum(axis=1), 1, atol=1e-5)


def test_saving_and_pickling(fitted, tmp_path):
    rows, _ = blobs(20)
    fitted.save(tmp_path / "model")
    for copy in (LogLinearClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_log_proba(rows), fitted.predict_log_proba(rows))
        np.testing.assert_array_equal(copy.predict(rows), fitted.predict(rows))


def test_works_inside_scikit_learn(fitted):
    assert is_classifier(fitted)
    assert not hasattr(clone(fitted), "classes_")
    rows = np.random.default_rng(0).normal(size=(600, 2))
    search = GridSearchCV(LogLinearClassifier(threads=1), {"order": [1, 2]}, cv=2)
    assert search.fit(rows, rows.prod(axis=1) > 0).best_params_ == {"order": 2}


def test_clusters_separate_what_a_quadric_cannot(tmp_path):
    rows = np.random.default_rng(0).uniform(-1, 1, size=(4000, 1))
    labels = np.sin(2 * np.pi * rows[:, 0]) > 0
    plain, rich = (
        LogLinearClassifier(clusters=clusters, optimizer="lbfgs", alpha=1e-6, threads=1).fit(rows, labels)
        for clusters in (0, 16)
    )
    rich.save(tmp_path / "model")
    assert plain.score(rows, labels) < 0.8
    assert LogLinearClassifier.load(tmp_path / "model").score(rows, labels) > 0.95


def test_warm_start_continues_on_data_that_lacks_a_class():
    rows, labels = blobs(2000)
    model = LogLinearClassifier(threads=1).fit(rows, labels)
    moved, kept = rows + 1, labels != 3
    before = model.score(moved[kept], labels[kept])
    model.fit(moved[kept], labels[kept], warm_start=True)
    assert model.score(moved[kept], labels[kept]) > before + 0.05
    assert list(model.classes_) == [0, 1, 2, 3]


def test_warm_start_keeps_the_likelihoods_under_the_new_priors():
    rows, labels = blobs(2000)
    model = LogLinearClassifier(sweeps=0, threads=1)

    def likelihoods():
        scores = model.predict_log_proba(rows) - np.log(model.classifier_.counts)
        return scores - scores[:, :1]

    model.fit(rows, labels)
    before, skewed = likelihoods(), (labels < 2) | (np.arange(2000) < 400)
    model.fit(rows[skewed], labels[skewed], warm_start=True)
    np.testing.assert_allclose(likelihoods(), before, atol=0.01)


@pytest.mark.parametrize(("schedule", "last_rate"), [("linear", 0), ("inverse", 1)])
def test_the_schedule_decides_the_last_rate(schedule, last_rate):
    options = FitOptions(schedule=schedule, rate=3, sweeps=2, threads=1)
    *_, rates = prepare(Frames.of(*blobs(), 4), None, options)
    assert rates.rate_at(2) == pytest.approx(last_rate)


def test_awkward_but_valid_input():
    rows, labels = blobs(300)
    awkward = np.asfortranarray(np.column_stack([rows * [1e-6, 1, 1e6], np.full(300, 0.1), rows[:, 1]]))
    awkward.flags.writeable = False
    expected = LogLinearClassifier(threads=1).fit(rows, labels).score(rows, labels)
    assert LogLinearClassifier(threads=1).fit(awkward, list(labels)).score(awkward, labels) > expected - 0.03
    assert list(LogLinearClassifier().fit([[0], [1]], [5, 7]).predict([[0], [1]])) == [5, 7]


def test_a_wild_frame_does_not_wreck_training(fitted):
    rows, labels = blobs(200_000)
    rows[123_457] = 300
    model = LogLinearClassifier(sweeps=1, threads=1).fit(rows, NAMES[labels])
    assert model.score(rows, NAMES[labels]) > fitted.score(rows, NAMES[labels]) - 0.02


def test_correlated_inputs_are_not_rounded_to_bytes():
    rows, labels = blobs(3000, dim=6)
    shared = np.random.default_rng(5).normal(size=(3000, 1))
    plain = LogLinearClassifier(threads=1).fit(np.hstack([rows, shared]), labels)
    correlated = LogLinearClassifier(threads=1).fit(np.hstack([rows + 12 * shared, shared]), labels)
    assert plain.classifier_.quantisable
    assert not correlated.classifier_.quantisable


def test_overfitting_is_undone_on_held_out_data():
    (rows, labels), held_out = blobs(150, dim=12), blobs(2000, dim=12, seed=1)
    settings = {"optimizer": "lbfgs", "alpha": 0, "start": "zero", "threads": 1}
    careless = LogLinearClassifier(**settings, early_stopping=False).fit(rows, labels, held_out=held_out)
    careful = LogLinearClassifier(**settings).fit(rows, labels, held_out=held_out)
    losses = [model.history_[-1]["held_out_cross_entropy"] for model in (careful, careless)]
    assert len(careful.history_) < len(careless.history_)
    assert losses[0] < losses[1] - 0.1
    assert losses[0] == pytest.approx(
        -careful.predict_log_proba(held_out[0])[range(2000), held_out[1]].mean(), abs=0.02
    )


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1], [np.nan]], [0, 1], "contains NaN"),
        ([1, 2], [0, 1], "Expected 2D array"),
        ([[1], [2]], [0, 1, 1], "inconsistent numbers of samples"),
        ([[1], [2]], [0, 0], "two classes"),
        ([[1], [2]], [0.5, 1], "continuous"),
    ],
)
def test_bad_arrays(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        LogLinearClassifier().fit(rows, labels)


def test_bad_use(fitted):
    with pytest.raises(ValueError, match="expecting 3 features"):
        fitted.predict(np.zeros((2, 4)))
    with pytest.raises(ValueError, match="not fitted"):
        LogLinearClassifier().predict([[1]])
    with pytest.raises(TypeError, match="swoops"):
        LogLinearClassifier(swoops=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_is_not_passed_off_as_a_prediction(fitted):
    with pytest.raises(ValueError, match=r"row 1 of X .* overflow"):
        fitted.predict([[0, 0, 0], [1e25, -1e25, 1e25]])


@parametrize_with_checks([LogLinearClassifier(threads=1)])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_a_classifier_of_pdfs_becomes_an_acoustic_model(system):
    system.set_tree(system.ali, [0, 1, 2, 3, 4, 5, 6, 9])
    rows = np.concatenate([features for _, features in FeaturePipeline().read(DataDir(system.data))])
    states = (np.concatenate(list(system.alignments.values())) - 1) // 2
    pdfs = np.where(states == 7, 9, states)
    classifier = LogLinearClassifier(order=1, threads=1).fit(rows, pdfs)
    classifier.to_acoustic_model(system.ali).save(system.model)
    model, seen = AcousticModel.load(system.model), classifier.classes_
    scores = model.log_likelihoods(rows)
    expected = classifier.predict_log_proba(rows) - np.log(np.bincount(pdfs)[seen] / len(pdfs))
    np.testing.assert_allclose(scores[:, seen], expected, atol=1e-4)
    assert scores[:, 7:9].max() <= -100
    assert np.abs(model.log_likelihoods(rows, True) - scores).mean() < 0.1
    accuracy = 1 - evaluate(system.model, system.data, system.ali).frame_error
    assert accuracy == pytest.approx(classifier.score(rows, pdfs), abs=1e-3)
    with pytest.raises(InputError, match="pdfs 0 to 9, but the labels are 1 to 10"):
        classifier.fit(rows, pdfs + 1).to_acoustic_model(system.ali)
