"""Test error of the learners on all genes, over that of PCA with the elastic net, on real GDSC2.

    python -m benchmarks.ensemble [--seeds 1 2 3] [--omics] [--out FILE.csv]

The drugs are the 179 with at least 600 lines. The rival runs each of the paper's 31 k with the
default search, and each drug takes the k with the lowest cv_mse. `--omics` adds mutations, copy
number and tissue, and keeps every method to the lines that have them. Trials run in this process.
The ensemble was designed on split seed 0, so that seed flatters it.
"""

import argparse
import time
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import PAPER_K, gdsc2_files, real_data
from gridrun.data.loading import load_panel
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan

RIVAL = "pca + elastic_net"
SCORES = ["drug", "cv_mse", "test_mse", "baseline_mse", "test_pearson"]
EXPRESSION = {"genome_wide": {"types": "expression"}}


def best_trials(data: dict[str, str], seed: int, **block: Any) -> pd.DataFrame:
    """Each drug's trial with the lowest cv_mse, with the CPU time of the whole block."""
    grid = {"drugs": {"min_lines": 600}, **block}
    experiment = parse_experiment({"data": data, "grid": grid, "split": {"seed": seed}})
    plan, shared = make_plan(experiment, load_panel(experiment.data)), LocalFits()
    started, rows = time.process_time(), []
    for key in plan.models:
        trial = run_trial(plan.study, key, shared)["trials"]
        rows.append({"drug_id": key.drug_id} | {name: trial[name][0] for name in SCORES})
    best = pd.DataFrame(rows).sort_values("cv_mse", kind="stable").drop_duplicates("drug_id")
    return best.assign(
        seed=seed, lines=len(plan.study.panel.cell_lines), cpu_seconds=time.process_time() - started
    )


def compare(seeds: list[int], omics: bool) -> pd.DataFrame:
    data = gdsc2_files()
    blocks = {RIVAL: {"reducers": "pca", "k": PAPER_K, "learners": "elastic_net"}}
    for learner in ["ensemble"] if omics else ["ridge", "kernel_ridge", "ensemble"]:
        blocks[learner] = {"reducers": EXPRESSION, "learners": learner}
    if omics:
        features = str(real_data() / "data/gdsc/genomic_features_v17.csv.gz")
        data |= dict.fromkeys(["mutations", "copy_number", "tissues"], features)
        blocks["ensemble, all types"] = {"reducers": "genome_wide", "learners": "ensemble"}
    trials = pd.concat(
        best_trials(data, seed, **block).assign(method=method)
        for seed in seeds
        for method, block in blocks.items()
    )
    rival = trials.loc[trials.method == RIVAL, ["seed", "drug_id", "test_mse"]]
    return trials.merge(rival.rename(columns={"test_mse": "rival_mse"}))


def summary(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Over drugs, after averaging each drug's scores within the group."""
    drugs = trials.groupby([*by, "drug_id"], sort=False).mean(numeric_only=True)
    return drugs.groupby(by, sort=False).apply(
        lambda rows: pd.Series(
            {
                "drugs": len(rows),
                "lines": rows.lines.mean(),
                "ratio_of_means": rows.test_mse.mean() / rows.rival_mse.mean(),
                "mean_ratio": (rows.test_mse / rows.rival_mse).mean(),
                "better": (rows.test_mse < rows.rival_mse).mean(),
                "over_baseline": (rows.test_mse / rows.baseline_mse).mean(),
                "pearson": rows.test_pearson.mean(),
                "cv_over_test": rows.cv_mse.mean() / rows.test_mse.mean(),
                "cpu_seconds": rows.cpu_seconds.mean(),
            }
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--omics", action="store_true")
    parser.add_argument("--out", help="a CSV file for each drug's scores")
    options = parser.parse_args()
    with threadpool_limits(1):
        trials = compare(options.seeds, options.omics)
    if options.out:
        trials.to_csv(options.out, index=False)
    for by in (["method", "seed"], ["method"]):
        print(summary(trials, by).round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
