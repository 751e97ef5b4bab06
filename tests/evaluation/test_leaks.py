"""Every registered method is held to these tests, so that no later one escapes them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridrun.data.loading import load_panel
from gridrun.evaluation.reduction import reductions
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners import LEARNERS
from gridrun.reducers import REDUCERS

# Only to keep the tests quick; a method that is not listed runs with its defaults.
QUICK = {"random": {"draws": 2}, "random_forest": {"trees": 40}}


def plans(all_data, reducer, learner, scrambled_part, k=4, per_drug=False):
    """The plan of one trial, and the same with the lines of one part scrambled for every drug."""
    grid = {
        "drugs": 1,
        "reducers": {reducer: QUICK.get(reducer)},
        "k": k,
        "learners": {learner: QUICK.get(learner)},
    }
    data = {key: path for key, path in all_data.items() if key != "thresholds"}
    split = {"folds": 2, "per_drug": per_drug}
    experiment = parse_experiment({"data": data, "grid": grid, "split": split})
    panel = load_panel(experiment.data)
    plan = make_plan(experiment, panel)
    lines = plan.study.split("1", 0).held(scrambled_part)
    rng = np.random.default_rng(1)
    matrix, responses = panel.matrix.copy(), panel.responses.copy()
    matrix[lines] = rng.normal(3, 5, matrix[lines].shape)
    responses[:, lines] += rng.normal(4, 9, responses[:, lines].shape)
    return plan, make_plan(experiment, replace(panel, matrix=matrix, responses=responses))


def assert_test_lines_change_no_choice(*plans):
    clean, scrambled = (run_trial(plan.study, *plan.models, LocalFits()) for plan in plans)
    learned = {
        "trials": ("params", "cv_mse", "cv_balanced_mse", "threshold", "n_features"),
        "winners": ("params",),
        "candidates": ("params", "cv_mse", "cv_balanced_mse", "state"),
        "features": ("feature",),
        "importances": ("feature", "importance"),
    }
    for table, columns in learned.items():
        for column in columns:
            assert_array_equal(clean[table][column], scrambled[table][column], f"{table}.{column}")
    assert clean["trials"]["test_mse"] != scrambled["trials"]["test_mse"]


@pytest.mark.parametrize("per_drug", [False, True], ids=["shared", "per_drug"])
@pytest.mark.parametrize("reducer", REDUCERS)
def test_no_reducer_learns_from_test_lines(all_data, reducer, per_drug):
    k = "all" if per_drug and reducer != "autoencoder" else 4
    assert_test_lines_change_no_choice(*plans(all_data, reducer, "elastic_net", TEST, k, per_drug))


@pytest.mark.parametrize("learner", LEARNERS)
def test_no_learner_learns_from_test_lines(all_data, learner):
    assert_test_lines_change_no_choice(*plans(all_data, "variance", learner, TEST))


@pytest.mark.parametrize("reducer", REDUCERS)
def test_no_reducer_learns_from_the_fold_that_scores_it(all_data, reducer):
    seen = []
    for plan in plans(all_data, reducer, "elastic_net", scrambled_part=1):
        fitted = reductions(plan.study, *plan.models, LocalFits())[0][1]
        untouched = np.flatnonzero(plan.study.split("1", 0).parts != 1)
        threshold = plan.study.screen("1", 0).thresholds[1]
        seen.append((fitted.names(fitted.depth), fitted.matrix(untouched, fitted.depth), threshold))
    for clean, scrambled in zip(*seen, strict=True):
        assert_array_equal(clean, scrambled)
