"""Koras et al.'s genome-wide work against scikit-learn, on one core and simulated data.

    python -m benchmarks.genome_wide [search] [forest]

gridrun does each job whole. Where scikit-learn would take minutes, a stated sample of its fits is
timed and scaled. Both solvers are held to scikit-learn's default tolerance: a duality gap of 1e-4
of the response's sum of squares, which is measured here for gridrun's solutions.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds
from gridrun.data.simulated import simulate
from gridrun.evaluation.metrics import CrossValidation
from gridrun.evaluation.search import Search
from gridrun.learners.base import Floats, Fold
from gridrun.learners.elastic_net import ElasticNet
from gridrun.learners.elastic_net_path import PathSolver, standardise
from gridrun.learners.random_forest import RandomForest
from gridrun.learners.space import Space

N_LINES, N_GENES = 600, 17_737
L1_RATIOS = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
PENALTIES = (0.001, 0.01, 0.1, 1, 5, 10, 30, 50, 100, 300)
DRAWS, FOLDS = 30, 3
TREES, PEER_TREES = 100, {"sqrt": 100, "all": 3}
# Tighter than gridrun's default, which leaves gaps just above scikit-learn's limit.
TOL = 1e-5


def search(X: Floats, y: Floats) -> None:
    parts = list(KFold(FOLDS).split(X))
    errors = {}

    def ours() -> None:
        folds = [Fold(X[fit], y[fit], X[held]) for fit, held in parts]
        score = CrossValidation([y[held] for _, held in parts], [float(np.median(y))] * FOLDS)
        scorer = ElasticNet(convention="sklearn", tol=TOL).scorer(folds)
        space: Space = {"alpha": L1_RATIOS, "penalty": PENALTIES}
        for found in Search("random", DRAWS).run(scorer, space, score, seed=0):
            for penalty, mse in zip(PENALTIES, found.scores["mse"], strict=True):
                errors[found.params["alpha"], penalty] = mse
        ElasticNet(*min(errors, key=errors.__getitem__), "sklearn", TOL).fit(X, y)

    peer = RandomizedSearchCV(
        make_pipeline(StandardScaler(), linear_model.ElasticNet(max_iter=2500)),
        {"elasticnet__l1_ratio": L1_RATIOS, "elasticnet__alpha": PENALTIES},
        n_iter=DRAWS,
        scoring="neg_mean_squared_error",
        cv=parts,
        random_state=0,
    )
    seconds, peer_seconds = cpu_seconds(ours), cpu_seconds(lambda: peer.fit(X, y))
    report("elastic net search", seconds, peer_seconds, "every fit")
    times, results = peer.cv_results_["mean_fit_time"], peer.cv_results_["params"]
    ridge = np.array([params["elasticnet__l1_ratio"] == 0 for params in results])
    gap = max(worst_gap(X[fit], y[fit], L1_RATIOS[1:], PENALTIES) for fit, _ in parts)
    print(
        f"  gridrun scored {len(errors)} settings to scikit-learn's {DRAWS}; worst gap {gap:.1e}; "
        f"its {ridge.sum()} ridge draws took {times[ridge].sum() / times.sum():.0%} of its time"
    )


def forest(X: Floats, y: Floats) -> None:
    for mtry, n_trees in PEER_TREES.items():
        sizes = {"min_samples_split": 2, "min_samples_leaf": 2, "random_state": 0}
        ours = RandomForest(trees=TREES).set_params(mtry=mtry, **sizes)
        peer = RandomForestRegressor(n_trees, max_features={"all": None}.get(mtry, mtry), **sizes)
        seconds, peer_seconds = (cpu_seconds(partial(model.fit, X, y)) for model in (ours, peer))
        sample = f"{n_trees} of {TREES} trees"
        report(f"forest, mtry {mtry}", seconds, peer_seconds * TREES / n_trees, sample)


def worst_gap(
    X: Floats, y: Floats, l1_ratios: tuple[float, ...], penalties: tuple[float, ...]
) -> float:
    """The largest duality gap of gridrun's paths, as a share of the response's sum of squares."""
    solver = PathSolver(standardise(X)[0], y)
    Z, centred, gaps = solver.Z, solver.y, []
    for ratio in l1_ratios:
        path = solver.path(penalties, ratio, 1 - ratio, TOL)
        for penalty, coef in zip(penalties, path, strict=True):
            l1, l2 = len(y) * penalty * ratio, len(y) * penalty * (1 - ratio)
            residual = centred - Z @ coef
            squares = residual @ residual + l2 * coef @ coef
            shrink = min(1, l1 / np.abs(residual @ Z - l2 * coef).max())
            dual = shrink * residual @ centred - shrink**2 * squares / 2
            gaps.append(squares / 2 + l1 * np.abs(coef).sum() - dual)
    return float(max(gaps) / (centred @ centred))


def report(job: str, seconds: float, peer_seconds: float, sample: str) -> None:
    print(
        f"{job}: gridrun {seconds:.2f} s, scikit-learn {peer_seconds:.1f} s (from {sample}): "
        f"{peer_seconds / seconds:.1f}x",
        flush=True,
    )


def main() -> None:
    jobs: dict[str, Callable[[Floats, Floats], None]] = {
        job.__name__: job for job in (search, forest)
    }
    if unknown := set(sys.argv[1:]) - set(jobs):
        sys.exit(f"Unknown job {unknown.pop()}. Choose from {', '.join(jobs)}.")
    screen = simulate(N_LINES, N_GENES, n_drugs=1)
    X = np.ascontiguousarray(screen.expression)
    # On the scale of an AUC, for which the paper's penalties are meant.
    y = 1 / (1 + np.exp(-screen.ln_ic50.to_numpy()[:, 0] / 3))
    print(f"{N_LINES} lines x {N_GENES:,} simulated genes, CPU seconds on one thread")
    # scikit-learn's warnings say that it stopped at max_iter, which only shortens its time.
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    with threadpool_limits(1):
        for model in ElasticNet(), ElasticNet(alpha=0), RandomForest(trees=2):
            model.fit(X[:20, :20], y[:20])  # Load the compiled kernels.
        for name in sys.argv[1:] or jobs:
            jobs[name](X, y)


if __name__ == "__main__":
    main()
