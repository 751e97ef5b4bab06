"""The forest beside ranger and scikit-learn, in CPU seconds on one core.

    python -m benchmarks.forest [reference] [search] [wide]

reference  Test error against ranger's in r_reference.csv.
search     One GDSC2 trial for each of the paper's k: five folds, then the winner's refit with its
           predictions and importances. Drugs and reducers take turns. gridrun runs every trial
           under both searches; ranger's time is scaled up from every 50th of the grid's fits.
wide       One fit to 600 simulated lines of 17,737 genes.
"""

import itertools
import sys
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

from benchmarks.common import PAPER_K, cpu_seconds, real_data, real_folds, run_r
from gridrun.evaluation.search import Scores, Search
from gridrun.learners.base import Floats, Fold, HeldOut
from gridrun.learners.random_forest import RandomForest
from gridrun.learners.space import Problem

DRUGS = ("1003", "1005", "1372", "1909")
REDUCERS = ("variance", "correlation", "pca")
RANGER_STRIDE = 50
REFERENCE_SEEDS = 5


@dataclass(frozen=True)
class Outcome:
    seconds: float
    test_mse: float
    fits: list[tuple[int, Fold]]  # the mtry and the data of each fit, the refit included


def held_out_mse(forest: RandomForest, fold: Fold, y_held: Floats) -> float:
    forest.fit(fold.X_fit, fold.y_fit).importances()
    return float(np.mean((forest.predict(fold.X_held) - y_held) ** 2))


def run_trial(data: list[tuple[Fold, Floats]], search: Search, seed: int) -> Outcome:
    *rounds, (train, y_test) = data
    folds = [fold for fold, _ in rounds]
    y_held = np.concatenate([y for _, y in rounds])
    weights = np.concatenate([np.full(len(y), 1 / len(y) / len(rounds)) for _, y in rounds])

    def score(held_out: HeldOut) -> Scores:
        return {"mse": ((held_out.predictions - y_held) ** 2 - held_out.excess) @ weights}

    started = time.process_time()
    forest = RandomForest(random_state=seed)
    problem = Problem(train.X_fit.shape[1], train.y_fit.std(), exhaustive=search.method == "grid")
    candidates = search.run(forest.scorer(folds), forest.space(problem, {}), score, seed)
    best = min((c for c in candidates if not c.pruned), key=lambda c: c.scores["mse"][0])
    test_mse = held_out_mse(forest.set_params(**best.params), train, y_test)
    seconds = time.process_time() - started
    fits = [(candidate.params["mtry"], fold) for candidate in candidates for fold in folds]
    return Outcome(seconds, test_mse, [*fits, (best.params["mtry"], train)])


def ranger_seconds(fits: list[tuple[int, Fold]]) -> tuple[float, int]:
    """ranger's estimated time for all `fits`, and the size of the sample behind it."""
    by_cost = sorted(fits, key=lambda fit: (fit[0], fit[1].X_fit.shape[1]))
    n_sampled = max(1, round(len(fits) / RANGER_STRIDE))
    sample = [by_cost[int((i + 0.5) * len(fits) / n_sampled)] for i in range(n_sampled)]
    tables = {"fits": np.array([(number, mtry) for number, (mtry, _) in enumerate(sample)])}
    for number, (_, fold) in enumerate(sample):
        tables[f"fit_{number}"] = np.column_stack([fold.y_fit, fold.X_fit])
        tables[f"held_{number}"] = fold.X_held
    return run_r("forest.R", tables)["seconds"].mean() * len(fits), n_sampled


def search() -> None:
    searches = {"grid": Search("grid"), "default search": Search()}
    outcomes: dict[str, list[Outcome]] = {name: [] for name in searches}
    for k, drug_id, reducer in zip(PAPER_K, itertools.cycle(DRUGS), itertools.cycle(REDUCERS)):
        data = real_folds(drug_id, reducer, k)
        for name, method in searches.items():
            outcomes[name].append(run_trial(data, method, seed=k))
    fits = [fit for outcome in outcomes["grid"] for fit in outcome.fits]
    ranger, n_sampled = ranger_seconds(fits)
    print(f"ranger, grid: {ranger:.0f} s, estimated from {n_sampled} of {len(fits):,} fits")
    for name, trials in outcomes.items():
        seconds, mse = sum(t.seconds for t in trials), np.mean([t.test_mse for t in trials])
        print(f"gridrun, {name}: {seconds:.1f} s, {ranger / seconds:.1f}x, mean test MSE {mse:.4f}")


def reference() -> None:
    table = pd.read_csv(real_data() / "reference" / "r_reference.csv", dtype={"drug_id": str})
    rows = table[table["learner"] == "random_forest"]
    errors = []
    for number, row in enumerate(rows.itertuples()):
        train, y_test = real_folds(row.drug_id, row.reducer, row.k)[-1]
        options = {name: int(value) for name, value in (p.split("=") for p in row.params.split())}
        seeds = range(number * REFERENCE_SEEDS, (number + 1) * REFERENCE_SEEDS)
        forests = (RandomForest(**options, random_state=seed) for seed in seeds)
        errors.append(np.mean([held_out_mse(forest, train, y_test) for forest in forests]))
    ours, theirs = np.mean(errors), rows["test_mse"].mean()
    worst = (errors / rows["test_mse"] - 1).abs().max()
    print(
        f"mean test MSE of {len(rows)} reference rows: gridrun {ours:.4f}, ranger {theirs:.4f} "
        f"({ours / theirs - 1:+.2%}; largest gap in one row {worst:.2%})"
    )


def wide() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 17_737))
    y = X[:, :10].sum(axis=1) + rng.normal(size=len(X))
    for mtry, max_features, trees in (("sqrt", "sqrt", 200), ("all", None, 4)):
        forests = (
            RandomForest(mtry, trees, min_samples_split=2, random_state=0),
            RandomForestRegressor(trees, max_features=max_features, random_state=0),
        )
        ours, theirs = (cpu_seconds(partial(forest.fit, X, y)) for forest in forests)
        print(
            f"simulated 600 x 17,737, mtry {mtry}, {trees} full-depth trees: gridrun {ours:.2f} s, "
            f"scikit-learn {theirs:.2f} s, {theirs / ours:.1f}x"
        )


def main() -> None:
    parts = {part.__name__: part for part in (reference, search, wide)}
    chosen = sys.argv[1:] or list(parts)
    if not set(chosen) <= set(parts):
        sys.exit(__doc__)
    # Compile before anything is timed.
    RandomForest(trees=1).fit(np.eye(8), np.arange(8.0)).predict(np.eye(8))
    with threadpool_limits(1):
        for name in chosen:
            parts[name]()


if __name__ == "__main__":
    main()
