"""The classifier on NumPy arrays as a scikit-learn estimator, and its way into an acoustic model."""

from dataclasses import field, fields, make_dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from loglin.acoustic.model import UNSEEN_PENALTY, AcousticModel
from loglin.errors import InputError
from loglin.features.pipeline import FeaturePipeline
from loglin.io import store
from loglin.io.files import PathLike
from loglin.kaldi.transitions import read_transition_model
from loglin.linear.classifier import BLOCK, Classifier
from loglin.linear.frames import Frames
from loglin.linear.options import FitOptions
from loglin.linear.training import fit
from loglin.runtime.arrays import Floats
from loglin.runtime.parallel import ordered_map

KIND, VERSION = "classifier", 1
# scikit-learn wants a constructor that names each setting, and stores it unchecked.
_FIELDS = [(each.name, each.type, field(default=each.default)) for each in fields(FitOptions)]
_Settings: Any = make_dataclass("_Settings", _FIELDS, kw_only=True, eq=False, repr=False)


class LogLinearClassifier(ClassifierMixin, BaseEstimator, _Settings):  # type: ignore[misc]
    """Multinomial logistic regression on polynomial features, as a scikit-learn estimator.

    Its parameters are the fields of `FitOptions`, given by name.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of columns of X.
    history_ : list of dict
        The figures of each check during `fit`.

    Examples
    --------
    >>> import loglin
    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], ["same", "other", "other", "same"]
    >>> loglin.LogLinearClassifier(optimizer="lbfgs").fit(X, y).predict([[2, 2], [2, -2]]).tolist()
    ['same', 'other']
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        held_out: tuple[ArrayLike, ArrayLike] | None = None,
        warm_start: bool = False,
    ) -> Self:
        """Train on the rows of X.

        Parameters
        ----------
        X : array of shape (samples, features)
        y : array of shape (samples,)
        held_out : (X, y), optional
            Data for early stopping. Without it nothing is held out.
        warm_start : bool, default False
            Continue from the present model.

        Returns
        -------
        self
        """
        options = FitOptions(**self.get_params())
        initial = self._fitted() if warm_start else None
        rows, labels = validate_data(self, X, y, reset=not warm_start, dtype=np.float32, order="C")
        check_classification_targets(labels)
        classes = self.classes_ if warm_start else np.unique(labels)
        if len(classes) < 2:
            raise ValueError("y needs at least two classes, and has one class")
        validation = held_out and validate_data(self, *held_out, reset=False, dtype=np.float32, order="C")
        train, dev = _frames(classes, rows, labels), validation and _frames(classes, *validation)
        self.classifier_, self.history_ = fit(train, dev, options, initial)
        self.classes_: NDArray[Any] = classes
        return self

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The log posteriors as [samples, classes], in the order of `classes_`."""
        classifier = self._fitted()
        rows = validate_data(self, X, reset=False, dtype=np.float32)
        blocks = np.array_split(rows, -(-len(rows) // BLOCK))
        scores = np.concatenate(list(ordered_map(classifier.log_posteriors, blocks, self.threads)))
        if np.isnan(scores.max()):
            row = np.isnan(scores).any(axis=1).argmax()
            raise ValueError(f"row {row} of X is so far from the training data that its scores overflow")
        return scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posteriors as [samples, classes], in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest label of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def to_acoustic_model(self, ali_dir: PathLike) -> AcousticModel:
        """Make an acoustic model of a classifier whose labels are pdfs.

        Parameters
        ----------
        ali_dir : path
            The Kaldi system: its tree numbers the pdfs, and its feature pipeline made the rows of X.

        Returns
        -------
        AcousticModel
            Ready to decode with, or to save. Pdfs that were not among the labels get a very low score.
        """
        classifier, pdfs, system = self._fitted(), self.classes_, Path(ali_dir)
        pipeline = FeaturePipeline.from_directory(system)
        transitions = read_transition_model(system / "final.mdl")
        count = transitions.num_pdfs
        if pdfs.dtype.kind not in "iu" or pdfs.min() < 0 or pdfs.max() >= count:
            raise InputError(
                system, f"has the pdfs 0 to {count - 1}, but the labels are {pdfs[0]} to {pdfs[-1]}"
            )
        parameters, counts = np.zeros((count, classifier.feature_map.width), np.float32), np.zeros(count)
        parameters[:, -1] = -UNSEEN_PENALTY
        parameters[pdfs], counts[pdfs] = classifier.parameters, classifier.counts
        model = AcousticModel(
            replace(classifier, parameters=parameters, counts=counts), pipeline, transitions, system
        )
        if pipeline.matrix is not None:
            model.check_dimension(len(pipeline.matrix), system)
        return model

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which holds no code."""
        classifier = self._fitted()
        settings = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        del settings["threads"]  # they belong to the machine
        header = {"settings": settings, "classes": self.classes_.tolist(), "history": self.history_}
        store.save(path, KIND, VERSION, classifier.header() | header, classifier.arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        with store.opened(path, KIND, VERSION) as stored:
            estimator = cls(**stored.header["settings"])
            estimator.classifier_ = Classifier.from_stored(stored)
            estimator.history_ = stored.header["history"]
            estimator.classes_ = np.array(stored.header["classes"]).reshape(estimator.classifier_.classes)
        estimator.n_features_in_ = estimator.classifier_.feature_map.dim
        return estimator

    def _fitted(self) -> Classifier:
        check_is_fitted(self, "classifier_")
        return self.classifier_


def _frames(classes: NDArray[Any], rows: Floats, labels: NDArray[Any]) -> Frames:
    indices = np.searchsorted(classes, labels).clip(max=len(classes) - 1).astype(np.int32)
    if (strange := classes[indices] != labels).any():
        raise ValueError(f"the label {labels[strange.argmax()]} is not among the training classes")
    return Frames.of(rows, indices, len(classes))
