import math
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.reducers.enrichment import Enrichment
from gridrun.reducers.enrichment_kernel import log_tail, running_sum_scores
from gridrun.reducers.submatrix import Submatrix
from tests.reducers import literal

EXACT = {"log_p": literal.counted_log_p, "adjust": literal.log_adjust}


def panel(n_lines, n_genes):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n_lines)
    return rng.normal(6, size=(n_lines, n_genes)) + np.outer(y, rng.normal(0, 0.3, n_genes)), y


@parametrize_with_checks([Enrichment(), Enrichment(k=1)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("size", range(1, 10))
def test_tails_match_a_count_of_all_orders(size):
    orders = [np.isin(range(10), chosen) for chosen in combinations(range(10), size)]
    peaks = np.where(orders, 10 - size, -size).cumsum(axis=1).max(axis=1)
    heights = np.arange(1, peaks.max() + 1)
    tails = np.exp(log_tail(10, np.full_like(heights, size), heights))
    assert_allclose(tails, (peaks >= heights[:, None]).mean(axis=1), rtol=1e-12)


def test_tails_stay_exact_for_large_sets():
    rng = np.random.default_rng(0)
    chances = np.linspace([0.05, 0.25, 0.1, 0.6], [0.05, 0.25, 0.3, 0.0], 640)
    members = rng.random(chances.shape) < chances
    sizes, scores = running_sum_scores(members)
    expected = [literal.counted_log_p(*test) for test in zip(members.T, scores, strict=True)]
    assert list(scores) == [literal.running_sum_score(column) for column in members.T]
    assert_allclose(log_tail(640, sizes, np.abs(scores)), expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("z", [1.65, 0.5])
def test_matches_the_definition_through_scipy(z):
    X, y = panel(90, 300)
    assert list(Enrichment(z=z).fit(X, y).order_) == literal.enrichment(X, y, z)


@pytest.mark.parametrize("seed", range(4))
def test_matches_the_definition_with_ties_and_empty_sets(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(16, 80)).round()
    X[:, 40:45], X[:, 45:50], X[:, [0, 30]] = X[:, 5:10], -X[:, 5:10], 0.1
    y = rng.integers(0, 5, size=16).astype(float)
    order = list(Enrichment().fit(X, y).order_)
    assert order == literal.enrichment(X, y, **EXACT)
    empty = list(np.flatnonzero((np.abs(literal.z_scores(X)) <= 1.65).all(axis=0)))
    assert order[-len(empty) :] == empty


def test_orders_p_values_too_small_for_a_float():
    n, sizes = 1500, np.array([330, 350, 340])
    X, y = (np.arange(n)[:, None] < sizes).astype(float), np.arange(n)
    tails = log_tail(n, sizes, sizes * (n - sizes))
    assert (np.exp(tails) == 0).all()
    assert_allclose(tails, [-math.log(math.comb(n, size)) for size in sizes], rtol=1e-12)
    assert list(Enrichment().fit(X, y).order_) == literal.enrichment(X, y, **EXACT) == [1, 2, 0]


def test_finds_a_planted_gene_for_each_of_the_four_lists():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 500)), rng.normal(size=300)
    sensitive, resistant = np.argsort(y)[:20], np.argsort(y)[-20:]
    X[sensitive, 10] += 6
    X[sensitive, 120] -= 6
    X[resistant, 270] += 6
    X[resistant, 499] -= 6
    assert set(Enrichment(4).fit(X, y).order_[:4]) == {10, 120, 270, 499}


def test_reads_only_its_submatrix():
    X, y = panel(80, 100)
    rows, columns = np.arange(0, 80, 2), np.arange(1, 100, 3)
    order = Enrichment().fit(Submatrix(X, rows, columns), y[rows]).order_
    assert list(order) == literal.enrichment(X[rows][:, columns], y[rows])
