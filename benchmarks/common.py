"""What the benchmarks share: the real data as folds, and CPU timing."""

import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec
from gridrun.learners.base import Fold
from gridrun.reducers.correlation import TopCorrelation
from gridrun.reducers.pca import ScaledPCA
from gridrun.reducers.variance import TopVariance

PAPER_K = [*range(1, 26), 50, 100, 200, 300, 400, 500]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def real_data() -> Path:
    folder = os.environ.get("GRIDRUN_REAL_DATA")
    if not folder:
        sys.exit("Set GRIDRUN_REAL_DATA to the folder that holds data/ and reference/.")
    return Path(folder).resolve()


def gdsc2_files() -> dict[str, str]:
    """The `data` section for Eckhart's screen."""
    folder = real_data() / "data/gdsc"
    return {
        "expression": str(folder / "Cell_line_RMA_proc_basalExp.subset.txt.gz"),
        "response": str(folder / "GDSC2_25Feb20_ln_ic50.csv.gz"),
    }


@cache
def _gdsc2() -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    panel = load_panel(DataSpec.model_validate(gdsc2_files()), real_data() / "reference/split.csv")
    responses = pd.DataFrame(panel.responses.T, columns=panel.drug_ids)
    return panel.matrix, responses, np.array(panel.annotations["split"])


@cache
def _reduced(reducer: str, drug_id: str | None, held: int) -> np.ndarray:
    X, responses, fold = _gdsc2()
    y = responses[drug_id].to_numpy() if drug_id else np.zeros(len(X))
    rows = (fold != 0) & (fold != held) & ~np.isnan(y)
    method = {"variance": TopVariance, "correlation": TopCorrelation, "pca": ScaledPCA}[reducer]
    return method(max(PAPER_K)).fit(X[rows], y[rows]).transform(X)


def real_folds(drug_id: str, reducer: str, k: int) -> list[tuple[Fold, np.ndarray]]:
    """A GDSC2 drug's five folds and, last, its train/test pair, each with the held responses."""
    _, responses, fold = _gdsc2()
    y = responses[drug_id].to_numpy()
    folds = []
    for held in (1, 2, 3, 4, 5, 0):
        X = _reduced(reducer, drug_id if reducer == "correlation" else None, held)[:, :k]
        fitting, scored = (fold != 0) & (fold != held) & ~np.isnan(y), (fold == held) & ~np.isnan(y)
        folds.append((Fold(X[fitting], y[fitting], X[scored]), y[scored]))
    return folds


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The least CPU time that `work` takes in `repeats` calls."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)
