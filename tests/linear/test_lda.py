import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from loglin.linear.frames import Frames
from loglin.linear.gaussians import estimate_lda
from tests.linear.helpers import blobs


def test_lda_has_the_directions_of_scikit_learn():
    rows, labels = blobs(2000, dim=6, classes=5)
    ours = estimate_lda(Frames.of(rows, labels, 7), dim=3, threads=2)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(rows, labels).scalings_[:, :3].T
    np.testing.assert_allclose(ours * np.sign(ours[:, :1]), theirs * np.sign(theirs[:, :1]), atol=1e-3)
