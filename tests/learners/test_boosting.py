import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import InputError
from gridrun.learners.base import Fold, Scorer
from gridrun.learners.boosting import Boosting
from gridrun.learners.space import Problem

CHANGES = [
    {"splits": 1},
    {"shrinkage": 0.3},
    {"bag_fraction": 0.8},
    {"min_leaf": 2},
    {"bins": 4},
    {"random_state": 1},
]


def simulate(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = 3 * X[:, 0] + X[:, 1] ** 2 + rng.normal(size=n) + 5
    X.flags.writeable = y.flags.writeable = False
    return X, y


@parametrize_with_checks([Boosting()])
def test_follows_the_sklearn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("splits", [1, 4])
def test_matches_sklearn_without_bagging_on_tied_values(splits):
    X, y = simulate(200)
    X = (2 * X).round()
    expected = GradientBoostingRegressor(
        n_estimators=20, max_leaf_nodes=splits + 1, max_depth=None, min_samples_leaf=10
    ).fit(X, y)
    model = Boosting(splits, bag_fraction=1).fit(X, y)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)
    assert_allclose(model.importances(), expected.feature_importances_, atol=1e-5)


# With 40 rows, only some bags hold the 20 that a split needs.
@pytest.mark.parametrize("n", [18, 40, 150])
@pytest.mark.parametrize("seed", [0, 2])
def test_scorer_equals_refitting(n, seed):
    X, y = simulate(n + 5)
    folds = [Fold(X[5:], y[5:], X[:5]), Fold(X[:-1], y[:-1], X[-1:])]
    learner = Boosting(random_state=seed)
    candidates = [change | {"trees": (7, 1, 12, 2)} for change in CHANGES]
    shared = learner.scorer(folds).predict(candidates, 0)
    for result, plain in zip(shared, Scorer(learner, folds).predict(candidates, 0), strict=True):
        assert_allclose(result.predictions, plain.predictions, atol=1e-12)


@pytest.mark.parametrize("change", [*CHANGES, {"trees": 5}], ids=lambda change: next(iter(change)))
def test_every_option_changes_the_model(change):
    X, y = simulate(150)
    usual = Boosting(random_state=0).fit(X, y).predict(X)
    assert not np.allclose(Boosting(**{"random_state": 0} | change).fit(X, y).predict(X), usual)


def test_same_seed_gives_the_same_model_in_silence(capfd):
    X, y = simulate(150)
    first, second = (Boosting(random_state=2**63).fit(X, y).predict(X) for _ in range(2))
    assert_array_equal(first, second)
    assert capfd.readouterr() == ("", "")


def test_boosting_goes_on_after_a_bag_without_a_split():
    X, y = simulate(42)
    scorer = Boosting(random_state=0).scorer([Fold(X, y, X)])
    stages = scorer.predict_fold({"trees": tuple(range(1, 41))}, 0)
    moved = np.diff(stages, axis=0).any(axis=1)
    assert not moved.all()
    assert moved[moved.argmin() :].any()


@pytest.mark.parametrize("seed", range(5))
def test_thirty_lines_give_the_mean(seed):
    X, y = simulate(30)
    model = Boosting(random_state=seed).fit(X, y)
    assert_allclose(model.predict(X), y.mean())
    assert not model.importances().any()


def test_constant_features_give_the_mean():
    _, y = simulate(100)
    X = np.ones((100, 2))
    assert_allclose(Boosting().fit(X, y).predict(X), y.mean())


@pytest.mark.parametrize("option", [{"splits": 0}, {"bag_fraction": 0}, {"bins": 1}])
def test_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Boosting(**option).fit(*simulate(50))


def test_default_space_is_the_published_grid():
    space = Boosting.default_space(Problem(50, 1.0, exhaustive=True))
    assert space == {"splits": (1, 2, 3, 4, 5), "trees": tuple(range(1, 21))}


def test_the_default_search_tries_a_part_of_that_grid():
    grid, default = (Boosting.default_space(Problem(50, 1.0, every)) for every in (True, False))
    assert set(default["splits"]) < set(grid["splits"])
    assert default["trees"] == grid["trees"]
