import pandas as pd
import pytest

import gridrun
from gridrun.errors import InputError
from gridrun.experiment import parse_experiment, read_experiment
from tests.support import GRID, ROOT, write_experiment


def planned(data, tmp_path, grid, **sections):
    return gridrun.dry_run(
        {"data": data, "grid": grid, **sections}, tmp_path / "run", timed=False, quiet=True
    )


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("serach.method=grid", ["'serach'", "'search'"]),
        ("split.fold=3", ["'fold'", "'folds'"]),
        ("k=5", ["unknown key 'k'", "Did you mean 'grid.k'"]),
        ("search.method=gird", ["'gird'", "Did you mean 'grid'"]),
        ("grid.reducers=[varianse]", ["'varianse'", "'variance'"]),
        ("grid.learners=[elasticnet]", ["'elasticnet'", "'elastic_net'"]),
        ("grid.learners=[{elastic_net: {lamda: 1}}]", ["'lamda'", "'lambda'"]),
        ("grid.learners=[{elastic_net: {alpha: 2}}]", ["alpha is 2", "less than or equal to 1"]),
        ("grid.learners=[{elastic_net: {alpha: {low: 1, high: 0}}}]", ["low below high"]),
        ("grid.learners=[boosting, {boosting: {trees: 3}}]", ["'boosting' is defined in two"]),
        ("grid.drugs=[Simudrag-1]", ["'Simudrag-1'", "'Simudrug-1'"]),
        ("grid.drugs={min_line: 3}", ["'min_line'", "'min_lines'"]),
        ("grid.drugs={min_lines: 9000}", ["no drug has 9000 lines"]),
        ("grid.k=[0]", ["grid.k", "0 is not a feature count"]),
        ("grid.k=[1..1000000000]", ["grid.k", "limit"]),
        ("grid.k=1:25", ["'1:25' is not a range", "1..25"]),
        ("grid.learners={boosting: {splits: 1:5}}", ["'1:5' is not a range"]),
        ("grid.learners={elastic_net: {alpha: true}}", ["should be a number"]),
        ("grid.learners={random_forest: {ntree_limit: 5}}", ["The choices are", "mtry"]),
        ("grid.learners.boosting.trees=5", ["'boosting' is not among"]),
        ("grid.k=[]", ["grid.k", "nothing is listed"]),
        ("split.test_fraction=1.5", ["split.test_fraction is 1.5"]),
        ("split={file: s.csv, repeats: 2}", ["leave out `repeats`"]),
        ("data.expression=experiment.yml", ["experiment.yml", "experiment.yaml"]),
        ("grid.reducers=pasl", ["pasl", "data.pathways"]),
        ("grid.reducers=intogen", ["intogen", "data.drivers"]),
        ("grid.reducers={pca: {types: mutation}}", ["data.mutations"]),
        ("grid.learners=multi_omics_net", ["correlation picks features for each drug"]),
        ("split.seed", ["KEY=VALUE"]),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(cli, data, tmp_path, override, words):
    experiment = write_experiment(tmp_path, data)
    status, out, error = cli("run", experiment, "--out", tmp_path / "run", "--set", override)
    assert (status, out, len(error.splitlines())) == (2, "", 1)
    assert all(word in error for word in words), error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs the keys"),
        ("data: [", "not valid YAML"),
        ("grid: 1\ngrid: 2", "line 2.*'grid' is given twice"),
        ("data: {expression: a, response: b}", "grid is missing"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "e.yaml").write_text(text)
    with pytest.raises(InputError, match=f"e.yaml.*{message}"):
        read_experiment(tmp_path / "e.yaml")


def test_an_experiment_survives_its_own_dump(data):
    learners = [{"l": {"use": "elastic_net", "lambda": {"low": "1e-3", "high": 1, "log": True}}}]
    grid = GRID | {"k": ["all", "1..3", "10..30 by 10", 2], "learners": learners}
    experiment = parse_experiment({"data": data, "grid": grid})
    assert experiment.grid[0].k == [1, 2, 3, 10, 20, 30, None]
    assert parse_experiment(experiment.model_dump(mode="json")) == experiment


