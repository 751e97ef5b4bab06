import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn import kernel_ridge, linear_model
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.learners.ridge import KernelRidge, Ridge
from gridrun.learners.space import Problem, Range
from gridrun.learners.spectrum import Spectrum
from gridrun.reducers.submatrix import Submatrix

SHAPES = {"one": (60, 1), "tall": (60, 12), "square": (60, 60), "wide": (60, 700)}
PENALTIES = (0.03, 5.0, 900.0)
N_NEW = 7


def simulate(kind, n_missing=0):
    """Off-centre columns, and a line that repeats. The last rows are new lines."""
    rng = np.random.default_rng(0)
    n, k = SHAPES[kind]
    X = (rng.normal(size=(n + N_NEW, k)) + rng.normal(size=(n + N_NEW, 1))) * rng.uniform(1, 3, k)
    X[1] = X[0]
    y = X[:n, :3].sum(axis=1) + rng.normal(size=n) + 7
    y[rng.choice(n, n_missing, replace=False)] = np.nan
    X += 5
    X.flags.writeable = y.flags.writeable = False
    return X[:n], y, X[n:]


def sklearn_ridge(Z, y, new, penalty):
    return linear_model.Ridge(penalty, solver="svd").fit(Z, y).predict(new)


def sklearn_kernel_ridge(Z, y, new, penalty, gamma=0.5):
    kernel, across = (rbf_kernel(lines, Z, gamma=gamma / 2 / Z.shape[1]) for lines in (Z, new))
    centring = KernelCenterer().fit(kernel)
    model = kernel_ridge.KernelRidge(penalty, kernel="precomputed")
    model.fit(centring.transform(kernel), y - y.mean())
    return model.predict(centring.transform(across)) + y.mean()


PEERS = pytest.mark.parametrize(
    ("method", "peer"), [(Ridge, sklearn_ridge), (KernelRidge, sklearn_kernel_ridge)]
)


@parametrize_with_checks([Ridge(), KernelRidge()])
def test_follows_the_sklearn_contract(estimator, check):
    check(estimator)


@PEERS
@pytest.mark.parametrize("kind", SHAPES)
def test_a_fit_matches_sklearn(method, peer, kind):
    X, y, new = simulate(kind)
    scale = StandardScaler().fit(X).transform
    expected = peer(scale(X), y, scale(new), 2.0)
    assert_allclose(method(penalty=2.0).fit(X, y).predict(new), expected, atol=1e-7)


@PEERS
@pytest.mark.parametrize("n_missing", [0, 1, 6, 35, 58])
@pytest.mark.parametrize("kind", SHAPES)
def test_one_factorisation_gives_sklearns_fit_to_the_measured_lines(method, peer, kind, n_missing):
    X, y, new = simulate(kind, n_missing)
    scale, measured = StandardScaler().fit(X).transform, ~np.isnan(y)
    expected = [peer(scale(X[measured]), y[measured], scale(new), p) for p in PENALTIES]
    factors = method().factorise(Submatrix.whole(X), Submatrix.whole(new))
    assert_allclose(method().predict_path(factors, y, PENALTIES), expected, atol=1e-6)


@pytest.mark.parametrize("n_missing", [0, 6, 50])
@pytest.mark.parametrize("kind", ["one", "wide"])
def test_importances_are_the_standardised_coefficients(kind, n_missing):
    X, y, new = simulate(kind, n_missing)
    Z, measured = StandardScaler().fit_transform(X), ~np.isnan(y)
    expected = linear_model.Ridge(5.0, solver="svd").fit(Z[measured], y[measured]).coef_
    # As in a sweep, the lines and columns are only part of a matrix.
    matrix = np.pad(X, ((3, 2), (4, 1)), constant_values=9.0)
    lines = Submatrix(matrix, np.arange(len(X)) + 3, np.arange(X.shape[1]) + 4)
    factors = Ridge().factorise(lines, Submatrix.whole(new))
    assert_allclose(Ridge(5.0).importances_from(factors, lines, y), expected, atol=1e-9)


@pytest.mark.parametrize("n_missing", [0, 6, 50])
@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_the_deviance_follows_the_restricted_likelihood(kind, n_missing):
    X, y, _ = simulate(kind, n_missing)
    Z, measured = StandardScaler().fit_transform(X), ~np.isnan(y)
    contrasts = null_space(np.ones((1, measured.sum()))).T
    features, response, expected = contrasts @ Z[measured], contrasts @ y[measured], []
    for penalty in PENALTIES:
        covariance = features @ features.T + penalty * np.eye(len(response))
        misfit = response @ np.linalg.solve(covariance, response)
        expected.append(len(response) * np.log(misfit) + np.linalg.slogdet(covariance)[1])
    deviance = Spectrum.of_features(Z).solve(y, PENALTIES).deviance
    assert_allclose(np.diff(deviance), np.diff(expected), atol=1e-5)


@pytest.mark.parametrize("method", [Ridge, KernelRidge])
def test_constant_columns_change_nothing(method):
    X, y, new = simulate("tall")
    padded = method().fit(np.pad(X, ((0, 0), (0, 70)), constant_values=0.1), y)
    expected = method().fit(X, y).predict(new)
    assert_allclose(padded.predict(np.pad(new, ((0, 0), (0, 70)), constant_values=8)), expected)
    assert_allclose(method().fit(np.full(X.shape, 0.1), y).predict(new), y.mean())


def test_a_range_of_gamma_becomes_a_list_that_drugs_can_share():
    space = KernelRidge.space(Problem(10, 1.0, False), {"gamma": Range(0.25, 4, log=True)})
    assert space["gamma"] == pytest.approx((0.25, 0.5, 1, 2, 4))
