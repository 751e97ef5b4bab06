"""Every registered method is held to these tests, so that no later one escapes them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gridrun.data.loading import load_panel
from gridrun.evaluation.models import models_of
from gridrun.evaluation.reduction import feature_sets, reductions
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners import LEARNERS
from gridrun.reducers import REDUCERS

# Only to keep the tests quick; a method that is not listed runs with its defaults.
QUICK = {"random": {"draws": 2}, "random_forest": {"trees": 40}}
# Amid the simulated signatures' coherences, so that a leak into those changes which are kept.
QUICK |= {name: {"min_coherence": 0.29} for name in ("targets_signatures", "pathway_signatures")}
MIXED = {"genome_wide": {"types": ["expression", "mutation"]}}
SETTINGS = [("variance", name) for name in LEARNERS] + [
    (MIXED, {"multi_omics_net": {"encoder": encoder, "embedding": 4}})
    for encoder in ("autoencoder", "pca", "correlation")
]
# More features than lines, where kernels are shared and the ensemble has markers to choose.
SETTINGS += [
    (MIXED, learner) for learner in ("ridge", "kernel_ridge", {"ensemble": {"markers": 9}})
]
SETTINGS += [("correlation", learner) for learner in ("ridge", "kernel_ridge", "ensemble")]
SETTINGS += [("genome_wide", "ensemble")]


def entry(method):
    return {method: QUICK.get(method)} if isinstance(method, str) else method


def plans(all_data, reducer, learner, scrambled_part, k=4, per_drug=False, features_too=True):
    """The plan of one trial, and the same with the lines of one part scrambled for every drug."""
    grid = {
        "drugs": 1,
        "reducers": entry(reducer),
        "k": k,
        "learners": entry(learner),
    }
    data = {key: path for key, path in all_data.items() if key != "thresholds"}
    split = {"folds": 2, "per_drug": per_drug}
    experiment = parse_experiment({"data": data, "grid": grid, "split": split})
    panel = load_panel(experiment.data)
    plan = make_plan(experiment, panel)
    lines = plan.study.split("1", 0).held(scrambled_part)
    rng = np.random.default_rng(1)
    matrix, responses = panel.matrix.copy(), panel.responses.copy()
    if features_too:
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


@pytest.mark.parametrize(("reducer", "learner"), SETTINGS, ids=str)
def test_no_learner_learns_from_test_lines(all_data, reducer, learner):
    assert_test_lines_change_no_choice(*plans(all_data, reducer, learner, TEST))


@pytest.mark.parametrize(
    ("reducer", "learner", "per_drug"),
    [(*setting, False) for setting in SETTINGS]
    + [("genome_wide", learner, True) for learner in ("ridge", "kernel_ridge", "ensemble")],
    ids=str,
)
def test_no_prediction_depends_on_any_response_of_a_test_line(all_data, reducer, learner, per_drug):
    both = plans(all_data, reducer, learner, TEST, per_drug=per_drug, features_too=False)
    clean, scrambled = (run_trial(p.study, *p.models, LocalFits())["predictions"] for p in both)
    assert_array_equal(clean["predicted"], scrambled["predicted"])
    assert (clean["observed"] != scrambled["observed"]).all()


@pytest.mark.parametrize(("reducer", "learner"), SETTINGS, ids=str)
def test_no_learner_learns_from_the_fold_that_scores_it(all_data, reducer, learner):
    both = plans(all_data, reducer, learner, scrambled_part=1, features_too=False)
    [key] = both[0].models
    search, space = both[0].study.searching(key, 4)
    seen = []
    for plan in both:
        [features] = feature_sets(plan.study, key, reductions(plan.study, key, LocalFits())[0])
        scorer, predictions = models_of(plan.study, key, features, 0, LocalFits()).scorer(), []

        def keep(held_out, predictions=predictions):
            predictions.append(held_out.predictions)
            return {"mse": np.zeros(1)}

        replace(search, method="random", trials=2).run(scorer, space, keep, seed=0)
        seen.append(np.vstack(predictions))
    first_fold = len(both[0].study.screen("1", 0).split.held(1))
    # A network's single-precision rounding depends on its place in the batch of folds.
    assert_allclose(seen[0][:, :first_fold], seen[1][:, :first_fold], atol=1e-4)
    assert np.abs(seen[0] - seen[1]).max() > 0.1


def test_the_coherence_filter_is_at_work_in_these_tests(all_data, simulation):
    plan, _ = plans(all_data, "targets_signatures", "elastic_net", TEST)
    types = run_trial(plan.study, *plan.models, LocalFits())["features"]["type"]
    assert 0 < types.count("signature") < len(simulation.pathways)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_no_reducer_learns_from_the_fold_that_scores_it(all_data, reducer):
    seen = []
    for plan in plans(all_data, reducer, "elastic_net", scrambled_part=1):
        fitted = reductions(plan.study, *plan.models, LocalFits())[0][1]
        untouched = np.flatnonzero(plan.study.split("1", 0).parts != 1)
        threshold = plan.study.screen("1", 0).thresholds[1]
        values = fitted.submatrix(untouched, fitted.depth).take()
        seen.append((fitted.names(fitted.depth), values, threshold))
    for clean, scrambled in zip(*seen, strict=True):
        assert_array_equal(clean, scrambled)
