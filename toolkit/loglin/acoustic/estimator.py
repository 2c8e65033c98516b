"""The classifier on plain NumPy arrays, with scikit-learn's conventions and no need for scikit-learn."""

from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loglin.acoustic.classifier import BLOCK, Classifier
from loglin.acoustic.fitting import fit
from loglin.acoustic.frames import Frames
from loglin.acoustic.options import FitOptions
from loglin.errors import LoglinError
from loglin.io import store
from loglin.io.files import PathLike
from loglin.runtime.arrays import Floats, Ints
from loglin.runtime.parallel import ordered_map

KIND, VERSION = "classifier", 1
DEFAULTS = {field.name: field.default for field in fields(FitOptions)}


class DataError(LoglinError, ValueError):
    """Arrays or settings that the estimator cannot take."""


class LogLinearClassifier:
    """Multinomial logistic regression on polynomial features. Its settings are the fields of FitOptions.

    After `fit` it has `classes_`, `n_features_in_` and `history_`.
    """

    def __init__(self, **settings: Any) -> None:
        self.set_params(**DEFAULTS | settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **settings: Any) -> Self:
        if unknown := settings.keys() - DEFAULTS.keys():
            raise DataError(f"there is no setting '{min(unknown)}'; choose from {', '.join(DEFAULTS)}")
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={value!r}" for name, value in self.get_params().items() if value != DEFAULTS[name]
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> object:
        """Only scikit-learn calls this."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # type: ignore[import-untyped]

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        held_out: tuple[ArrayLike, ArrayLike] | None = None,
        warm_start: bool = False,
    ) -> Self:
        """`held_out` is an (X, y) for early stopping. `warm_start` continues from the present model."""
        options = FitOptions(**self.get_params())
        initial = self._fitted() if warm_start else None
        classes = self.classes_ if warm_start else np.unique(_labels(y))
        if len(classes) < 2:
            raise DataError(f"y needs at least two classes, and has {len(classes)} class(es)")
        train = _frames(X, y, classes, self.n_features_in_ if warm_start else None)
        judge = held_out and _frames(*held_out, classes, train.rows.shape[1])
        self.classifier_, self.history_ = fit(train, judge, options, initial)
        self.classes_: NDArray[Any] = classes
        self.n_features_in_: int = train.rows.shape[1]
        return self

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """[samples, classes], in the order of `classes_`."""
        classifier = self._fitted()
        rows = _rows(X, self.n_features_in_)
        blocks = np.array_split(rows, -(-len(rows) // BLOCK))
        threads = self.get_params()["threads"]
        scores = np.concatenate(list(ordered_map(classifier.log_posteriors, blocks, threads)))
        if np.isnan(scores.max()):
            row = np.isnan(scores).any(axis=1).argmax()
            raise DataError(f"row {row} of X is so far from the training data that its scores overflow")
        return scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The share of samples classified correctly."""
        predicted = self.predict(X)
        return float(np.mean(predicted == _labels(y, len(predicted))))

    def save(self, path: PathLike) -> None:
        classifier = self._fitted()
        settings = asdict(FitOptions(**self.get_params()))
        del settings["threads"]  # they belong to the machine
        settings = {name: np.asarray(value).item() for name, value in settings.items()}
        if not all(isinstance(label, str | int | float) for label in self.classes_.tolist()):
            raise DataError(f"only labels that are numbers or str can be saved, not {self.classes_.dtype}")
        header = {"settings": settings, "classes": self.classes_.tolist(), "history": self.history_}
        store.save(path, KIND, VERSION, classifier.header() | header, classifier.arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with store.opened(path, KIND, VERSION) as stored:
            estimator = cls(**stored.header["settings"])
            estimator.classifier_ = Classifier.from_stored(stored)
            estimator.history_ = stored.header["history"]
            estimator.classes_ = np.array(stored.header["classes"]).reshape(estimator.classifier_.classes)
        estimator.n_features_in_ = estimator.classifier_.feature_map.dim
        return estimator

    def _fitted(self) -> Classifier:
        if not hasattr(self, "classifier_"):
            raise DataError("this classifier is not fitted yet; call fit or load first")
        return self.classifier_


def _rows(X: ArrayLike, dim: int | None) -> Floats:
    rows = np.ascontiguousarray(X, np.float32)
    if rows.ndim != 2 or not rows.size or (dim and rows.shape[1] != dim):
        raise DataError(
            f"X must have the shape (samples, {dim or 'features'}) and not be empty; it has {rows.shape}"
        )
    if not np.isfinite([rows.min(), rows.max()]).all():
        raise DataError(f"row {np.isfinite(rows).all(axis=1).argmin()} of X holds NaN or infinity")
    return rows


def _labels(y: ArrayLike, samples: int | None = None) -> NDArray[Any]:
    labels = np.asarray(y)
    if labels.ndim != 1:
        raise DataError(f"y must have one label a sample; it has the shape {labels.shape}")
    if samples is not None and samples != len(labels):
        raise DataError(f"X has {samples} samples, but y has {len(labels)}")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise DataError("y must hold class labels, not continuous values or NaN")
    return labels


def _frames(X: ArrayLike, y: ArrayLike, classes: NDArray[Any], dim: int | None) -> Frames:
    rows = _rows(X, dim)
    labels = _labels(y, len(rows))
    indices: Ints = np.searchsorted(classes, labels).clip(max=len(classes) - 1).astype(np.int32)
    if (strange := classes[indices] != labels).any():
        raise DataError(f"the label {labels[strange.argmax()]} is not among the training classes")
    return Frames.of(rows, indices, len(classes))
