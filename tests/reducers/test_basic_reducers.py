import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist
from gridrun.reducers.correlation import TopCorrelation
from gridrun.reducers.pca import ScaledPCA
from gridrun.reducers.random import RandomFeatures
from gridrun.reducers.submatrix import Submatrix
from gridrun.reducers.variance import TopVariance

METHODS = [TopVariance, TopCorrelation, ScaledPCA, RandomFeatures]


def panel(n_lines=40, n_genes=600):
    rng = np.random.default_rng(0)
    X = rng.normal(7, rng.uniform(0.5, 2, n_genes), (n_lines, n_genes))
    return X, X[:, 3] - X[:, 4] + rng.normal(size=n_lines)


@parametrize_with_checks([method(k=1) for method in METHODS])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_variance_ranks_as_numpy():
    X, _ = panel()
    assert_array_equal(TopVariance().fit(X).order_, np.argsort(-X.var(axis=0)))


def test_correlation_ranks_by_absolute_r_with_constant_genes_last():
    X, y = panel()
    r = np.abs(np.corrcoef(X.T, y)[-1, :-1])
    X[:, 0], r[0] = 0.1, 0
    assert_array_equal(TopCorrelation().fit(X, y).order_, np.argsort(-r))


@pytest.mark.parametrize("shape", [(40, 600), (60, 8)], ids=["wide", "tall"])
def test_pca_matches_scikit_learn_on_held_out_lines(shape):
    X, _ = panel(*shape)
    X[:, 1] = 0.1
    fitting, held = X[10:], X[:10]
    kept = np.arange(shape[1]) != 1
    mean, sd = fitting.mean(axis=0)[kept], fitting.std(axis=0, ddof=1)[kept]
    ours = ScaledPCA().fit(fitting).transform(held)
    assert ours.shape[1] == min(len(fitting) - 1, kept.sum())
    reference = PCA(ours.shape[1], svd_solver="full").fit((fitting[:, kept] - mean) / sd)
    expected = reference.transform((held[:, kept] - mean) / sd)
    assert_allclose(ours * np.sign(ours[0] * expected[0]), expected, atol=1e-8)


@pytest.mark.parametrize("n_genes", [12, 600])
def test_pca_scores_do_not_depend_on_where_the_rows_are_stored(n_genes):
    X, _ = panel(n_genes=n_genes)
    pca = ScaledPCA(9).fit(Submatrix(X, np.arange(5, 35), np.arange(n_genes)))
    assert_allclose(pca.transform(X), pca.transform(X.copy()), atol=1e-10)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_submatrix_takes_scattered_cells_in_either_layout(order):
    X = np.array(panel()[0], order=order)
    rows, columns = np.array([7, 2, 30]), np.array([500, 3, 41, 40])
    assert_array_equal(Submatrix(X, rows, columns).take(), X[rows][:, columns])


def test_random_draws_follow_the_seed():
    X, _ = panel()
    first, again, other = (RandomFeatures(random_state=s).fit(X).order_ for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert sorted(other) == sorted(first) == list(range(600))
    assert list(other) != list(first)


@pytest.mark.parametrize("method", METHODS)
def test_k_is_never_lowered(method):
    with pytest.raises(CannotExist, match="k=601"):
        method(k=601).fit(*panel())


@pytest.mark.parametrize("method", METHODS)
def test_works_in_a_pipeline_and_leaves_its_input_alone(method):
    X, y = panel()
    X.setflags(write=False)
    assert make_pipeline(method(k=5), Ridge()).fit(X, y)[-1].coef_.shape == (5,)


@pytest.mark.parametrize("method", METHODS)
def test_the_shared_matrix_is_not_copied(method):
    X, y = panel(100, 20_000)
    fitting = Submatrix(X, np.arange(0, 90), np.arange(20_000))
    tracemalloc.start()
    method(k=5).fit(fitting, y[:90]).transform(Submatrix.whole(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5
