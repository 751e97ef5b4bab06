"""Small tables and run folders for the tests of the analyses, the report and the notebooks."""

from functools import cache

import pandas as pd
import pytest

import gridrun
from tests.support import run_in_process


@cache
def demo_run(base):
    """The demo, run once for all tests under `base`. Nothing may change it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridrun.sweep.driver.run_trials", run_in_process)
        return gridrun.demo(base / "demo", quiet=True).folder


def trials(columns, *rows):
    """A table like `Run.trials`, with plain values in the columns that are not given."""
    table = pd.DataFrame(rows, columns=columns.split())
    plain = {"drug_id": "A", "reducer": "pca", "k": 5, "learner": "net", "repeat": 0, "cv_mse": 1.0}
    plain |= {
        "test_mse": 1.0,
        "baseline_mse": 2.0,
        "test_pearson": 0.5,
        "n_train": 80,
        "n_test": 20,
    }
    table = table.assign(**{name: value for name, value in plain.items() if name not in table})
    return table.astype({"k": "Int64"}).assign(
        drug=table.drug_id,
        trial_id=[f"{i:03}" for i in range(len(table))],
        n_features=table.k.astype(float).fillna(1000),
        model=table.reducer + " + " + table.learner,
        mse_ratio=table.test_mse / table.baseline_mse,
        rel_rmse=(table.baseline_mse / table.test_mse) ** 0.5,
    )
