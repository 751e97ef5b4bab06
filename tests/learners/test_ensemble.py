import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist, InputError
from gridrun.learners.completion import complete, ridge_fits
from gridrun.learners.ensemble import Ensemble
from gridrun.learners.spectrum import Spectrum

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N_FIT = 120


def simulate(n_drugs=12, gaps=0.1, n_genes=300):
    """Drugs share a predictable factor and much noise, and each pair of them has one marker.

    Returns the fitting lines' features and responses, and new lines with their expected responses.
    """
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(N_FIT + 200, 3))
    X = rng.normal(size=(len(factors), n_genes)) + factors @ rng.normal(0, 0.5, (3, n_genes))
    expected = factors[:, :1] + 0.6 * X[:, np.arange(n_drugs) // 2] + np.arange(n_drugs)
    Y = expected[:N_FIT] + rng.normal(size=(N_FIT, 1)) + rng.normal(0, 0.3, (N_FIT, n_drugs))
    Y[rng.random(Y.shape) < gaps] = np.nan
    X.flags.writeable = Y.flags.writeable = False
    return X[:N_FIT], Y, X[N_FIT:], expected[N_FIT:]


def error_over_ridges(X, Y, new, expected):
    scale, errors = StandardScaler().fit(X).transform, []
    for y, truth in zip(Y.T, expected.T, strict=True):
        ridge = RidgeCV(np.geomspace(1, 1e5, 20)).fit(scale(X[~np.isnan(y)]), y[~np.isnan(y)])
        errors.append(np.mean((ridge.predict(scale(new)) - truth) ** 2))
    return np.mean((Ensemble().fit(X, Y).predict(new) - expected) ** 2) / np.mean(errors)


@parametrize_with_checks([Ensemble()])
def test_follows_the_sklearn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("gaps", [0, 0.1, 0.6])
def test_drugs_that_share_noise_are_predicted_better_than_by_ridge(gaps):
    assert error_over_ridges(*simulate(gaps=gaps)) < 0.85


@pytest.mark.parametrize("n_drugs", [1, 2, 3])
def test_drugs_with_no_line_in_common_are_about_as_good_as_by_ridge(n_drugs):
    X, Y, new, expected = simulate(n_drugs, gaps=0)
    own = np.arange(N_FIT)[:, np.newaxis] % n_drugs == np.arange(n_drugs)
    assert error_over_ridges(X, np.where(own, Y, np.nan), new, expected) < 1.15


def test_a_mutation_among_many_genes_is_found():
    X, Y, new, _ = simulate()
    mutated = np.arange(N_FIT) % 6 == 0
    Y = Y - 3 * np.outer(mutated, np.arange(Y.shape[1]) == 0)
    types = ["expression"] * X.shape[1] + ["mutation"]
    model = Ensemble(types).fit(np.column_stack([X, mutated]), Y)
    wild, mutant = (model.predict(np.pad(new, ((0, 0), (0, 1)), constant_values=c)) for c in (0, 1))
    effects = (mutant - wild).mean(axis=0)
    assert effects[0] < -1.5
    assert np.abs(effects[1:]).max() < 0.6


def test_a_row_does_not_depend_on_the_others():
    X, Y, new, _ = simulate(4)
    model = Ensemble().fit(X, Y)
    assert_allclose(model.predict(new[5:6]), model.predict(new)[5:6], atol=1e-10)


def test_predictions_follow_each_drugs_units_and_no_order():
    X, Y, new, _ = simulate(4)
    units = np.array([0.01, 1, 5, 300])
    changed = Ensemble().fit(X[::-1, ::-1], (Y * units + 3)[::-1, ::-1]).predict(new[:, ::-1])
    assert_allclose((changed[:, ::-1] - 3) / units, Ensemble().fit(X, Y).predict(new), atol=1e-7)


def test_drugs_and_lines_with_nothing_to_learn_from_change_no_other_drug():
    X, Y, new, _ = simulate(4)
    idle = np.full((N_FIT, 3), np.nan)
    idle[:, 0], idle[:2, 1] = 2.5, [1, 2]
    wider = np.pad(np.hstack([Y, idle]), ((0, 9), (0, 0)), constant_values=np.nan)
    predicted = Ensemble().fit(np.vstack([X, new[:9]]), wider).predict(new)
    assert_allclose(predicted[:, :4], Ensemble().fit(X, Y).predict(new), atol=1e-9)
    assert_allclose(predicted[:, 4:], np.tile([2.5, 1.5, np.nanmean(wider)], (len(new), 1)))


def test_copies_of_a_drug_are_predicted_as_that_drug_alone():
    X, Y, new, _ = simulate(1, gaps=0)
    alone = Ensemble().fit(X, Y).predict(new)
    assert_allclose(Ensemble().fit(X, np.tile(Y, 3)).predict(new), np.tile(alone, 3), atol=1e-8)


@pytest.mark.parametrize(("n_lines", "n_genes"), [(3, 300), (6, 1), (10, 300), (N_FIT, 2)])
def test_a_tiny_screen_gives_predictions_near_its_responses(n_lines, n_genes):
    X, Y, new, _ = simulate(gaps=0.2)
    predicted = Ensemble().fit(X[:n_lines, :n_genes], Y[:n_lines]).predict(new[:, :n_genes])
    assert np.abs(predicted - np.arange(Y.shape[1])).max() < 8


def test_constant_features_give_the_means():
    X, Y, new, _ = simulate(4)
    predicted = Ensemble().fit(np.ones(X.shape), Y).predict(new)
    assert_allclose(predicted, np.tile(np.nanmean(Y, axis=0), (len(new), 1)))


def test_bad_input_is_refused():
    X, Y, *_ = simulate(2)
    with pytest.raises(InputError, match="1 entries for 300 columns"):
        Ensemble(["expression"]).fit(X, Y)
    with pytest.raises(CannotExist, match="No fitting line has a response"):
        Ensemble().fit(X, Y * np.nan)


def test_completion_learns_from_a_lines_other_drugs():
    X, Y, *_ = simulate(gaps=0)
    spectrum = Spectrum.of_features(StandardScaler().fit_transform(X) / np.sqrt(X.shape[1]))
    hidden = np.random.default_rng(1).random(Y.shape) < 0.2
    with_gaps = np.where(hidden, np.nan, Y)
    completed, from_features = complete(spectrum, with_gaps), ridge_fits(spectrum, with_gaps)[0]
    assert_array_equal(completed[~hidden], Y[~hidden])
    assert np.mean((completed - Y)[hidden] ** 2) < 0.5 * np.mean((from_features - Y)[hidden] ** 2)
