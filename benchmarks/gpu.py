"""The torch methods on a GPU, beside one CPU thread of the same machine, on simulated data.

    python -m benchmarks.gpu [WORD ...]

It runs the cases whose names hold any WORD, or all, and forces each on to each device. The CPU's
runs go side by side on half of the cores, and the paper's recipes take them minutes. Times are
wall seconds, after a warm-up. It needs neither Ray nor the real data.

auto       The device that gridrun picks when there is a GPU.
cpu, gpu   One trial's 60 networks, or one fit to 640 lines x 17,419 genes.
shared     The slowest of four processes that run the case on the GPU at once.
tf32       With TF32 products, which are off unless the user turns them on.
*_error    Held-out MSE over the mean's. The autoencoder's codes go through ridge regression.
same       Whether all five float32 runs on the GPU gave the same error, to the last bit.
gpu_mb     The most that torch reserved for one process. CUDA's context comes on top.
"""

import itertools
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from gridrun.learners import dense, multi_omics_net, neural_net
from gridrun.learners.base import Floats, Fold
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.neural_net import NeuralNet
from gridrun.learners.space import Problem
from gridrun.reducers import autoencoder
from gridrun.reducers.autoencoder import Autoencoder

N_FIT, N_HELD, N_GENES, N_MUTATIONS, N_DRUGS, N_FACTORS = 640, 160, 17_419, 310, 200, 30
TYPES = ["expression"] * N_GENES + ["mutation"] * N_MUTATIONS
SHARERS = 4


class Case(NamedTuple):
    model: Any
    n_features: int


CASES = {
    **{
        f"neural_net {recipe} k={k}": Case(NeuralNet(**options), k)
        for recipe, options, sizes in (
            ("default", {}, (5, 100, 500, 5000)),
            ("paper", neural_net.PAPER_RECIPE, (5, 50, 100, 200, 500)),
        )
        for k in sizes
    },
    "autoencoder default k=10": Case(Autoencoder(10), N_GENES),
    "autoencoder default k=500": Case(Autoencoder(500), N_GENES),
    "autoencoder paper k=10": Case(Autoencoder(10, **autoencoder.PAPER_RECIPE), N_GENES),
    "multi_omics_net default": Case(MultiOmicsNet(TYPES), len(TYPES)),
    "multi_omics_net pca": Case(MultiOmicsNet(TYPES, "pca"), len(TYPES)),
    "multi_omics_net paper": Case(MultiOmicsNet(TYPES, **multi_omics_net.PAPER_RECIPE), len(TYPES)),
}


class Run(NamedTuple):
    seconds: float
    error: float
    gpu_mb: float


@cache
def simulated() -> tuple[Floats, Floats]:
    """Expression, then mutations, and responses that follow the factors behind the expression."""
    rng, n_lines = np.random.default_rng(0), N_FIT + N_HELD
    factors = rng.normal(size=(n_lines, N_FACTORS)) / np.sqrt(np.arange(1, N_FACTORS + 1))
    expression = 0.4 * factors @ rng.normal(size=(N_FACTORS, N_GENES))
    expression += rng.uniform(3, 9, N_GENES) + 0.6 * rng.normal(size=expression.shape)
    Y = 2 + 0.5 * factors @ rng.normal(size=(N_FACTORS, N_DRUGS))
    Y += rng.normal(size=Y.shape)
    return np.hstack([expression, rng.random((n_lines, N_MUTATIONS)) < 0.05]), Y


def error(predicted: Floats, held: Floats) -> float:
    return float(np.mean((predicted - held) ** 2) / np.mean(held.var(axis=0)))


def trial(model: NeuralNet, X: Floats, y: Floats) -> float:
    """The mean cross-validation error of the default space's candidates."""
    space = model.default_space(Problem(X.shape[1], response_sd=1, exhaustive=True))
    grid = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    parts = np.array_split(np.arange(len(y)), 5)
    folds = [Fold(np.delete(X, rows, axis=0), np.delete(y, rows), X[rows]) for rows in parts]
    return error(np.vstack([held.predictions for held in model.scorer(folds).predict(grid, 0)]), y)


def measure(case: Case, on_gpu: bool, tf32: bool = False) -> Run:
    dense.GPU_FROM = 0 if on_gpu else math.inf
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    X, Y = simulated()
    model, X = clone(case.model), np.ascontiguousarray(X[:, : case.n_features])
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    if isinstance(model, NeuralNet):
        score = trial(model, X[:N_FIT], Y[:N_FIT, 0])
        seconds = time.perf_counter() - started
    else:
        model.fit(X[:N_FIT], Y[:N_FIT])
        seconds = time.perf_counter() - started
        if isinstance(model, Autoencoder):
            X = model.transform(X)
            model = RidgeCV(np.geomspace(0.01, 1e5, 15)).fit(X[:N_FIT], Y[:N_FIT])
        score = error(model.predict(X[N_FIT:]), Y[N_FIT:])
    return Run(seconds, score, torch.cuda.max_memory_reserved() / 2**20 if on_gpu else 0)


def warm_up(on_gpu: bool, ready: Any) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    for model in (NeuralNet(max_epochs=3), MultiOmicsNet(pretraining_epochs=3, max_epochs=3)):
        measure(Case(model, 300), on_gpu)
    ready.wait()


def workers(count: int, on_gpu: bool) -> ProcessPoolExecutor:
    """Processes that have all warmed up."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, warm_up, (on_gpu, context.Barrier(count)))
    list(pool.map(abs, range(count)))
    return pool


def gpu_columns(pool: ProcessPoolExecutor, case: Case) -> dict[str, Any]:
    together = list(pool.map(measure, [case] * SHARERS, [True] * SHARERS))
    alone, rounded = (pool.submit(measure, case, True, tf32).result() for tf32 in (False, True))
    return {
        "auto": "gpu" if case.model.uses_gpu(N_FIT, case.n_features) else "cpu",
        "gpu": alone.seconds,
        "shared": max(run.seconds for run in together),
        "tf32": rounded.seconds,
        "gpu_error": alone.error,
        "tf32_error": rounded.error,
        "same": all(run.error == alone.error for run in together),
        "gpu_mb": round(alone.gpu_mb),
    }


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU.")
    words = sys.argv[1:] or [""]
    cases = {name: case for name, case in CASES.items() if any(word in name for word in words)}
    print(torch.cuda.get_device_name(), "and torch", torch.__version__, flush=True)
    n_cpus = max((os.cpu_count() or 1) // 2, 1)
    with workers(n_cpus, on_gpu=False) as cpus, workers(SHARERS, on_gpu=True) as gpus:
        # The longest are listed last.
        on_cpu = {name: cpus.submit(measure, cases[name], False) for name in reversed(cases)}
        table = pd.DataFrame([gpu_columns(gpus, case) for case in cases.values()], list(cases))
    table.insert(1, "cpu", [on_cpu[name].result().seconds for name in cases])
    table.insert(5, "cpu_error", [on_cpu[name].result().error for name in cases])
    print(table.assign(speed_up=table.cpu / table.gpu).round(3).to_string())


if __name__ == "__main__":
    main()
