"""Linear discriminant analysis."""

import numpy as np

from loglin.runtime.arrays import Doubles, Floats

RIDGE = 1e-6


def estimate_lda(counts: Doubles, means: Doubles, within: Doubles, dim: int) -> Floats:
    """The `dim` directions that best separate the class means, as rows, best first.

    They make the covariance `within` the classes the identity.
    """
    shares = counts / counts.sum()
    centred = means - shares @ means
    between = centred.T @ (shares[:, None] * centred)
    ridge = RIDGE * (np.diag(within) + RIDGE * np.trace(within) + RIDGE)
    whitening = np.linalg.inv(np.linalg.cholesky(within + np.diag(ridge)))
    directions = np.linalg.eigh(whitening @ between @ whitening.T).eigenvectors[:, ::-1]
    return np.ascontiguousarray(directions[:, :dim].T @ whitening, np.float32)
