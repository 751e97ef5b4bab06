"""The learners on all genes, on the real GDSC2 screen."""

import pytest

import gridrun

pytestmark = pytest.mark.usefixtures("without_ray")
DRUGS = ["Camptothecin", "Venetoclax", "Trametinib", "Nutlin-3a (-)", "Afatinib", "Cisplatin"]


def test_the_ensemble_beats_ridge_which_beats_pca_with_the_elastic_net(real_data, tmp_path):
    experiment = {
        "data": {
            "expression": real_data / "data/gdsc/Cell_line_RMA_proc_basalExp.subset.txt.gz",
            "response": real_data / "data/gdsc/GDSC2_25Feb20_ln_ic50.csv.gz",
        },
        "grid": [
            {"drugs": DRUGS, "reducers": "genome_wide", "learners": ["ridge", "ensemble"]},
            {"drugs": DRUGS, "reducers": "pca", "k": [25, 100, 300], "learners": "elastic_net"},
        ],
        "split": {"folds": 2},
    }
    trials = gridrun.run(experiment, tmp_path / "run", quiet=True).trials
    best = trials.sort_values("cv_mse").drop_duplicates(["drug_id", "learner"])
    errors = best.pivot(index="drug_id", columns="learner", values="test_mse")
    ratios = errors.div(errors.elastic_net, axis="index").mean()
    assert len(errors) == len(DRUGS)
    assert ratios.ensemble < 0.95
    assert ratios.ensemble < ratios.ridge < 1
