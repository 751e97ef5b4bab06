"""Situations that have tripped up users of similar tools, from the files to the tables."""

import pandas as pd
import pytest

import gridrun
from gridrun.learners import LEARNERS
from tests.support import GRID, assert_same_tables

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def run(tmp_path, simulation):
    """Runs on the simulated screen, with other expression or responses if given."""

    def run(out="run", expression=simulation.expression, response=None, **grid):
        data = simulation.write(tmp_path)
        data = {key: tmp_path / data[key] for key in ("expression", "response")}
        expression.to_csv(data["expression"], sep="\t", index_label="cell_line")
        if response:
            response(pd.read_csv(data["response"])).to_csv(data["response"], index=False)
        return gridrun.run({"data": data, "grid": GRID | grid}, tmp_path / out, quiet=True)

    return run


def test_reversed_gene_columns_choose_the_same_genes(run, simulation):
    reducers = ["random", "variance", "correlation"]
    reversed_ = run("reversed", simulation.expression.iloc[::-1, ::-1], reducers=reducers)
    assert_same_tables(reversed_.folder, run(reducers=reducers).folder)


def test_awkward_feature_names_survive_every_learner(run, simulation):
    names = ["chr1:100-200", "a,b", "x[1]"]
    expression = simulation.expression[simulation.markers["1"]].set_axis(names, axis=1)
    results = run(expression=expression, drugs=1, reducers="variance", k=3, learners=[*LEARNERS])
    assert set(results.trials.learner) == set(LEARNERS)
    assert set(results.features.feature) == set(results.importances.feature) == set(names)


def test_a_name_that_two_drugs_share_selects_both(run):
    results = run(response=lambda r: r.replace("Simudrug-3", "Simudrug-1"), drugs="Simudrug-1")
    assert results.best[["drug_id", "drug"]].to_numpy().tolist() == [
        ["1", "Simudrug-1"],
        ["3", "Simudrug-1"],
    ]
    assert results.best.baseline_mse.nunique() == 2


def test_one_small_tissue_is_skipped_with_the_reason_and_has_no_score(run, simulation):
    lines = simulation.tissues.index[simulation.tissues == "sim_tissue_1"][:8]
    results = run(expression=simulation.expression.loc[lines], k=50)
    assert results.trials.empty
    assert results.failures.message.str.startswith("too few measured lines").tolist() == [True] * 4


@pytest.mark.parametrize(
    ("learner", "option", "values"),
    [
        ("elastic_net", "alpha", [0, 1]),
        ("elastic_net", "lambda", [0.01, 1]),
        ("elastic_net", "convention", ["glmnet", "sklearn"]),
        ("elastic_net", "tol", [1e-8, 0.1]),
        ("neural_net", "layers", [1, 2]),
        ("neural_net", "activation", ["elu", "tanh"]),
        ("neural_net", "dropout", [0, 0.3]),
        ("neural_net", "width", [8, "k"]),
        ("neural_net", "standardise", [False, True]),
        ("neural_net", "learning_rate", [0.001, 0.01]),
        ("neural_net", "penalty", [0, 0.1]),
        ("neural_net", "stop_on_penalty", [False, True]),
        ("neural_net", "batch_size", [16, 64]),
        ("neural_net", "max_epochs", [2, 20]),
        ("neural_net", "patience", [1, 20]),
        ("neural_net", "min_gain", [0, 0.2]),
        ("neural_net", "validation_fraction", [0.1, 0.3]),
        ("neural_net", "initial_bias", [0, 0.5]),
        ("multi_omics_net", "encoder", ["correlation", "pca"]),
        ("multi_omics_net", "embedding", [2, 4]),
        ("multi_omics_net", "widths", [[4], [8]]),
        ("multi_omics_net", "head_widths", [[4], [8]]),
        ("multi_omics_net", "standardise", [False, True]),
        ("multi_omics_net", "pretraining_epochs", [0, 2]),
        ("multi_omics_net", "pretraining_batch_size", [16, 64]),
        ("multi_omics_net", "learning_rate", [0.001, 0.01]),
        ("multi_omics_net", "batch_size", [16, 64]),
        ("multi_omics_net", "max_epochs", [1, 5]),
        ("multi_omics_net", "validation_fraction", [0.1, 0.3]),
    ],
)
def test_two_values_of_a_hyperparameter_give_two_fits(run, learner, option, values):
    fixed = {
        "elastic_net": {"alpha": 0.5, "lambda": 0.1},
        "neural_net": {"layers": 1, "activation": "elu", "dropout": 0.1, "max_epochs": 60},
        "multi_omics_net": {"widths": [8], "pretraining_epochs": 2, "max_epochs": 3},
    }
    learners = {learner: fixed[learner] | {option: values}}
    candidates = run(drugs=1, reducers="variance", k=20, learners=learners).candidates
    assert candidates.cv_mse.nunique() == 2
