"""Methods against each other, on the cells that all of them finished."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from gridrun.analysis.picks import Pick, best, leaders
from gridrun.analysis.run import Unsupported
from gridrun.analysis.statistics import paired_differences

Factor = Literal["reducer", "learner", "model"]
NOUNS = {"reducer": "reducer", "learner": "learner", "model": "combination"}
# With the drug, the repeat and k, these make a cell.
HELD_FIXED = {"reducer": ["learner"], "learner": ["reducer"], "model": []}


@dataclass(frozen=True)
class Comparison:
    """The trials of `methods` in the `n_cells` cells that all of them finished.

    `unshared_k` are the values of k that only some of them ran, and that so do not count.
    `only_with` names the learners that reducers met on, or the reverse, unless it is all of them.
    """

    factor: Factor
    trials: pd.DataFrame
    methods: list[str]
    left_out: list[str]
    n_cells: int
    unshared_k: list[int]
    only_with: list[str]

    @property
    def n_drugs(self) -> int:
        return self.trials.drug_id.nunique()

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Test MSE over the baseline's, by drug (rows) and method (columns).

        Cross-validation picks each method's other settings, as a user of that method would.
        """
        picked = best(self.trials, [self.factor])
        return picked.groupby(["drug_id", self.factor]).mse_ratio.mean().unstack().dropna()

    @cached_property
    def differences(self) -> pd.DataFrame:
        """`paired_differences` of the errors, in percent of the baseline's."""
        return paired_differences(100 * self.errors)

    def __repr__(self) -> str:
        left_out = f"; left out: {', '.join(self.left_out)}" if self.left_out else ""
        return (
            f"<{len(self.methods)} {NOUNS[self.factor]}s on {self.n_cells:,} cells of "
            f"{self.n_drugs:,} drugs{left_out}>"
        )


def compare(trials: pd.DataFrame, factor: Factor, keep: float = 0.5) -> Comparison:
    """Find the methods that can be compared, and the cells that all of them finished.

    A method that only runs with `k: all` stands against the others at every k. Methods join in
    order of how much they ran, unless that leaves under the share `keep` of the first one's cells.
    With `keep=0`, only a method that would leave no cell is left out.
    """
    grid = _Grid(trials, factor)
    joined: list[int] = []
    for method in grid.by_size():
        size, first = grid.size([*joined, method]), grid.size(joined[:1] or [method])
        if size.all() and (size >= keep * first).all():
            joined.append(method)
    if len(joined) < 2:
        if keep:
            return compare(trials, factor, keep=0)
        raise Unsupported(f"It needs two {NOUNS[factor]}s that finished the same cells.")
    methods = sorted(grid.names[joined])
    left_out = sorted(set(grid.names) - set(methods))
    n_cells = int(grid.shared(joined).sum())
    kept, ran = trials[grid.members(joined)], trials[trials[factor].isin(methods)]
    unshared_k = sorted(map(int, set(ran.k.dropna().unique()) - set(kept.k.dropna().unique())))
    narrowed = [
        other for other in HELD_FIXED[factor] if kept[other].nunique() < ran[other].nunique()
    ]
    only_with = sorted(name for other in narrowed for name in kept[other].unique())
    return Comparison(factor, kept, methods, left_out, n_cells, unshared_k, only_with)


def compare_at_every_k(trials: pd.DataFrame, factor: Factor) -> Comparison:
    """Like `compare`, but a method that lacks a k is left out, instead of that k."""
    n_ks = trials.groupby(factor).k.nunique()
    short = n_ks.index[(n_ks > 0) & (n_ks < n_ks.max())]
    found = compare(trials[~trials[factor].isin(short)], factor)
    return replace(found, left_out=sorted([*found.left_out, *short]))


class _Grid:
    """Which method finished which cell. A row is the cells that differ only in k."""

    def __init__(self, trials: pd.DataFrame, factor: Factor) -> None:
        row = ["drug_id", "repeat", *HELD_FIXED[factor]]
        self.method, self.names = pd.factorize(trials[factor], sort=True)
        self.row = trials.groupby(row).ngroup().to_numpy(dtype=int)
        self.cell = trials.groupby([*row, "k"], dropna=False).ngroup().to_numpy(dtype=int)
        self.row_of = np.zeros(self.cell.max(initial=-1) + 1, int)
        self.row_of[self.cell] = self.row
        self.done = np.zeros((len(self.names), len(self.row_of)), bool)
        self.done[self.method, self.cell] = True
        self.has_k = np.isin(np.arange(len(self.names)), self.method[trials.k.notna().to_numpy()])

    def by_size(self) -> list[int]:
        return sorted(range(len(self.names)), key=lambda method: tuple(-self.size([method])))

    def shared(self, methods: list[int]) -> np.ndarray:
        with_k = [method for method in methods if self.has_k[method]] or methods
        shared = np.logical_and.reduce(self.done[with_k])
        for method in set(methods) - set(with_k):
            shared &= np.isin(self.row_of, self.row_of[self.done[method]])
        return shared

    def size(self, methods: list[int]) -> np.ndarray:
        """The shared rows and cells."""
        rows = self.row_of[self.shared(methods)]
        return np.array([np.count_nonzero(np.bincount(rows)), len(rows)])

    def members(self, methods: list[int]) -> np.ndarray:
        shared = self.shared(methods)
        in_row = np.isin(self.row, self.row_of[shared])
        inside = np.where(self.has_k[self.method], shared[self.cell], in_row)
        return inside & np.isin(self.method, methods)


def wins(
    trials: pd.DataFrame, of: Sequence[str], by: Sequence[str] = (), pick: Pick = "cv"
) -> pd.DataFrame:
    """How many drugs each value of the columns `of` wins, in a contest for each value of `by`.

    A drug counts once in a contest: its repeats share the win, and so do trials that tie. Give it
    a `Comparison`'s trials, or a method that ran less will win less.
    """
    won, contest = leaders(trials, by, pick), ["drug_id", *by]
    ties = won.groupby([*contest, "repeat"], dropna=False).trial_id.transform("size")
    repeats = won.groupby(contest, dropna=False)["repeat"].transform("nunique")
    keys = [*by, *of]
    counted = won.assign(wins=1 / (ties * repeats)).groupby(keys, dropna=False).wins.sum()
    table = trials[keys].drop_duplicates().merge(counted.reset_index(), how="left")
    return table.fillna({"wins": 0.0}).sort_values(keys, ignore_index=True)


def error_by_k(comparison: Comparison) -> pd.DataFrame:
    """Each method's mean test MSE at each k, over drugs and the other methods (Eckhart 1)."""
    trials, factor = comparison.trials, comparison.factor
    per_drug = trials.groupby([factor, "k", "drug_id"], dropna=False)[["test_mse", "mse_ratio"]]
    grouped = per_drug.mean().groupby([factor, "k"], dropna=False)
    return grouped.mean().assign(n_drugs=grouped.size()).reset_index()
