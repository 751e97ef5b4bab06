"""The baselines and the further correlations, against pandas, and what a second screen may do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridrun
from gridrun.data.loading import load_panel
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan
from tests.support import GRID, assert_same_tables

pytestmark = pytest.mark.usefixtures("without_ray")
ONE = GRID | {"reducers": "correlation", "k": 3}


@pytest.fixture
def run(tmp_path, data):
    def run(out="run", split=None, grid=ONE, **more):
        experiment = {"data": data | more, "grid": grid, "split": split}
        return gridrun.run(experiment, tmp_path / out, quiet=True)

    return run


@pytest.fixture
def both(all_data):
    return {key: all_data[key] for key in ("tissues", "external_response")}


@pytest.fixture
def edited(tmp_path, data):
    """The response file, after a function of its table."""

    def edited(change):
        change(pd.read_csv(data["response"], dtype=str)).to_csv(tmp_path / "r.csv", index=False)
        return str(tmp_path / "r.csv")

    return edited


def within(observed, predicted, tissues):
    table = pd.DataFrame({"observed": observed, "predicted": predicted, "tissue": tissues}).dropna()
    groups = table[table.duplicated("tissue", keep=False)].groupby("tissue")
    return groups.transform(lambda values: values - values.mean()).corr().iloc[0, 1]


@pytest.mark.parametrize("per_drug", [False, True])
def test_baselines_match_a_literal_version(run, both, simulation, per_drug):
    results = run(split={"repeats": 2, "per_drug": per_drug}, **both)
    splits, responses, tissues = results.splits, simulation.ln_ic50, simulation.tissues
    assert len(results.baselines) == 2 * 2 * 4
    for (drug, repeat), rows in results.baselines.groupby(["drug_id", "repeat"]):
        own = splits[(splits.repeat == repeat) & (splits.drug_id.fillna(drug) == drug)]
        y, tested = responses[drug].dropna(), own.cell_line[own.fold == "test"]
        train, test = y[~y.index.isin(tested)], y[y.index.isin(tested)]
        others = responses.drop(columns=drug)
        z = ((others - others.loc[train.index].mean()) / others.loc[train.index].std(ddof=0)).T
        line = np.polyfit(z.mean()[train.index], train, 1)
        expected = {
            "tissue_mean": tissues[test.index].map(train.groupby(tissues).mean()),
            "general_sensitivity": line[0] * z.mean()[test.index] + line[1],
        }
        rows, again = rows.set_index("baseline"), simulation.second_screen[drug]
        for name, predicted in expected.items():
            assert rows.test_mse[name] == pytest.approx(((predicted - test) ** 2).mean())
            assert rows.test_pearson[name] == pytest.approx(predicted.corr(test))
            assert rows.external_pearson[name] == pytest.approx(predicted.corr(again))
        assert rows.within_tissue_pearson["general_sensitivity"] == pytest.approx(
            within(test, expected["general_sensitivity"], tissues)
        )
        assert rows.within_tissue_pearson[["training_mean", "tissue_mean"]].isna().all()
        assert rows.external_pearson["screen_agreement"] == pytest.approx(test.corr(again))
        assert set(rows.index[rows.yardstick]) == {"general_sensitivity", "screen_agreement"}


def test_a_trial_is_scored_within_tissue_and_on_the_second_screen(run, both, simulation):
    results = run(grid=ONE | {"drugs": [1, 2, 4]}, **both)
    for trial in results.trials.itertuples():
        rows = results.predictions.set_index("cell_line").query("trial_id == @trial.trial_id")
        expected = within(rows.observed, rows.predicted, simulation.tissues)
        assert trial.within_tissue_pearson == pytest.approx(expected)
        if trial.drug_id == simulation.untargeted_drug:
            assert (np.isnan(trial.external_pearson), trial.n_external) == (True, 0)
            continue
        again = simulation.second_screen[trial.drug_id][rows.index]
        assert trial.external_pearson == pytest.approx(rows.predicted.corr(again))
        assert 0 < trial.n_external == again.count() <= trial.n_test
    assert "cannot score 1 of its 3 drugs (Simudrug-4)" in " ".join(results.manifest.notes)
    assert results.drugs.external_drug_id.fillna("").tolist() == ["1", "2", "3", ""]

    view, table = results.best_vs_baselines, results.baselines.set_index(["baseline", "drug_id"])
    assert_array_equal(view.trial_id, results.best.trial_id)
    for name in "training_mean", "tissue_mean", "general_sensitivity":
        assert_array_equal(view[f"{name}_mse"], table.test_mse[name])
    assert_array_equal(view.screen_agreement[:2], table.external_pearson["screen_agreement"])


def test_without_tissues_or_other_drugs_only_the_training_mean_is_left(run, edited):
    # Drug 2 has the name of drug 1, so it is the same compound and no other drug.
    response = edited(lambda r: r[r.DRUG_ID.isin(["1", "2"])].assign(DRUG_NAME="same"))
    results = run(response=response)
    assert results.baselines.baseline.tolist() == ["training_mean"] * 2
    assert results.trials[["within_tissue_pearson", "n_external"]].isna().all().all()
    assert results.best_vs_baselines.tissue_mean_mse.isna().tolist() == [True] * 2


def test_a_tissue_column_of_the_response_file_serves_without_being_a_feature(
    run, both, edited, simulation
):
    response = edited(lambda r: r.assign(TCGA_DESC=r.COSMIC_ID.map(simulation.tissues)))
    by_column, by_file = run(response=response), run("file", tissues=both["tissues"])
    assert "tissue" not in by_column.manifest.hashes
    assert by_column.trials.within_tissue_pearson.notna().all()
    assert_same_tables(by_column.folder, by_file.folder)
    with pytest.raises(gridrun.InputError, match="differs in tissue names"):
        run(response=edited(lambda r: r.assign(TCGA_DESC=r.COSMIC_ID.str[-1])))


def test_baselines_outlive_a_grid_that_is_narrowed_or_extended(run, both):
    run(grid=ONE | {"drugs": 1}, split={"repeats": 2}, **both)
    run(grid=ONE | {"drugs": 2}, split={"repeats": 2}, **both)
    pieced = gridrun.resume(run(grid=ONE | {"drugs": 2}, **both).folder, quiet=True)
    order = "FROM baselines ORDER BY ALL"
    assert pieced.query(order).equals(run("whole", {"repeats": 2}, **both).query(order))


def test_tissues_that_come_later_give_earlier_drugs_their_tissue_mean(run, both):
    run(grid=ONE | {"drugs": 1})
    view = run(grid=ONE | {"drugs": 2}, tissues=both["tissues"]).best_vs_baselines
    assert view.tissue_mean_mse.notna().tolist() == [True, True]
    assert view.within_tissue_pearson.notna().tolist() == [False, True]


def test_a_second_screen_cannot_be_added_changed_or_removed_later(run, both):
    run("without")
    with pytest.raises(gridrun.InputError, match=r"use of data\.external_response was false"):
        run("without", **both)
    run(**both)
    with pytest.raises(gridrun.InputError, match=r"use of data\.external_response was true"):
        run(tissues=both["tissues"])
    with pytest.raises(gridrun.InputError, match="differs in external_response"):
        run(**both, external_drugs={1: 3})


@pytest.mark.parametrize("scrambled", ["all lines", "training lines"])
def test_the_second_screen_reaches_nothing_but_its_own_score(data, both, scrambled):
    experiment = parse_experiment({"data": data | both, "grid": ONE | {"drugs": 1}})
    panel = load_panel(experiment.data)
    clean = make_plan(experiment, panel)
    noise = np.random.default_rng(0).normal(size=len(panel.cell_lines))
    if scrambled == "training lines":
        noise[clean.study.split("1", 0).held(TEST)] = 0
    external = {drug: list(values + noise) for drug, values in panel.external_responses.items()}
    plans = clean, make_plan(experiment, replace(panel, external=external))
    before, after = (run_trial(plan.study, *plan.models, LocalFits()) for plan in plans)
    changed = {
        column
        for table in before
        for column in before[table].keys() - {"seconds"}
        if not pd.Series(before[table][column]).equals(pd.Series(after[table][column]))
    }
    assert changed == ({"external_pearson"} if scrambled == "all lines" else set())
    assert "external_response" not in clean.study.knowledge["correlation"].annotations
