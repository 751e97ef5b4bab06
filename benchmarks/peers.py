"""What glmnet, ranger, gbm and plain torch would take for a trial, from a part of its fits.

R fits every value of the grid on one of the folds, and the winner on the training lines: glmnet a
whole lambda path at once, gbm all its stages at once, and ranger 20 of its 500 trees (peers.R).
torch trains one of the networks on one fold.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import ONE_THREAD, cpu_seconds
from benchmarks.networks import plain_network
from gridrun.learners.base import Fold
from gridrun.learners.neural_net import NeuralNet
from gridrun.learners.space import Params

# For each learner that R has, the hyperparameter whose values need a fit each.
R_SEARCHES = {"elastic_net": "alpha", "random_forest": "mtry", "boosting": "splits"}


@dataclass(frozen=True)
class Work:
    """A trial's grid, a fold whose fits count `times` times, and any winner to refit."""

    learner: str
    candidates: list[Params]
    times: float
    fold: Fold
    refit: tuple[Params, Fold] | None = None
    penalties: Sequence[float] = tuple(np.geomspace(0.01, 100, 20))


def peer_seconds(trials: Sequence[Work]) -> list[float]:
    """Estimated CPU seconds for each trial."""
    in_r = _r_seconds({cell: w for cell, w in enumerate(trials) if w.learner in R_SEARCHES})
    return [
        in_r.get(cell, 0.0) if work.learner in R_SEARCHES else _torch_seconds(work)
        for cell, work in enumerate(trials)
    ]


def _torch_seconds(work: Work) -> float:
    """The first candidate stands for all."""
    seconds = cpu_seconds(lambda: plain_network(NeuralNet(**work.candidates[0]), work.fold))
    return seconds * (len(work.candidates) * work.times + bool(work.refit))


def _r_seconds(trials: dict[int, Work]) -> dict[int, float]:
    if not trials:
        return {}
    with tempfile.TemporaryDirectory() as name:
        folder, fits = Path(name), []
        for cell, work in trials.items():
            if work.learner == "elastic_net" and work.fold.X_fit.shape[1] == 1:
                continue  # glmnet refuses one feature, so the trial is free.
            parts = [(f"fold{cell}", work.candidates, work.fold, work.times)]
            if work.refit:
                parts.append((f"refit{cell}", [work.refit[0]], work.refit[1], 1))
            for table, candidates, fold, times in parts:
                _write(folder, table, fold, work.penalties)
                values = [candidate[R_SEARCHES[work.learner]] for candidate in candidates]
                fits += [(cell, work.learner, table, value, times) for value in values]
        columns = ["cell", "learner", "table", "value", "times"]
        pd.DataFrame(fits, columns=columns).to_csv(folder / "fits.csv", index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script], cwd=folder, env=os.environ | ONE_THREAD, check=True)
        return pd.read_csv(folder / "result.csv").groupby("cell").seconds.sum().to_dict()


def _write(folder: Path, table: str, fold: Fold, penalties: Sequence[float]) -> None:
    falling = np.sort(penalties)[::-1]
    arrays = {"x": fold.X_fit, "y": fold.y_fit, "held": fold.X_held, "lambda": falling}
    for name, values in arrays.items():
        values.tofile(folder / f"{table}.{name}")
