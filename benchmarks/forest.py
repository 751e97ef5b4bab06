"""The forest beside ranger on expression and on mutations: python -m benchmarks.forest

CPU seconds for one fold of one drug: the paper's grid of mtry, and its largest value alone, with
500 trees each. The mutations are those of other lines than the responses', since only their ties
matter here. To compile as for a processor without AVX-512, set

    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt
"""

from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds, real_data, real_folds
from benchmarks.peers import Work, peer_seconds
from gridrun.learners.base import Fold
from gridrun.learners.random_forest import ECKHART_MTRY, RandomForest
from gridrun.learners.space import Params


def folds() -> dict[str, Fold]:
    expression = {f"{k} genes": real_folds("1003", "correlation", k)[0][0] for k in (25, 500)}
    calls = pd.read_csv(real_data() / "data/gdsc/genomic_features_v17.csv.gz", index_col=0)
    X, like = calls.filter(regex="_mut$").dropna().to_numpy(float), expression["25 genes"]
    n_fit, n_held = len(like.y_fit), len(like.X_held)
    return expression | {f"{X.shape[1]} mutations": Fold(X[:n_fit], like.y_fit, X[-n_held:])}


def score(fold: Fold, candidates: list[Params]) -> None:
    scorer = RandomForest(random_state=0).scorer([fold])
    scorer.predict(candidates, scorer.stages - 1)


def main() -> None:
    ours, works = {}, []
    for name, fold in folds().items():
        grid: list[Params] = [{"mtry": m} for m in ECKHART_MTRY if m <= fold.X_fit.shape[1]]
        score(fold, [{"trees": 1}])  # Compiles.
        for label, candidates in (("grid", grid), (f"mtry {grid[-1]['mtry']}", grid[-1:])):
            ours[name, label] = cpu_seconds(partial(score, fold, candidates))
            works.append(Work("random_forest", candidates, 1, fold))
    table = pd.DataFrame({"gridrun": ours}).assign(ranger=peer_seconds(works))
    print(table.assign(speed_up=table.ranger / table.gridrun).round(2).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
