"""The elastic net beside glmnet: the published 11 x 20 grid on five real folds, on one core.

Run as `python -m benchmarks.elastic_net`; `--help` lists the choices.
"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import PAPER_K, cpu_seconds, real_folds, run_r
from gridrun.learners.base import Fold, Learner
from gridrun.learners.elastic_net import ElasticNet
from gridrun.learners.space import Problem

DEFAULT_THRESH = 1e-7


def fold_tables(folds: Sequence[tuple[Fold, np.ndarray]]) -> dict[str, np.ndarray]:
    """Tables fit1, held1, fit2, ... for R, each with the response as its first column."""
    tables = {}
    for number, (fold, y_held) in enumerate(folds, start=1):
        tables[f"fit{number}"] = np.column_stack([fold.y_fit, fold.X_fit])
        tables[f"held{number}"] = np.column_stack([y_held, fold.X_held])
    return tables


def glmnet_results(
    drug_id: str, reducer: str, ks: Sequence[int], thresh: float = DEFAULT_THRESH
) -> pd.DataFrame:
    """For each k but 1, which glmnet refuses: search_seconds, refit_seconds and the best cv_mse."""
    tables = fold_tables(real_folds(drug_id, reducer, max(ks)))
    listed = ",".join(str(k) for k in ks if k > 1)
    return run_r("elastic_net.R", tables, listed, thresh).set_index("k")


def glmnet_seconds(drug_id: str, reducer: str, ks: Sequence[int]) -> float:
    """glmnet's CPU seconds for the grid on five folds and the winner's refit, summed over `ks`."""
    results = glmnet_results(drug_id, reducer, ks)
    return float(results["search_seconds"].sum() + results["refit_seconds"].sum())


def best_cv_mse(learner: Learner, folds: Sequence[tuple[Fold, np.ndarray]]) -> float:
    """Score the published grid of a learner that has a path and one other dimension."""
    grid = learner.default_space(Problem(folds[0][0].X_fit.shape[1], 1.0, exhaustive=True))
    (other,) = grid.keys() - {learner.path}
    scorer = learner.scorer([fold for fold, _ in folds])
    errors = [
        [
            np.mean((scorer.predict_fold(grid | {other: value}, index) - y_held) ** 2, axis=1)
            for index, (_, y_held) in enumerate(folds)
        ]
        for value in grid[other]
    ]
    return float(np.mean(errors, axis=1).min())


def compare(drug_id: str, reducer: str, ks: Sequence[int], thresh: float) -> pd.DataFrame:
    rows = {}
    for k, glmnet in glmnet_results(drug_id, reducer, ks, thresh).iterrows():
        search = partial(best_cv_mse, ElasticNet(), real_folds(drug_id, reducer, k)[:5])
        rows[k] = {
            "cv_mse_gap_percent": 100 * (search() / glmnet["cv_mse"] - 1),
            "glmnet_ms": 1000 * glmnet["search_seconds"],
            "gridrun_ms": 1000 * cpu_seconds(search),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")
    table.loc["sum"] = table[["glmnet_ms", "gridrun_ms"]].sum()
    return table.assign(speed_up=table["glmnet_ms"] / table["gridrun_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drug", default="1003")
    parser.add_argument("--reducers", nargs="+", default=["variance", "correlation", "pca"])
    parser.add_argument("--k", nargs="+", type=int, default=PAPER_K)
    parser.add_argument(
        "--thresh", type=float, default=DEFAULT_THRESH, help="glmnet's; 1e-11 checks the accuracy"
    )
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for reducer in arguments.reducers:
            table = compare(arguments.drug, reducer, arguments.k, arguments.thresh)
            print(f"\n{reducer}\n{table.round(4).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
