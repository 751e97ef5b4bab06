import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mutual_info_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist
from gridrun.reducers.mrmr import MRMR
from gridrun.reducers.mrmr_kernel import UNITS, binned, entropy, joint_entropy
from gridrun.reducers.submatrix import Submatrix
from tests.reducers import literal


def panel(n_lines, n_genes):
    rng = np.random.default_rng(0)
    X = rng.normal(6, size=(n_lines, n_genes)) + rng.normal(size=(n_lines, 1))
    return X, X[:, 3] - X[:, 9] + rng.normal(size=n_lines)


@parametrize_with_checks([MRMR(), MRMR(k=1)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_lines", [63, 64, 65, 200])
def test_information_matches_sklearn(n_lines):
    X, _ = panel(n_lines, 20)
    bits = binned(X, 6)
    alone = entropy(bits, n_lines)
    shared = alone + alone[0] - joint_entropy(bits, bits[:, :, 0], n_lines)
    expected = [mutual_info_score(literal.cut(X[:, 0], 6), literal.cut(gene, 6)) for gene in X.T]
    assert_allclose(shared / n_lines / UNITS, expected, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"bins": 3, "beta": 0.4}, {"beta": 0.0}])
def test_matches_the_definition(options):
    X, y = panel(150, 300)
    order = MRMR(candidates=60, **options).fit(X, y).order_
    assert list(order) == literal.mrmr(X, y, candidates=60, **options)


@pytest.mark.parametrize("candidates", [25, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_matches_the_definition_with_ties_and_constant_genes(seed, candidates):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 8, size=60), size=(12, 60)).astype(float)
    X[:, 40:45], X[:, 45:50], X[:, [0, 30]] = X[:, 5:10], -X[:, 5:10], 0.1
    y = rng.integers(0, 3, size=12).astype(float)
    order = MRMR(candidates=candidates).fit(X, y).order_
    assert list(order) == literal.mrmr(X, y, candidates=candidates)


def test_finds_planted_genes_and_passes_over_a_copy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 400))
    X[:, 300] = X[:, 7]
    y = 1.5 * X[:, 7] + X[:, 100] ** 2 / 1.5
    assert set(MRMR(2).fit(X, y).order_) == {7, 100}
    assert {7, 300} <= set(MRMR(3, beta=0).fit(X, y).order_)


def test_a_constant_response_keeps_the_column_order_with_constant_genes_last():
    X, _ = panel(30, 10)
    X[:, 0] = 2
    assert list(MRMR().fit(X, np.ones(30)).order_) == [*range(1, 10), 0]
    assert list(MRMR().fit(np.ones((30, 3)), X[:, 1]).order_) == [0, 1, 2]


def test_a_smaller_k_is_a_prefix_and_the_candidates_bound_it():
    X, y = panel(80, 100)
    whole = MRMR(candidates=40).fit(X, y)
    assert whole.n_features_out_ == whole.depth(*X.shape) == 40
    assert list(MRMR(7, candidates=40).fit(X, y).order_) == list(whole.order_[:7])
    with pytest.raises(CannotExist, match="gives 40 columns"):
        MRMR(41, candidates=40).fit(X, y)


def test_reads_only_its_submatrix():
    X, y = panel(80, 100)
    rows, columns = np.arange(0, 80, 2), np.arange(1, 100, 3)
    order = MRMR().fit(Submatrix(X, rows, columns), y[rows]).order_
    assert list(order) == literal.mrmr(X[rows][:, columns], y[rows])
