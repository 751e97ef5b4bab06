import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import InputError
from gridrun.learners import elastic_net_path as solving
from gridrun.learners.base import Fold, Scorer
from gridrun.learners.elastic_net import ElasticNet
from gridrun.learners.elastic_net_path import elastic_net_path, standardise
from gridrun.learners.space import Problem

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPES = {
    "one": (40, 1),
    "tall": (80, 12),
    "binary": (80, 12),
    "components": (80, 12),
    "wide": (30, 90),
    "huge": (25, 1200),
}


def simulate(kind):
    """Off-centre columns that share a factor, and a response whose deviation is far from 1."""
    rng = np.random.default_rng(0)
    n, k = SHAPES[kind]
    X = rng.normal(size=(n, k)) + rng.normal(size=(n, 1))
    if kind == "components":
        X = 9 * np.linalg.svd(X - X.mean(axis=0), full_matrices=False).U
    X = (X > 1).astype(float) if kind == "binary" else X * rng.uniform(0.5, 3, k) + 5
    y = 2 * X[:, :3].sum(axis=1) + rng.normal(size=n) + 7
    X.flags.writeable = y.flags.writeable = False
    return X, y


def worst_violation(Z, y, coef, l1, l2):
    slope = Z.T @ (y - y.mean() - Z @ coef) / len(y) - l2 * coef
    return np.where(coef == 0, np.abs(slope) - l1, np.abs(slope - l1 * np.sign(coef))).max()


@parametrize_with_checks([ElasticNet()])
def test_follows_the_sklearn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("convention", ["glmnet", "sklearn"])
def test_matches_sklearn(kind, alpha, convention):
    X, y = simulate(kind)
    Z = StandardScaler().fit_transform(X)
    l1, l2 = 0.2 * alpha, 0.2 * (1 - alpha) / (y.std() if convention == "glmnet" else 1)
    expected = (
        linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=10**6)
        if alpha
        else linear_model.Ridge(l2 * len(y), solver="svd")
    ).fit(Z, y)

    model = ElasticNet(alpha, 0.2, convention, tol=1e-11).fit(X, y)

    assert expected.coef_.any()
    assert_allclose(model.importances(), expected.coef_, atol=1e-7)
    assert_allclose(model.predict(X), expected.predict(Z), atol=1e-7)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("alpha", [0, 0.001, 0.5, 1])
def test_path_is_optimal_at_every_penalty_in_any_order(kind, alpha):
    X, y = simulate(kind)
    Z = standardise(X)[0]
    penalties = [0.1, 1000, 0.001, 1, 0.08]
    path = elastic_net_path(Z, y, penalties, alpha, 1 - alpha, tol=1e-6)
    for penalty, coef in zip(penalties, path, strict=True):
        assert worst_violation(Z, y, coef, penalty * alpha, penalty * (1 - alpha)) < 1e-6 * y.std()


@pytest.mark.parametrize("kind", ["tall", "wide", "huge"])
def test_scorer_equals_refitting(kind):
    X, y = simulate(kind)
    folds = [Fold(X[5:], y[5:], X[:5]), Fold(X[:-4], y[:-4], X[-4:])]
    learner = ElasticNet(tol=1e-10)
    candidates = [
        {"alpha": 0.5, "penalty": (0.05, 30.0, 0.5)},
        {"alpha": 0.0, "penalty": (0.05, 30.0)},
        {"alpha": 0.2, "penalty": (0.3,), "convention": "sklearn"},
    ]
    shared = learner.scorer(folds).predict(candidates, 0)
    for result, plain in zip(shared, Scorer(learner, folds).predict(candidates, 0), strict=True):
        assert_allclose(result.predictions, plain.predictions, atol=1e-6)
    alone = learner.scorer(folds).predict(candidates[2:], 0)
    assert_array_equal(alone[0].predictions, shared[2].predictions)


@pytest.mark.parametrize("kind", ["tall", "huge"])
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_constant_column_gets_no_coefficient(kind, alpha):
    X, y = simulate(kind)
    padded = np.column_stack([np.full(len(X), 0.1), X])
    model = ElasticNet(alpha, tol=1e-10).fit(padded, y)
    assert model.coef_[0] == 0
    assert_allclose(model.coef_[1:], ElasticNet(alpha, tol=1e-10).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_constant_response_is_predicted(alpha):
    X, _ = simulate("tall")
    model = ElasticNet(alpha).fit(X, np.full(len(X), 0.1))
    assert not model.coef_.any()
    assert_allclose(model.predict(X), 0.1)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_duplicated_and_collinear_columns_reach_the_optimum(alpha):
    X, y = simulate("tall")
    X = np.column_stack([X, X[:, 0], -2 * X[:, 1], X[:, 0] + X[:, 2]])
    coef = ElasticNet(alpha, 0.01, "sklearn", tol=1e-9).fit(X, y).importances()
    worst = worst_violation(standardise(X)[0], y, coef, 0.01 * alpha, 0.01 * (1 - alpha))
    assert worst < 1e-9 * y.std()


@pytest.mark.parametrize("kind", ["wide", "huge"])
def test_warns_when_not_converged(kind, monkeypatch):
    monkeypatch.setattr(solving, "MAX_SWEEPS", 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        ElasticNet(1, 0.001).fit(*simulate(kind))


@pytest.mark.parametrize("option", [{"alpha": 1.5}, {"penalty": 0}, {"convention": "R"}])
def test_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        ElasticNet(**option).fit(*simulate("tall"))


def test_exhaustive_space_is_the_published_grid():
    space = ElasticNet.default_space(Problem(50, 0.1, exhaustive=True))
    assert space["alpha"] == (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
    assert_allclose(space["penalty"], 10 ** np.linspace(-2, 2, 20))


def test_default_space_follows_the_scale_of_the_response():
    X, y = simulate("tall")

    def predictions(response):
        space = ElasticNet.default_space(Problem(X.shape[1], response.std(), exhaustive=False))
        candidates = [{"alpha": a, "penalty": space["penalty"].points(20)} for a in space["alpha"]]
        results = ElasticNet().scorer([Fold(X, response, X)]).predict(candidates, 0)
        return np.array([result.predictions for result in results])

    assert_allclose(predictions(y / 64) * 64, predictions(y), atol=1e-3)
