"""Ridge on all genes for the 179 GDSC2 drugs with 600 lines, beside a loop over RidgeCV.

    python -m benchmarks.ridge [--sample 6] [--no-ray]

Both sides score the same 20 penalties on the same five folds, refit the best and predict the test
lines, on one thread. RidgeCV runs on evenly spaced drugs and is scaled to all. It gets genes that
were standardised once, free of charge, on the training lines; gridrun does that in every fold. Its
leave-one-out mode, which cannot take folds, is timed too. Last comes `gridrun.run`, in wall time,
pinned to one core, with Ray's start-up and the parquet tables.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gridrun
from benchmarks.common import gdsc2_files
from gridrun.data.loading import load_panel
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.search import PATH_POINTS
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import Experiment, parse_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners.space import Range


def sklearn_trial(study: Study, Z: np.ndarray, key: TrialKey, folds: bool) -> float:
    """The test MSE."""
    screen = study.screen(key.drug_id, key.repeat)
    training, test = screen.split.fitting(TEST), screen.split.held(TEST)
    penalties = study.searching(key, Z.shape[1])[1]["penalty"]
    assert isinstance(penalties, Range)
    model = RidgeCV(
        penalties.points(PATH_POINTS),
        cv=PredefinedSplit(screen.split.parts[training]) if folds else None,
        scoring="neg_mean_squared_error" if folds else None,
    ).fit(Z[training], screen.y[training])
    return float(np.mean((model.predict(Z[test]) - screen.y[test]) ** 2))


def whole_run_seconds(experiment: Experiment) -> float:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        gridrun.run(experiment, Path(folder, "run"), cpus=1, quiet=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=6, help="drugs on which RidgeCV is timed")
    parser.add_argument("--no-ray", action="store_true")
    options = parser.parse_args()
    grid = {"drugs": {"min_lines": 600}, "reducers": "genome_wide", "learners": "ridge"}
    experiment = parse_experiment({"data": gdsc2_files(), "grid": grid})
    plan = make_plan(experiment, load_panel(experiment.data))
    study, keys, shared = plan.study, list(plan.models), LocalFits()
    sample = [keys[i] for i in np.linspace(0, len(keys) - 1, options.sample, dtype=int)]
    X, training = study.panel.matrix, study.split(keys[0].drug_id, 0).fitting(TEST)
    Z = StandardScaler().fit(X[training]).transform(X)

    with threadpool_limits(1):
        started = time.process_time()
        errors = {key: run_trial(study, key, shared)["trials"]["test_mse"][0] for key in keys}
        ours = time.process_time() - started
        print(f"gridrun, {len(keys)} trials on {X.shape[1]:,} genes: {ours:.2f} s")
        peers = {}
        for name, folds in {"the same folds": True, "leave-one-out": False}.items():
            started = time.process_time()
            ratios = [errors[key] / sklearn_trial(study, Z, key, folds) for key in sample]
            peers[name] = (time.process_time() - started) * len(keys) / len(sample)
            print(
                f"RidgeCV, {name}: {peers[name]:.1f} s, {peers[name] / ours:.1f}x; "
                f"our test MSE over its: {min(ratios):.4f} to {max(ratios):.4f}"
            )
    if not options.no_ray:
        whole = whole_run_seconds(experiment)
        print(f"gridrun.run: {whole:.1f} s of wall time, {peers['the same folds'] / whole:.1f}x")


if __name__ == "__main__":
    main()
