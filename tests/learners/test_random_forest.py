import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist, InputError
from gridrun.evaluation.search import Search
from gridrun.learners.base import Fold
from gridrun.learners.forest_draws import draw_bootstrap
from gridrun.learners.forest_kernel import LEAF
from gridrun.learners.random_forest import RandomForest
from gridrun.learners.space import Problem, Range


def simulate(n_rows, n_features, values="continuous", seed=0):
    rng = np.random.default_rng(seed)
    # scikit-learn's trees work in float32.
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32).astype(float)
    if values == "binary":
        X = (X > 0.5).astype(float)
    elif values == "mixed":
        X[:, ::3] = np.round(X[:, ::3] * 4)
        X[:, 1::3] = X[:, 1::3] > 1
        X[:, -1] = 7
    return X, 5 + X[:, 0] + X[:, n_features // 2] ** 2 + rng.normal(size=n_rows)


def first_bootstrap(forest, X):
    """The rows that the forest's first tree drew, with their repeats."""
    counts = np.zeros(len(X), np.int64)
    with np.errstate(over="ignore"):
        draw_bootstrap(forest._rules().seed, 0, counts)
    return np.repeat(np.arange(len(X)), counts)


def folds_of(X, y):
    held = [np.arange(len(X)) % 3 == fold for fold in range(3)]
    return [Fold(X[~rows], y[~rows], X[rows]) for rows in held], np.hstack([y[h] for h in held])


@parametrize_with_checks([RandomForest(trees=10)])
def test_sklearn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("values", ["continuous", "binary", "mixed"])
@pytest.mark.parametrize("shape", [(700, 11), (300, 3), (60, 250)], ids=["tall", "narrow", "wide"])
@pytest.mark.parametrize(
    "limits",
    [{"min_samples_split": 6}, {"min_samples_split": 24, "min_samples_leaf": 7, "max_depth": 5}],
    ids=["ranger", "limited"],
)
def test_a_tree_matches_sklearn_on_its_bootstrap(shape, values, limits):
    X, y = simulate(*shape, values)
    forest = RandomForest("all", trees=1, random_state=3, **limits).fit(X, y)
    drawn = first_bootstrap(forest, X)
    tree = DecisionTreeRegressor(random_state=0, **limits).fit(X[drawn], y[drawn])

    assert len(forest.trees_.nodes) == tree.tree_.node_count > 1
    # Features that part the drawn rows alike may part other rows differently.
    assert_allclose(forest.predict(X[drawn]), tree.predict(X[drawn]), atol=1e-10)


def test_thresholds_match_sklearn_on_one_feature():
    X, y = simulate(400, 1)
    forest = RandomForest(trees=1, random_state=0).fit(X, y)
    drawn = first_bootstrap(forest, X)
    tree = DecisionTreeRegressor(min_samples_split=6).fit(X[drawn], y[drawn])
    unseen, _ = simulate(2000, 1, seed=1)
    assert_allclose(forest.predict(unseen), tree.predict(unseen), atol=1e-10)


def test_more_rows_than_16_bits_count():
    X, y = simulate(70_000, 2)
    forest = RandomForest("all", trees=1, max_depth=7, random_state=0).fit(X, y)
    drawn = first_bootstrap(forest, X)
    tree = DecisionTreeRegressor(max_depth=7, min_samples_split=6).fit(X[drawn], y[drawn])
    assert_allclose(forest.predict(X[drawn]), tree.predict(X[drawn]), atol=1e-9)


@pytest.mark.parametrize(("n_rows", "precision"), [(1023, 1e-4), (1024, 1e-9)], ids=["32", "64"])
def test_importances_are_shares_of_the_impurity_gain(n_rows, precision):
    X, y = simulate(n_rows, 4)
    forest = RandomForest("all", trees=1, min_samples_leaf=20, random_state=0).fit(X, y)
    drawn = first_bootstrap(forest, X)
    tree = DecisionTreeRegressor(min_samples_leaf=20).fit(X[drawn], y[drawn])
    assert_allclose(forest.importances(), tree.feature_importances_, atol=precision)


def test_a_forest_is_as_accurate_as_sklearns():
    X, y = simulate(1300, 12)
    ours = RandomForest(4, trees=150, min_samples_split=2, random_state=0)
    theirs = RandomForestRegressor(150, max_features=4, random_state=0)
    errors = [
        np.mean((m.fit(X[:300], y[:300]).predict(X[300:]) - y[300:]) ** 2) for m in (ours, theirs)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.04)


@pytest.mark.parametrize("mtry", [1, 3, 9, 10])
def test_features_are_drawn_without_replacement(mtry):
    X, _ = simulate(30, 10)
    for best in (0, 9):
        forest = RandomForest(mtry, trees=3000, max_depth=1, random_state=0)
        splits = forest.fit(X, X[:, best] > 0).trees_.nodes["feature"]
        assert np.mean(splits[splits != LEAF] == best) == pytest.approx(mtry / 10, abs=0.03)


def test_copies_of_a_feature_share_its_importance():
    X, y = simulate(100, 1)
    forest = RandomForest("all", trees=300, random_state=0).fit(np.tile(X, 3), y)
    assert_allclose(forest.importances(), 1 / 3, atol=0.06)


@pytest.mark.parametrize(
    "change",
    [
        {"mtry": 2},
        {"mtry": "all"},
        {"trees": 11},
        {"max_depth": 3},
        {"min_samples_split": 2},
        {"min_samples_leaf": 3},
        {"random_state": 1},
    ],
    ids=str,
)
def test_every_option_changes_the_fit_and_the_scorer_follows(change):
    X, y = simulate(240, 10, "mixed")
    folds, _ = folds_of(X, y)
    options = {"trees": 10, "random_state": 0}
    scorer = RandomForest(**options).scorer(folds)
    before, after = scorer.predict([{}, change], scorer.stages - 1)

    forest = RandomForest(**options | change)
    fitted = np.hstack([forest.fit(f.X_fit, f.y_fit).predict(f.X_held) for f in folds])
    assert_array_equal(after.predictions, [fitted])
    assert not np.allclose(before.predictions, after.predictions)


@pytest.mark.parametrize("values", ["continuous", "binary", "mixed"])
@pytest.mark.parametrize("n_rows", [600, 1600], ids=["32 bits", "64 bits"])
def test_candidates_grown_together_equal_those_fitted_alone(values, n_rows):
    X, y = simulate(n_rows, 70, values)
    # Few distinct responses, so that cuts and features tie.
    folds, _ = folds_of(X, y.round())
    forest = RandomForest(trees=4, random_state=0)
    candidates = [{"mtry": mtry} for mtry in (20, 1, "all", 8, 2, "sqrt", 19, 50, 20)]
    candidates.append({"mtry": 20, "max_depth": 4})
    for candidate, result in zip(
        candidates, forest.scorer(folds).predict(candidates, 2), strict=True
    ):
        alone = clone(forest).set_params(**candidate)
        fitted = np.hstack([alone.fit(f.X_fit, f.y_fit).predict(f.X_held) for f in folds])
        assert_array_equal(result.predictions, [fitted])


def test_a_step_in_the_middle_does_not_overflow_the_sums():
    X = np.arange(1023.0)[:, None]
    y = (X[:, 0] > 511).astype(float)
    forest = RandomForest(trees=50, random_state=0).fit(X, y)
    assert_array_equal(forest.trees_.sizes, 3)


def test_stages_continue_the_same_trees():
    folds, _ = folds_of(*simulate(90, 6))
    forest = RandomForest(trees=200, random_state=0)
    staged = forest.scorer(folds)
    results = [staged.predict([{"mtry": 2}, {"mtry": 3}], stage)[1] for stage in (0, 1, 0, 1, 2)]
    direct = forest.scorer(folds).predict([{"mtry": 3}], 2)[0]

    assert_array_equal(results[-1].predictions, direct.predictions)
    assert_array_equal(results[0].predictions, results[2].predictions)
    assert results[0].excess.mean() > results[1].excess.mean() > results[-1].excess == 0


def test_excess_is_the_error_that_the_remaining_trees_remove():
    folds, y = folds_of(*simulate(90, 6))
    removed, expected = [], []
    for seed in range(100):
        scorer = RandomForest(trees=128, random_state=seed).scorer(folds)
        early, full = (scorer.predict([{}], stage)[0] for stage in (0, 2))
        removed.append(np.mean((early.predictions - y) ** 2 - (full.predictions - y) ** 2))
        expected.append(early.excess.mean())
    assert np.mean(expected) == pytest.approx(np.mean(removed), rel=0.2)


def test_a_held_out_row_does_not_depend_on_the_others():
    X, y = simulate(260, 9)
    forest = RandomForest(trees=20, random_state=0)
    together, alone = (
        forest.scorer([Fold(X[:200], y[:200], held)]).predict([{}], 2)[0].predictions[0, 0]
        for held in (X[200:], X[200:201])
    )
    assert together == alone


def test_the_default_search_completes_candidates_as_the_grid_does():
    folds, y = folds_of(*simulate(90, 30))
    forest = RandomForest(random_state=0)
    space = forest.space(Problem(30, 1.0, exhaustive=False), {"trees": (64,)})

    def score(held_out):
        return {"mse": np.mean((held_out.predictions - y) ** 2 - held_out.excess, axis=1)}

    searched = Search().run(forest.scorer(folds), space, score, seed=0)
    grid = Search("grid").run(forest.scorer(folds), space, score, seed=0)
    by_mtry = {candidate.params["mtry"]: candidate.scores["mse"] for candidate in grid}
    complete = [candidate for candidate in searched if not candidate.pruned]
    assert 0 < len(complete) < len(searched)
    assert all(c.scores["mse"] == by_mtry[c.params["mtry"]] for c in complete)


def test_nothing_to_split_gives_single_leaves():
    X, y = simulate(50, 3)
    flat_response = RandomForest(trees=5, random_state=0).fit(X, np.full(50, 0.1))
    flat_features = RandomForest(trees=5, random_state=0).fit(np.ones((50, 3)), y)
    assert_allclose(flat_response.predict(X), 0.1)
    for forest in (flat_response, flat_features):
        assert_array_equal(forest.trees_.sizes, 1)
        assert_array_equal(forest.importances(), 0)


def test_neighbouring_floats_are_parted():
    low = np.nextafter(1.0, 2)
    X = np.repeat([[low], [np.nextafter(low, 2)]], 20, axis=0)
    y = np.repeat([0.0, 1.0], 20)
    assert_array_equal(RandomForest(trees=5, random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-60, 0), (2.0**60, 0), (1, 1e6)])
