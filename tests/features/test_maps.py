import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from tests.linear.helpers import fitted_map

ROWS = np.random.default_rng(0).normal(3, 2, size=(700, 5)).astype(np.float32)


def test_polynomials_are_those_of_scikit_learn():
    for order in (1, 2):
        expected = np.roll(PolynomialFeatures(order).fit_transform(ROWS), -1, axis=1)
        np.testing.assert_allclose(fitted_map(ROWS, order=order, normalise=False)(ROWS), expected, rtol=1e-6)


def test_normalised_features_have_zero_mean_and_unit_variance():
    features = fitted_map(ROWS, clusters=8)(ROWS)
    assert features.shape == (700, 5 + 15 + 8 + 1)
    np.testing.assert_allclose(features[:, :-1].mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(features[:, :-1].std(axis=0), 1, atol=1e-4)
    np.testing.assert_array_equal(features[:, -1], 1)
