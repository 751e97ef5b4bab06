from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist, InputError
from gridrun.learners.random_forest import RandomForest
from gridrun.reducers.forest_importance import ForestImportance
from gridrun.reducers.stability import StabilitySelection, draw_halves


def problem(n_lines, n_genes):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, size=(n_lines, n_genes)) * rng.uniform(0.5, 2, n_genes)
    return X, scale(X[:, [7, 3]]) @ [1.0, -0.7] + 0.3 * rng.normal(size=n_lines)


@parametrize_with_checks([StabilitySelection(halves=3), ForestImportance(trees=5)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_genes", [20, 1200], ids=["tall", "wide"])
def test_stability_matches_a_loop_over_the_lasso(n_genes):
    X, y = problem(61, n_genes)
    alphas = (0.05, 0.3)
    reducer = StabilitySelection(halves=6, alphas=alphas, tol=1e-9, random_state=1).fit(X, y)

    halves = draw_halves(61, 6, seed=1)
    assert {len(set(rows)) for rows in halves} == {30}
    assert len({tuple(rows) for rows in halves}) == 6
    coefficients = [
        [Lasso(alpha, tol=1e-12, max_iter=10**6).fit(scale(X[h]), y[h]).coef_ for h in halves]
        for alpha in alphas
    ]
    assert_allclose(reducer.stability_, (np.abs(coefficients) >= 1e-5).mean(axis=1).max(axis=0))
    strength = np.abs(scale(X).T @ y)
    assert_array_equal(reducer.order_, np.lexsort((-strength, -reducer.stability_)))
    assert set(reducer.order_[:2]) == {3, 7}


def test_a_cut_keeps_the_genes_strictly_above_it():
    X, y = problem(60, 40)
    reducer = StabilitySelection(halves=10, alphas=0.1, cutoffs=[0.3, 1, 0.9, 0.3], random_state=0)
    assert reducer.n_cuts() == 3
    times_chosen = np.rint(10 * reducer.fit(X, y).stability_)
    assert (times_chosen == 3).any()
    assert reducer.cuts() == [
        ({"cutoff": tenths / 10}, (times_chosen > tenths).sum()) for tenths in (10, 9, 3)
    ]


def test_forest_importances_are_near_scikit_learns():
    X, y = problem(150, 12)
    options = {"min_samples_split": 2, "random_state": 0}
    reducer = ForestImportance(mtry=4, trees=400, **options).fit(X, y)
    expected = RandomForestRegressor(200, max_features=4, **options).fit(X, y).feature_importances_
    assert_allclose(reducer.importances_, expected, atol=0.03)
    assert list(reducer.order_[:2]) == [7, 3]
    assert (np.diff(reducer.importances_[reducer.order_]) <= 0).all()


def test_features_that_no_tree_uses_are_ranked_by_correlation():
    X, y = problem(40, 300)
    reducer = ForestImportance(trees=2, random_state=0).fit(X, y)
    unused = reducer.order_[np.count_nonzero(reducer.importances_) :]
    assert len(reducer.order_) == 300 > len(unused) > 200
    assert (np.diff(np.abs(scale(X).T @ y)[unused]) <= 0).all()


def test_listed_forest_options_are_tuned_by_cross_validation():
    X, y = problem(90, 12)
    reducer = ForestImportance(
        mtry=[1, "all", 50], max_depth=[1, None], trees=20, folds=3, random_state=2
    ).fit(X, y)

    folds = PredefinedSplit(np.random.default_rng(2).permutation(90) % 3)
    forests = [RandomForest(m, 20, d, random_state=2) for m, d in product([1, "all"], [1, None])]
    scores = [cross_val_score(f, X, y, cv=folds, scoring="neg_mean_squared_error") for f in forests]
    best = forests[np.argmax(np.mean(scores, axis=1))]
    assert reducer.params_.items() <= best.get_params().items()
    assert_array_equal(reducer.importances_, best.fit(X, y).importances())


def test_an_impossible_forest_is_known_from_the_shape():
    with pytest.raises(CannotExist, match="mtry is at least 50"):
        ForestImportance(mtry=50).depth(100, 12)
    with pytest.raises(CannotExist, match="too few lines"):
        ForestImportance(trees=[5, 10]).depth(9, 12)


@pytest.mark.parametrize(
    "reducer",
    [StabilitySelection(alphas=[]), StabilitySelection(cutoffs=2), ForestImportance(trees=[0])],
)
def test_bad_options_are_refused(reducer):
    with pytest.raises(InputError, match="should be"):
        reducer.fit(*problem(20, 10))
