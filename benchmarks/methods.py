"""Every reducer and learner beside its fastest peer, with its peak memory, on simulated panels.

    python -m benchmarks.methods [METHOD ...] [--quick] [--no-binary] [--sizes SIZE ...] [--seed N]
        [--limit SECONDS]

A reducer makes one fit, on 80% of the lines, to its full depth or with k = 100, and transforms all
lines. A learner runs one whole trial with the default search, on k random features or on all, and
pays for whatever later drugs would share. Features are expression, or sparse binary mutations.

A cell of the table has gridrun's CPU seconds on one thread, how many times as long the peer takes,
and the peak MB added over the MB that the method states. The sweep places trials by the latter, so
`!` marks a statement that is too low, and `?` one that is over three times too high. A peer with
`*` is scaled from a part of the job, as methods_peers.py says.

It needs Linux, and R with glmnet, ranger, gbm and data.table. It takes about ten CPU minutes, or
one with --quick. Each run draws new panels unless it is given a seed.
"""

import argparse
import os
import secrets
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.methods_cell import Cell, Measurement, measure
from benchmarks.methods_panel import expression_panel, mutation_panel
from benchmarks.methods_peers import PEERS, SKLEARN_PEERS
from benchmarks.peers import Work, peer_seconds
from gridrun.data.panel import Panel
from gridrun.learners import LEARNERS
from gridrun.reducers import REDUCERS

SMALL, GDSC, WIDE, TALL = "small", "gdsc", "wide", "tall"
SIZES = {SMALL: (100, 1000), GDSC: (1000, 17_700), WIDE: (1000, 177_000), TALL: (10_000, 17_700)}
REDUCER_K, LEARNER_K = 100, (25, 100, None)
# These read no feature's values, or read only expression.
EXPRESSION_ONLY = {
    *("random", "intogen", "targets", "pathway_genes", "genome_wide", "gene_list"),
    *("targets_signatures", "pathway_signatures"),
}
# These are meant for all genes, so one smaller k will do.
MULTI_DRUG = {"multi_omics_net", "ensemble"}
# These decompose a matrix of lines by lines, so ten times the lines cost 100 times as much or more.
SQUARE = {"pca", "autoencoder", "kernel_ridge", "ensemble"}
MB = 1 << 20
# A worker's own allowance covers this much, so a statement may be off by it.
SLACK = 16 * MB


class Row(NamedTuple):
    method: str
    k: int | None
    binary: bool


@dataclass
class Result:
    """`outcome` says why, when nothing was measured."""

    outcome: Measurement | str
    stated: int = 0
    peer: float | None = None
    sklearn: float | None = None

    def __str__(self) -> str:
        if isinstance(self.outcome, str):
            return self.outcome
        seconds, memory, _ = self.outcome
        ratio = f"{_short(self.peer / seconds)}x" if self.peer else ""
        flag = "!" if memory > self.stated + SLACK else "?" * (self.stated > 3 * memory + SLACK)
        megabytes = f"{memory / MB:.0f}/{self.stated / MB:.0f}{flag}"
        return f"{_short(seconds):>6} {ratio:>5} {megabytes:>10}"


Results = dict[Row, dict[str, Result]]


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else f"{value:.4f}"


def rows_of(methods: Sequence[str], quick: bool) -> Iterator[Row]:
    for method in methods:
        counts = LEARNER_K[method in MULTI_DRUG :] if method in LEARNERS else [REDUCER_K]
        for k in counts[: 1 if quick else None]:
            yield Row(method, k, binary=False)
            if method not in EXPRESSION_ONLY and not quick:
                yield Row(method, k, binary=True)


def applies(row: Row, size: str) -> bool:
    """A learner meets more genes when it takes them all, and more lines when it takes k."""
    return row.method in REDUCERS or size != (WIDE if row.k else TALL)


def expected_seconds(row: Row, size: str, results: Results) -> float:
    """From the same cell at GDSC's size, or 0 without it."""
    known = results[row].get(GDSC)
    if size not in (WIDE, TALL) or not known or isinstance(known.outcome, str):
        return 0
    return known.outcome.seconds * (100 if size == TALL and row.method in SQUARE else 10)


