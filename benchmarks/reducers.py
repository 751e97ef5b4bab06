"""Time mrmr, enrichment and pasl against their plain definitions, on simulated genes.

    python -m benchmarks.reducers [mrmr] [enrichment] [pasl]

Times are CPU seconds on one thread, after compilation. The plain versions are those that the
tests compare with. Each runs in full, and the last column says whether the two results agree.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import cpu_seconds
from gridrun.reducers.enrichment import Enrichment
from gridrun.reducers.mrmr import MRMR
from gridrun.reducers.pasl import PASL
from tests.reducers import literal

N_LINES, N_GENES, K = 640, 17_419, 500
# MSigDB 7.1's KEGG, Reactome and BioCarta: their number, their genes, and percentiles of size.
N_SETS, N_SET_GENES = 2007, 11_339
SET_SIZES = {0: 5, 5: 6, 25: 11, 50: 22, 75: 53, 90: 111, 95: 177, 99: 502, 100: 1470}


def simulate() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Genes that share broad factors and local modules, a response, and overlapping sets."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(50, N_GENES)) * 0.35 / np.sqrt(np.arange(1, 51))[:, None]
    X = rng.normal(size=(N_LINES, 50)) @ loadings + rng.normal(6, size=(N_LINES, N_GENES))
    modules = rng.normal(size=(N_LINES, N_GENES // 20 + 1))
    X += modules[:, np.arange(N_GENES) // 20] * rng.uniform(0, 0.7, N_GENES)
    y = X[:, rng.choice(N_GENES, 10)].sum(axis=1) + rng.normal(0, 3, N_LINES)
    log_sizes = np.log(list(SET_SIZES.values()))
    sizes = np.exp(np.interp(np.linspace(0, 100, N_SETS), list(SET_SIZES), log_sizes)).round()
    # Half of a set is neighbouring genes; the other half favours genes that are in many sets.
    popularity = rng.lognormal(sigma=1.3, size=N_SET_GENES)
    popularity /= popularity.sum()
    sets = []
    for size in rng.permutation(sizes).astype(int):
        near = rng.integers(N_SET_GENES - 2 * size) + rng.choice(2 * size, size // 2, replace=False)
        far = rng.choice(N_SET_GENES, size - size // 2, replace=False, p=popularity)
        sets.append(np.union1d(near, far))
    return X, y, sets


def timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    results = []
    return cpu_seconds(lambda: results.append(work()), repeats), results[-1]


def main(chosen: list[str]) -> None:
    X, y, sets = simulate()
    gene_sets = {str(number): members for number, members in enumerate(sets)}
    pairs = {
        "mrmr": (lambda: MRMR(K).fit(X, y).order_, lambda: literal.mrmr(X, y, K)),
        "enrichment": (
            lambda: Enrichment(K).fit(X, y).order_[:K],
            lambda: literal.enrichment(X, y)[:K],
        ),
        "pasl": (
            lambda: PASL(K, gene_sets=gene_sets).fit_transform(X),
            lambda: literal.pasl_features(X, X, literal.pasl(X, sets, K)[0]),
        ),
    }
    print(f"{N_LINES} lines x {N_GENES:,} simulated genes, {N_SETS:,} simulated sets, k = {K}")
    print(f"{'reducer':<12}{'gridrun s':>10}{'plain s':>10}{'speed-up':>10}  same result")
    for name in chosen or pairs:
        fast, result = timed(pairs[name][0], repeats=2)
        plain, expected = timed(pairs[name][1], repeats=1)
        same = np.allclose(result, expected, rtol=0, atol=1e-6)
        print(f"{name:<12}{fast:>10.3f}{plain:>10.1f}{plain / fast:>9.0f}x  {same}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
