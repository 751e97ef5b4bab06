"""Whole sweeps on real data, in wall time: python -m benchmarks.sweeps [peer] [workers] [estimate]

peer      The same grid as a plain script of Tune, Optuna and scikit-learn, which fits each trial's
          reducer once per fold. Both have every CPU and 12 Optuna trials, and start Ray.
workers   Forests of over a second each, on one worker and on two. The control runs the same trial
          in one plain process and in two at once, which shows what the machine itself allows.
estimate  A dry run's estimate beside the CPU time of the sweep: wall time, less that of a sweep of
          one tiny trial, times the CPUs.
"""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import optuna
from ray import tune
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import ElasticNet
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gridrun
from benchmarks.common import gdsc2_files
from benchmarks.papers import EXPERIMENTS, local_data
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
from gridrun.sweep.api import prepare
from gridrun.sweep.connection import ray_session
from gridrun.sweep.progress import Progress

PEER_GRID = {
    "drugs": {"min_lines": 600, "top": 20},
    "reducers": ["correlation", "pca"],
    "k": [5, 25, 100],
    "learners": "elastic_net",
}
SLOW_GRID = {
    "drugs": {"min_lines": 600, "top": 100},
    "reducers": "variance",
    "k": 400,
    "learners": "random_forest",
}
ESTIMATED = {
    "eckhart2024-laptop": ["grid.drugs=[1047, 1372]"],
    "koras2020-laptop": ["grid.drugs=[1373, 277, 1008]"],
    "ensemble": ["grid.drugs={min_lines: 600, top: 30}"],
}


def sweep(experiment: Any, **options: Any) -> tuple[float, Any]:
    """The wall time, and the `trials` table."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        results = gridrun.run(experiment, out, quiet=True, **options)
        return time.perf_counter() - started, results.trials


def plain_trial(config: dict[str, Any], X: np.ndarray, responses: dict, parts: np.ndarray) -> dict:
    y, rounds = responses[config["drug"]], []
    for held in (1, 2, 3, 4, 5, 0):
        fit, score = (parts > 0) & (parts != held) & ~np.isnan(y), (parts == held) & ~np.isnan(y)
        steps = {
            "pca": [StandardScaler(), PCA(config["k"], random_state=0)],
            "correlation": [SelectKBest(f_regression, k=config["k"])],
        }
        reducer = make_pipeline(*steps[config["reducer"]], StandardScaler())
        rounds.append(
            (reducer.fit_transform(X[fit], y[fit]), y[fit], reducer.transform(X[score]), y[score])
        )

    def error(params: dict[str, float], some: Sequence[Any]) -> float:
        models = ((ElasticNet(**params).fit(A, a), B, b) for A, a, B, b in some)
        return float(np.mean([np.mean((model.predict(B) - b) ** 2) for model, B, b in models]))

    def objective(trial: optuna.Trial) -> float:
        trial.suggest_float("alpha", 0.001, 10, log=True), trial.suggest_float("l1_ratio", 0, 1)
        return error(trial.params, rounds[:-1])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=12)
    return {"test_mse": error(study.best_params, rounds[-1:])}


def peer() -> None:
    experiment = {"data": gdsc2_files(), "grid": PEER_GRID}
    study = prepare(experiment, (), Progress(quiet=True)).study
    ours, trials = sweep(experiment)
    drugs = trials.drug_id.unique().tolist()
    space = {"drug": drugs, "reducer": PEER_GRID["reducers"], "k": PEER_GRID["k"]}
    started = time.perf_counter()
    with ray_session(None, None), tempfile.TemporaryDirectory() as storage:
        trainable = tune.with_parameters(
            plain_trial,
            X=study.panel.matrix,
            responses={drug: study.panel.response(drug) for drug in drugs},
            parts=study.split(drugs[0], 0).parts,
        )
        results = tune.Tuner(
            trainable,
            param_space={name: tune.grid_search(values) for name, values in space.items()},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        mse = np.mean([result.metrics["test_mse"] for result in results])
    theirs = time.perf_counter() - started
    print(
        f"{len(trials)} trials: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x, "
        f"at {trials.test_mse.mean() / mse:.3f} of the script's mean test MSE"
    )


def _repeat_a_trial(experiment: Any) -> float:
    plan, shared = prepare(experiment, (), Progress(quiet=True)), LocalFits()
    with threadpool_limits(1):
        rows = [run_trial(plan.study, plan.keys[0], shared) for _ in range(9)]
    return sum(row["trials"]["seconds"][0] for row in rows[1:])


def workers() -> None:
    experiment = {"data": gdsc2_files(), "grid": SLOW_GRID}
    (one, trials), (two, _) = sweep(experiment, cpus=1), sweep(experiment, cpus=2)
    with ProcessPoolExecutor(2) as pool:
        alone = pool.submit(_repeat_a_trial, experiment).result()
        together = np.mean(list(pool.map(_repeat_a_trial, [experiment] * 2)))
    print(
        f"{len(trials)} trials of {trials.seconds.mean():.1f} s: {one:.0f} s on one worker and "
        f"{two:.0f} s on two, {one / two:.2f}x; "
        f"two plain processes give {2 * alone / together:.2f}x"
    )


def estimate() -> None:
    tiny = {"drugs": 1047, "reducers": "variance", "k": 1, "learners": "elastic_net"}
    start_up, _ = sweep({"data": gdsc2_files(), "grid": tiny})
    for name, changes in ESTIMATED.items():
        path, overrides = EXPERIMENTS / f"{name}.yaml", local_data(name) + changes
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            expected = gridrun.dry_run(path, out, overrides=overrides, quiet=True).seconds.sum()
            took = time.perf_counter() - started
        wall, trials = sweep(path, overrides=overrides)
        used = (wall - start_up) * (os.cpu_count() or 1)
        print(
            f"{name}, {len(trials)} trials: {expected:.0f} s expected (in {took:.0f} s), "
            f"{used:.0f} s used, {expected / used:.2f}x"
        )


if __name__ == "__main__":
    for part in peer, workers, estimate:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