def test_the_units_of_the_response_do_not_matter(scale, shift):
    X, y = simulate(200, 5)
    forest = RandomForest(trees=5, random_state=0)
    expected = forest.fit(X, y).predict(X)
    assert_allclose((forest.fit(X, y * scale + shift).predict(X) - shift) / scale, expected)


@pytest.mark.parametrize(
    "options",
    [{"mtry": 4}, {"mtry": "log2"}, {"mtry": 0.5}, {"trees": 0}, {"max_depth": 0}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RandomForest(**options).fit(*simulate(20, 3))


def test_the_exhaustive_space_is_eckharts():
    spaces = {k: RandomForest.space(Problem(k, 1.0, exhaustive=True), {}) for k in (1, 6, 500)}
    assert spaces[1] == {"mtry": (1,), "trees": (500,)}
    assert spaces[6]["mtry"] == (1, 3, 5)
    assert len(spaces[500]["mtry"]) == 22


@pytest.mark.parametrize("k", [1, 2, 25, 500, 17_737])
def test_the_default_space_surrounds_the_square_root(k):
    mtry = RandomForest.space(Problem(k, 1.0, exhaustive=False), {})["mtry"]
    assert 1 <= mtry.low <= k**0.5 <= mtry.high <= min(k, 1000)


def test_the_space_drops_mtry_above_k():
    def mtry(chosen):
        return RandomForest.space(Problem(8, 1.0, exhaustive=False), {"mtry": chosen})["mtry"]

    assert mtry((5, 9, "sqrt")) == (5, "sqrt")
    assert mtry(Range(2, 50, integer=True)) == Range(2, 8, integer=True)
    for impossible in ((9, 20), Range(9, 50, integer=True)):
        with pytest.raises(CannotExist, match="mtry is at least 9"):
            mtry(impossible)
