"""The real GDSC2 screen, against R's results on a fixed split and against known biology."""

import pandas as pd
import pytest

import gridrun

pytestmark = pytest.mark.usefixtures("without_ray")
REDUCERS = ["variance", "correlation", "pca"]


@pytest.fixture
def run(real_data, tmp_path):
    def run(**grid):
        experiment = {
            "data": {
                "expression": real_data / "data/gdsc/Cell_line_RMA_proc_basalExp.subset.txt.gz",
                "response": real_data / "data/gdsc/GDSC2_25Feb20_ln_ic50.csv.gz",
            },
            "grid": grid,
            "split": {"file": real_data / "reference/split.csv"},
            "search": {"method": "grid"},
        }
        return gridrun.run(experiment, tmp_path / "run", quiet=True)

    return run


@pytest.fixture
def beside_r(run, real_data):
    def beside_r(learner, options=None):
        r = pd.read_csv(real_data / "reference/r_reference.csv", dtype={"drug_id": str})
        r = r[r.learner == learner]
        grid = {"drugs": r.drug_id.unique().tolist(), "k": r.k.unique().tolist()}
        trials = run(**grid, reducers=REDUCERS, learners={learner: options}).trials
        both = trials.merge(r, on=["drug_id", "reducer", "k"], suffixes=("", "_r"))
        assert len(both) == len(r) > 0
        return both

    return beside_r


def test_the_elastic_net_agrees_with_glmnet(beside_r):
    both = beside_r("elastic_net")
    assert both.cv_mse.tolist() == pytest.approx(both.cv_mse_r.tolist(), rel=0.001)
    assert both.baseline_mse.tolist() == pytest.approx(both.baseline_mse_r.tolist())
    assert (both.n_train == both.n_train_r).all()
    assert (both.n_test == both.n_test_r).all()


def test_the_forest_agrees_with_ranger(beside_r):
    both = beside_r("random_forest", {"mtry": 5, "trees": 500})
    assert both.test_mse.mean() == pytest.approx(both.test_mse_r.mean(), rel=0.01)


def test_boosting_agrees_with_gbm(beside_r):
    both = beside_r("boosting", {"splits": 3, "trees": 20})
    assert both.test_mse.mean() == pytest.approx(both.test_mse_r.mean(), rel=0.02)


def test_known_markers_are_in_the_top_25(run):
    drugs = {"Camptothecin": "SLFN11", "Venetoclax": "BCL2"}
    results = run(drugs=list(drugs), reducers=["correlation", "mrmr"], k=25, learners="elastic_net")
    top = results.query("FROM features JOIN drugs USING (drug_id)").groupby(["drug", "reducer"])
    assert len(top) == 4
    assert all(drugs[drug] in set(rows.feature) for (drug, _), rows in top)
