"""Trials whose learner shares its work between drugs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import gridrun
from gridrun.errors import InputError
from gridrun.learners.ensemble import Ensemble
from gridrun.learners.ridge import KernelRidge, Ridge
from gridrun.reducers.submatrix import Submatrix

pytestmark = pytest.mark.usefixtures("without_ray")
ROUNDS = 6


@pytest.fixture
def run(data, tmp_path):
    def run(out="run", data=data, per_drug=False, **grid):
        grid = {"drugs": "all", "reducers": "genome_wide"} | grid
        content = {"data": data, "grid": grid, "split": {"per_drug": per_drug}}
        return gridrun.run(content, tmp_path / out, quiet=True)

    return run


def record_calls(monkeypatch, method, name):
    calls, original = [], getattr(method, name)
    monkeypatch.setattr(method, name, lambda *given: calls.append(given) or original(*given))
    return calls


@pytest.mark.parametrize("per_drug", [False, True], ids=["shared", "per_drug"])
def test_a_ridge_trial_has_scikit_learns_scores(run, simulation, per_drug):
    results = run(drugs=2, learners="ridge", per_drug=per_drug)
    [trial] = results.trials.itertuples()
    fold = results.splits.set_index("cell_line").fold
    X, y = simulation.expression.loc[fold.index], simulation.ln_ic50["2"].reindex(fold.index)
    assert y.isna().any() != per_drug

    def fit(held):
        fitting, scored = ~fold.isin([held, "test"]), (fold == held) & y.notna()
        Z = StandardScaler().fit(X[fitting]).transform(X)
        model = linear_model.Ridge(json.loads(trial.params)["penalty"])
        model.fit(Z[fitting & y.notna()], y[fitting].dropna())
        return model, np.mean((model.predict(Z[scored]) - y[scored]) ** 2)

    assert trial.cv_mse == pytest.approx(np.mean([fit(held)[1] for held in "12345"]))
    model, test_mse = fit("test")
    assert trial.test_mse == pytest.approx(test_mse)
    importances = results.importances.set_index("feature").importance
    assert_allclose(importances[X.columns], model.coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("method", "learner"), [(Ridge, "ridge"), (KernelRidge, {"kernel_ridge": {"gamma": 1}})]
)
def test_drugs_share_kernels_and_then_copy_no_feature(run, monkeypatch, method, learner):
    factorised = record_calls(monkeypatch, method, "factorise")
    copied = record_calls(monkeypatch, Submatrix, "take")
    run("one", drugs=1, learners=learner)
    for_one = len(copied)
    assert len(run("all", learners=learner).trials) == 4
    assert len(factorised) == 2 * ROUNDS
    assert len(copied) == 2 * for_one


@pytest.mark.parametrize("per_drug", [False, True], ids=["shared", "per_drug"])
def test_the_ridges_run_on_any_reducer_and_k(run, per_drug):
    trials = run(
        drugs=[1, 2],
        reducers=["correlation", "pca", {"random": {"draws": 2}}],
        k=[1, 30],
        learners=["ridge", "kernel_ridge"],
        per_drug=per_drug,
    ).trials
    assert len(trials) == 24
    assert trials.cv_mse.is_unique
    informed = trials.query("reducer == 'correlation' and k == 30")
    assert informed.test_mse.mean() < informed.baseline_mse.mean()


def test_only_the_largest_importances_are_stored(run, monkeypatch):
    every = run("every", drugs=1, learners="ridge").importances.set_index("feature").importance
    monkeypatch.setattr(Ridge, "max_importances", 7)
    kept = run("few", drugs=1, learners="ridge").importances.set_index("feature").importance
    assert kept.to_dict() == every[every.abs().nlargest(7).index].to_dict()


@pytest.mark.parametrize("learner", ["ridge", "kernel_ridge", "ensemble"])
def test_a_result_does_not_depend_on_the_other_drugs_of_the_grid(run, learner):
    alone = run("alone", drugs=3, learners=learner).trials
    among = run("among", learners=learner).trials.query("drug_id == '3'")
    for column in ("params", "cv_mse", "test_mse"):
        assert alone[column].tolist() == among[column].tolist()


def test_the_ensemble_is_fitted_once_a_round_on_the_types_asked_for(run, all_data, monkeypatch):
    fits = record_calls(monkeypatch, Ensemble, "fit")
    types = ["expression", "mutation", "tissue"]
    trials = run(
        data=all_data, reducers={"genome_wide": {"types": types}}, learners="ensemble"
    ).trials
    assert len(trials) == 4
    assert [list(dict.fromkeys(model.feature_types)) for model, *_ in fits] == [types] * ROUNDS


def test_only_the_ensemble_gets_every_type_unasked(run, all_data):
    named = {"use": "genome_wide", "types": ["expression", "mutation", "copy_number", "tissue"]}
    reducers = ["genome_wide", {"all": named}, {"one": named | {"types": "expression"}}]
    results = run(data=all_data, drugs=1, reducers=reducers, learners=["ensemble", "ridge"])
    error = results.trials.set_index(["learner", "reducer"]).test_mse
    assert error["ensemble", "genome_wide"] == error["ensemble", "all"] != error["ensemble", "one"]
    assert error["ridge", "genome_wide"] == error["ridge", "one"] != error["ridge", "all"]
    depths = results.reductions.groupby("reducer").depth.max()
    assert depths["genome_wide"] == depths["one"]


def test_the_ensembles_trials_in_one_folder_have_the_same_types(run, data, all_data):
    run(drugs=1, learners="ensemble")
    with pytest.raises(InputError, match=r"what else genome_wide gives ensemble was \[\]"):
        run(data=data | {"mutations": all_data["mutations"]}, learners="ensemble")


def test_a_drug_with_its_own_split_gets_an_ensemble_of_its_training_lines(run, simulation):
    results = run(drugs=[1, 2], learners="ensemble", per_drug=True)
    for drug_id, rows in results.predictions.groupby("drug_id"):
        training = results.splits.query("drug_id == @drug_id and fold != 'test'").cell_line
        X, Y = simulation.expression, simulation.ln_ic50
        model = Ensemble().fit(X.loc[training], Y.loc[training])
        expected = model.predict(X.loc[rows.cell_line])[:, Y.columns.get_loc(drug_id)]
        assert_allclose(rows.predicted, expected, atol=1e-6)


def test_the_network_refuses_a_split_for_each_drug(run):
    with pytest.raises(InputError, match=r"set split\.per_drug to false"):
        run(learners="multi_omics_net", per_drug=True)