@pytest.mark.parametrize(("widths", "n_values"), [([8, 4], 1), ([[8, 4], [8]], 2)])
def test_an_option_that_is_a_list_is_searched_as_a_list_of_lists(data, widths, n_values):
    grid = GRID | {"learners": {"multi_omics_net": {"widths": widths}}}
    [learner] = parse_experiment({"data": data, "grid": grid}).learners.values()
    assert [8, 4] in learner.options["widths"]
    assert len(learner.options["widths"]) == n_values


def test_overrides_reach_one_block_and_one_learner(data):
    overrides = ["grid.0.k=[010]", "grid.learners.boosting.trees=2..4", "split="]
    grid = GRID | {"learners": ["elastic_net", {"boosting": {"splits": 2}}]}
    experiment = parse_experiment({"data": data, "grid": grid}, overrides)
    assert experiment.grid[0].k == [10]
    assert {label: entry.options for label, entry in experiment.learners.items()} == {
        "elastic_net": {},
        "boosting": {"splits": [2], "trees": [2, 3, 4]},
    }


def test_an_override_may_have_a_number_as_a_key(data):
    content = {"data": data | {"external_response": data["response"]}, "grid": GRID}
    overrides = ["data.external_drugs.1003=135", "data.external_drugs.7=8"]
    assert parse_experiment(content, overrides).data.external_drugs == {"1003": "135", "7": "8"}
    with pytest.raises(InputError, match="item 1 of grid, whose last is 0"):
        parse_experiment(content, ["grid.1.k=5"])


def test_an_override_reaches_a_learner_in_those_blocks_that_have_it(data):
    content = {"data": data, "grid": [GRID, *[GRID | {"learners": "boosting"}] * 2]}
    experiment = parse_experiment(content, ["grid.learners.boosting.trees=5"])
    assert [block.learners[0].options for block in experiment.grid] == [{}, *[{"trees": [5]}] * 2]
    with pytest.raises(InputError, match="Did you mean 'boosting'"):
        parse_experiment(content, ["grid.learners.bosting.trees=5"])


def test_blocks_are_united_and_drugs_are_found_by_id_or_name(data, tmp_path):
    blocks = [GRID | {"drugs": [1.0, "simudrug-2"]}, GRID | {"drugs": "2", "k": [5, 6]}]
    trials = planned(data, tmp_path, blocks)
    assert trials.groupby("drug_id").size().to_dict() == {"1": 4, "2": 6}


def test_top_keeps_the_drugs_with_the_most_lines(data, tmp_path, simulation):
    trials = planned(data, tmp_path, GRID | {"drugs": {"top": 2}})
    assert set(trials.drug_id) == set(simulation.ln_ic50.count().nlargest(2).index)


def test_the_papers_grids_have_their_published_sizes(data, tmp_path):
    learners = ["elastic_net", "random_forest", "boosting", "neural_net"]
    grid = {"drugs": 1, "reducers": "variance", "k": 25, "learners": learners}
    trials = planned(data, tmp_path, grid, search={"method": "grid"})
    assert (trials.models // 5).tolist() == [220, 13, 100, 12]


def test_what_cannot_exist_is_known_beforehand(data, tmp_path):
    response = pd.read_csv(data["response"])
    few = response.groupby("DRUG_ID").cumcount() < response.DRUG_ID.map({1: 999, 2: 1, 3: 4})
    response.assign(LN_IC50=response.LN_IC50.where(few)).to_csv(tmp_path / "r.csv", index=False)
    forest = {"random_forest": {"mtry": [3, 200]}}
    grid = {"drugs": "all", "reducers": "pca", "k": [2, 3, 90], "learners": forest}
    trials = planned(data | {"response": str(tmp_path / "r.csv")}, tmp_path, grid)
    reasons = trials.set_index(["drug_id", "k"]).skipped
    assert "mtry is at least 3" in reasons["1", 2]
    assert pd.isna(reasons["1", 3])
    assert "above the 75 features that pca gives" in reasons["1", 90]
    assert all("too few measured lines" in reasons[drug, 3] for drug in "234")


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.name)
def test_the_shipped_experiments_are_valid(path):
    assert read_experiment(path).grid
