import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gridrun
from gridrun.data.simulated import simulate
from gridrun.learners.elastic_net import ElasticNet
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.space import Range
from gridrun.reducers import REDUCERS
from gridrun.reducers.correlation import TopCorrelation
from gridrun.reducers.pca import ScaledPCA
from tests.support import GRID, assert_same_tables

pytestmark = pytest.mark.usefixtures("without_ray")
TREES = [{"random_forest": {"trees": 20}}, "boosting"]


@pytest.fixture
def run(data, tmp_path):
    def run(out="run", data=data, split=(), search=(), **grid):
        content = {"data": data, "grid": GRID | grid, "split": dict(split), "search": dict(search)}
        return gridrun.run(content, tmp_path / out, quiet=True)

    return run


def count_calls(monkeypatch, method, name):
    calls, original = [], getattr(method, name)
    monkeypatch.setattr(method, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_scores_are_those_of_a_plain_scikit_learn_pipeline(run, simulation):
    lasso = {"elastic_net": {"alpha": 1, "lambda": 0.1}}
    results = run(drugs=2, reducers="correlation", k=5, learners=lasso)
    y = simulation.ln_ic50["2"].dropna()
    X, fold = (
        simulation.expression.loc[y.index],
        results.splits.set_index("cell_line").fold[y.index],
    )

    def error(held):
        fitting = ~fold.isin([held, "test"])
        model = make_pipeline(TopCorrelation(5), StandardScaler(), Lasso(0.1, tol=1e-10))
        predicted = model.fit(X[fitting], y[fitting]).predict(X[fold == held])
        return np.mean((predicted - y[fold == held]) ** 2)

    [trial] = results.trials.itertuples()
    assert trial.cv_mse == pytest.approx(np.mean([error(f) for f in "12345"]), rel=1e-3)
    assert trial.test_mse == pytest.approx(error("test"), rel=1e-3)
    baseline = np.mean((y[fold == "test"] - y[fold != "test"].mean()) ** 2)
    assert trial.baseline_mse == pytest.approx(baseline)
    assert (trial.n_train, trial.n_test) == ((fold != "test").sum(), (fold == "test").sum())
    assert (trial.n_features, trial.n_models) == (5, 6)
    assert set(simulation.markers["2"]) <= set(results.features.feature)


def test_the_tables_agree_with_each_other(run):
    results = run(learners=["elastic_net", *TREES], split={"repeats": 2, "per_drug": True})
    joined = results.query("""
        SELECT * FROM trials
        JOIN (SELECT trial_id, avg((observed - predicted)^2) AS mse, corr(observed, predicted) AS r
              FROM predictions JOIN splits USING (drug_id, repeat, cell_line)
              WHERE fold = 'test' GROUP BY 1) USING (trial_id)
        JOIN (SELECT trial_id, min(cv_mse) AS lowest FROM candidates
              WHERE state = 'complete' GROUP BY 1) USING (trial_id)
    """)
    assert len(joined) == 2 * 2 * 2 * 3 * 2
    assert joined.mse.tolist() == pytest.approx(joined.test_mse.tolist())
    assert joined.r.tolist() == pytest.approx(joined.test_pearson.tolist())
    assert joined.lowest.tolist() == joined.cv_mse.tolist()
    assert sorted(results.best.cv_mse) == sorted(joined.groupby(["drug_id", "repeat"]).cv_mse.min())
    assert results.features["rank"].tolist() == [1, 2, 3, 4, 5] * 8
    assert len(results.reductions) == 8 * 6


def test_a_trial_does_not_depend_on_the_rest_of_the_grid(run, tmp_path):
    learners = ["elastic_net", *TREES]
    run("whole", learners=learners)
    run("pieces", drugs=2, k=2, reducers="pca", learners=learners[1])
    run("pieces", drugs=[2, 1], reducers=["pca", "correlation"], learners=learners[::-1])
    assert_same_tables(tmp_path / "pieces", tmp_path / "whole")


def test_each_reduction_is_fitted_once(run, monkeypatch):
    pca, correlation = (count_calls(monkeypatch, m, "_fit") for m in (ScaledPCA, TopCorrelation))
    run(learners=["elastic_net", "boosting"])
    assert (len(pca), len(correlation)) == (6, 2 * 6)


def test_random_averages_ten_draws_that_all_drugs_share(run):
    results = run(reducers="random", k=5)
    first = results.query("SELECT avg((observed - predicted)^2) FROM predictions GROUP BY drug_id")
    assert not np.isclose(results.trials.test_mse, first.to_numpy()).any()
    assert results.reductions.draw.nunique() == 10
    assert results.features.groupby("rank").feature.nunique().tolist() == [1] * 5


def test_one_sweep_holds_the_winners_of_both_metrics(run):
    plain = run("plain", search={"method": "grid"})
    balanced = run("balanced", search={"method": "grid", "metric": "balanced_mse"})
    columns = ["params", "cv_balanced_mse", "test_mse_sensitive", "test_mse_resistant"]
    for metric, results in {"mse": plain, "balanced_mse": balanced}.items():
        winners = plain.winners[plain.winners.metric == metric].reset_index()
        pd.testing.assert_frame_equal(winners[columns], results.trials[columns])
    assert (balanced.trials.cv_balanced_mse <= plain.trials.cv_balanced_mse).all()
    assert (balanced.trials.params != plain.trials.params).any()
    assert len(plain.best_by_metric) == 4


def test_thresholds_come_from_a_file_when_one_is_given(run, data, all_data, simulation):
    trials = run(data=data | {"thresholds": all_data["thresholds"]}).trials
    expected = simulation.ln_ic50.quantile(0.2)[trials.drug_id]
    assert trials.threshold.tolist() == pytest.approx(expected.tolist())


def test_a_multi_drug_network_is_fitted_once_for_all_drugs(run, all_data, monkeypatch, tmp_path):
    fits = count_calls(monkeypatch, MultiOmicsNet, "fit")
    grid = {
        "data": all_data,
        "reducers": {"genome_wide": {"types": ["expression", "mutation"]}},
        "learners": {"multi_omics_net": {"encoder": "pca", "embedding": 8}},
    }
    trials = run("whole", drugs="all", **grid).trials
    assert (len(trials), len(fits)) == (4, 6)
    assert trials.test_mse.mean() < trials.baseline_mse.mean()
    run("pieces", drugs=3, **grid)
    run("pieces", drugs="all", **grid)
    assert_same_tables(tmp_path / "pieces", tmp_path / "whole")


def test_features_carry_their_type(run, all_data, simulation):
    mixed = {"correlation": {"types": ["mutations", "tissue"]}}
    results = run(data=all_data, drugs=simulation.mutation_drug, reducers=mixed, k="all")
    assert set(results.features.type) == {"mutation", "tissue"}
    planted = f"{simulation.targets[simulation.mutation_drug]}_mut"
    assert results.importances.set_index("feature").type[planted] == "mutation"


# Signatures are scores of expression, and are refused without it.
@pytest.mark.parametrize("reducer", [name for name in REDUCERS if "signatures" not in name])
def test_every_reducer_works_on_mutations_and_copy_number(run, all_data, reducer):
    entry = {reducer: {"types": ["mutation", "copy_number"]}}
    results = run(data=all_data, drugs=1, reducers=entry, k=1, split={"folds": 2})
    assert len(results.trials) == 1
    assert "expression" not in set(results.features.type)


def test_a_cut_off_that_is_too_strict_for_the_learner_is_passed_over(run):
    stability = {"stability": {"halves": 10, "alphas": 0.2}}
    forest = {"random_forest": {"mtry": 5, "trees": 10}}
    results = run(drugs=1, reducers=stability, k="all", learners=forest)
    assert 0 < len(results.candidates) < 9
    assert results.trials.n_features[0] >= 5


def test_a_constant_prediction_has_a_null_correlation(run, tmp_path):
    names = simulate(n_lines=30, n_genes=20, n_drugs=2).write(tmp_path)
    data = {key: str(tmp_path / names[key]) for key in ("expression", "response")}
    counts = run(data=data, learners="boosting").query(
        "SELECT count(test_mse), count(test_pearson) FROM trials"
    )
    assert counts.to_numpy().tolist() == [[8, 0]]


def test_params_use_the_names_of_the_experiment_file(run):
    lasso = {"lasso": {"use": "elastic_net", "alpha": 1, "lambda": [0.1, 1]}}
    candidates = run(drugs=1, reducers="pca", k=1, learners=lasso).candidates
    assert set(candidates.learner) == {"lasso"}
    assert [json.loads(p) for p in candidates.params] == [
        {"alpha": 1, "lambda": 0.1},
        {"alpha": 1, "lambda": 1},
    ]


def test_a_grid_search_refuses_a_continuous_range_in_a_default_space(run, monkeypatch):
    space = {"alpha": Range(0, 1), "penalty": Range(0.1, 1)}
    monkeypatch.setattr(ElasticNet, "default_space", classmethod(lambda *_: space))
    with pytest.raises(gridrun.InputError, match=r"elastic_net: .* every value of alpha"):
        run(search={"method": "grid"})
