"""The reducers of Koras et al. in whole trials, on what the simulation plants."""

import json

import numpy as np
import pytest

from gridrun.data.loading import load_panel
from gridrun.errors import InputError
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
from gridrun.experiment.plan import make_plan
from gridrun.experiment.reading import parse_experiment, read_experiment
from tests.support import ROOT, write_experiment

KNOWLEDGE_DRIVEN = ["targets", "pathway_genes", "targets_signatures", "pathway_signatures"]


def planned(data, drug_id, reducer, k="all"):
    grid = {"drugs": drug_id, "reducers": [reducer], "k": k, "learners": "elastic_net"}
    experiment = parse_experiment({"data": data, "grid": grid, "split": {"folds": 3}})
    return make_plan(experiment, load_panel(experiment.data))


def trial(*arguments):
    plan = planned(*arguments)
    [key] = plan.models
    return run_trial(plan.study, key, LocalFits())


@pytest.mark.parametrize("reducer", KNOWLEDGE_DRIVEN)
def test_the_planted_mutation_is_found(reducer, simulation, all_data):
    drug_id = simulation.mutation_drug
    rows = trial(all_data, drug_id, reducer)
    used = rows["importances"]
    mutation = used["feature"].index(f"{simulation.targets[drug_id]}_mut")
    assert used["type"][mutation] == "mutation"
    assert mutation == np.argmin(
        np.where(np.array(used["type"]) == "mutation", used["importance"], 0)
    )
    assert used["importance"][mutation] < -0.3
    assert ("signature" in rows["features"]["type"]) == ("signatures" in reducer)
    assert (set(simulation.markers[drug_id]) <= set(used["feature"])) == ("pathway" in reducer)


@pytest.mark.parametrize("reducer", KNOWLEDGE_DRIVEN)
def test_a_drug_without_a_target_is_skipped_until_an_alias_names_one(reducer, simulation, all_data):
    drug_id = simulation.untargeted_drug
    text = simulation.targets[drug_id]
    plan = planned(all_data, drug_id, reducer)
    assert list(plan.skipped.values()) == [f"no usable target: {text!r} names no gene in the data"]
    assert f"{reducer}: no gene in the data matches the targets {text!r}" in plan.notes[-1]

    marker = simulation.markers[drug_id][0]
    rows = trial(all_data, drug_id, {reducer: {"aliases": {text: [marker]}}})
    assert rows["features"]["feature"][0] == marker


@pytest.mark.usefixtures("without_ray")
def test_a_run_prints_and_keeps_the_unmatched_targets(simulation, all_data, cli, tmp_path):
    grid = {"drugs": "all", "reducers": ["targets", "pathway_genes"], "learners": "elastic_net"}
    path = write_experiment(tmp_path, all_data, grid=grid)
    status, _, messages = cli("run", path, "--out", tmp_path / "run")
    note = "targets, pathway_genes: no gene in the data matches the targets 'Simulated cytotoxic"
    assert status == 0
    assert note in " ".join(messages.split())
    assert note in (tmp_path / "run" / "manifest.json").read_text()


@pytest.mark.parametrize("missing", ["segments", "pathways", "signatures"])
def test_a_missing_file_is_refused_before_the_run(missing, all_data):
    with pytest.raises(InputError, match=rf"et data\.{missing}"):
        planned({key: all_data[key] for key in all_data if key != missing}, 1, "pathway_signatures")


def test_types_narrow_the_targets_features(simulation, all_data):
    rows = trial(all_data, 1, {"targets": {"types": ["mutation"]}})
    assert rows["features"]["feature"] == [f"{simulation.targets['1']}_mut"]


@pytest.mark.parametrize(
    ("reducer", "k"),
    [
        ({"stability": {"halves": 20, "alphas": [0.1, 0.3]}}, 3),
        # On these lines any forest, scikit-learn's too, ranks the weakest marker fourth.
        ({"forest_importance": {"trees": 200}}, 4),
    ],
)
def test_rankings_put_the_planted_markers_first(reducer, k, simulation, data):
    assert set(trial(data, 2, reducer, k)["features"]["feature"]) >= set(simulation.markers["2"])


def test_cross_validation_picks_a_stability_cutoff(simulation, data):
    rows = trial(data, 2, {"stability": {"halves": 20, "alphas": 0.1, "cutoffs": [0, 0.8, 1]}})
    # No gene is above 1, so that cut-off is dropped.
    assert {json.loads(params)["cutoff"] for params in rows["candidates"]["params"]} == {0, 0.8}
    best = np.argmin(rows["candidates"]["cv_mse"])
    assert rows["trials"]["params"] == [rows["candidates"]["params"][best]]

    strict = trial(data, 2, {"stability": {"halves": 20, "alphas": 0.1, "cutoffs": 0.8}})
    assert set(simulation.markers["2"]) <= set(strict["features"]["feature"])
    assert strict["trials"]["n_features"][0] < 10


@pytest.mark.parametrize("name", ["koras2020.yaml", "koras2020-laptop.yaml"])
def test_the_papers_files_hold_its_twelve_models(name):
    experiment = read_experiment(ROOT / "experiments" / name)
    models = {(r.use, m.use) for b in experiment.grid for r in b.reducers for m in b.learners}
    assert len(models) == 12
    assert parse_experiment(experiment.model_dump(mode="json")) == experiment