def run_panel(panel: Panel, toy: Panel, size: str, results: Results, limit: float) -> None:
    """Add the cells on one panel to `results`."""
    binary, works = panel.feature_types[0] == "mutation", list[tuple[Result, Work]]()
    for row in (row for row in results if row.binary == binary and applies(row, size)):
        if (expected := expected_seconds(row, size, results)) > limit / (4 if binary else 1):
            results[row][size] = Result(f"skipped: {expected:.0f} s or so")
            continue
        warm_up = partial(_warm_up, row, toy)
        warm_up()  # Compiles or loads the kernels once, for all forks.
        cell = Cell(row.method, row.k, panel)
        result = Result(measure(cell, warm_up, 2 * limit), cell.stated_memory())
        results[row][size] = result
        print(size, *row, result, file=sys.stderr, flush=True)
        if row.method not in PEERS or isinstance(result.outcome, str):
            continue
        job = cell.job(result.outcome.tried)
        if isinstance(peer := PEERS[row.method][1](job), Work):
            works.append((result, peer))
        else:
            result.peer = peer
        if size == GDSC and not binary and row.method in SKLEARN_PEERS:
            result.sklearn = SKLEARN_PEERS[row.method](job)
    for (result, _), seconds in zip(works, peer_seconds([w for _, w in works]), strict=True):
        result.peer = seconds


def _warm_up(row: Row, toy: Panel) -> None:
    Cell(row.method, row.k and 10, toy, brief=True).run()


def table(results: Results) -> str:
    lines = [
        {
            "method": f"{row.method} {row.k or 'all'}" if row.method in LEARNERS else row.method,
            "features": "binary" if row.binary else "",
            "peer": PEERS.get(row.method, [""])[0],
        }
        | {"{:,} x {:,}".format(*SIZES[size]): str(result) for size, result in cells.items()}
        for row, cells in results.items()
        if cells
    ]
    also = [
        f"{row.method} {_short(result.sklearn / result.outcome.seconds)}x"
        for row, cells in results.items()
        for result in cells.values()
        if result.sklearn and isinstance(result.outcome, Measurement)
    ]
    text = pd.DataFrame(lines).fillna("").to_string(index=False)
    return f"{text}\nBeside scikit-learn, at GDSC's size: {', '.join(also)}" if also else text


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("methods", nargs="*", metavar="METHOD", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="expression, one k, no larger sizes")
    parser.add_argument("--no-binary", action="store_true", help="expression alone")
    parser.add_argument("--sizes", nargs="+", choices=SIZES)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000))
    parser.add_argument(
        "--limit", type=float, default=25, help="CPU seconds for a larger cell; a quarter if binary"
    )
    options, known = parser.parse_args(arguments), [*REDUCERS, *LEARNERS]
    if unknown := set(options.methods) - set(known):
        parser.error(f"unknown method {unknown.pop()}; choose from {', '.join(known)}")

    results: Results = {row: {} for row in rows_of(options.methods or known, options.quick)}
    sizes = options.sizes or ([SMALL, GDSC] if options.quick else SIZES)
    toy, started = expression_panel(40, 200, options.seed), sum(os.times()[:4])
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings():
        # A peer that stops short of convergence only gains by it.
        warnings.filterwarnings("ignore", module="sklearn|scipy")
        for size in (size for size in SIZES if size in sizes):
            panel = expression_panel(*SIZES[size], options.seed)
            run_panel(panel, toy, size, results, options.limit)
            if not options.quick and not options.no_binary:
                panel = mutation_panel(panel, options.seed)
                run_panel(panel, toy, size, results, options.limit)
    minutes = (sum(os.times()[:4]) - started) / 60
    print(f"Simulated lines x features, seed {options.seed}, {minutes:.1f} CPU minutes in all")
    print("Each cell: CPU seconds, the peer's time over that, MB added/MB stated")
    print(table(results))


if __name__ == "__main__":
    main()
