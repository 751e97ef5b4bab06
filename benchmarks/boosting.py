"""Boosting beside gbm: the published 5 x 20 grid on five real folds, on one core.

Run as `python -m benchmarks.boosting`; `--help` lists the choices.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from statistics import geometric_mean

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds, real_folds, run_r
from benchmarks.elastic_net import best_cv_mse, fold_tables
from gridrun.learners.boosting import Boosting


def compare(drug_id: str, reducer: str, ks: Sequence[int]) -> pd.DataFrame:
    tables = fold_tables(real_folds(drug_id, reducer, max(ks))[:5])
    rows = {}
    for k, gbm in run_r("boosting.R", tables, ",".join(map(str, ks))).set_index("k").iterrows():
        search = partial(best_cv_mse, Boosting(random_state=0), real_folds(drug_id, reducer, k)[:5])
        rows[k] = {
            "cv_mse_gap_percent": 100 * (search() / gbm["cv_mse"] - 1),
            "gbm_ms": 1000 * gbm["seconds"],
            "gridrun_ms": 1000 * cpu_seconds(search),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")
    return table.assign(speed_up=table["gbm_ms"] / table["gridrun_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drug", default="1003")
    parser.add_argument("--reducer", default="correlation")
    parser.add_argument("--k", nargs="+", type=int, default=[5, 25, 100, 500])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        table = compare(arguments.drug, arguments.reducer, arguments.k)
    print(table.round(2).to_string())
    print(f"Geometric mean speed-up: {geometric_mean(table['speed_up']):.1f}")


if __name__ == "__main__":
    main()
