"""Fit a reducer once for each round, in a form that every k and learner can read."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.data.panel import Panel
from gridrun.errors import CannotExist
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.sharing import Fit, Recipes, SharedFits
from gridrun.evaluation.splits import TEST, Split
from gridrun.evaluation.study import Study, check_depth
from gridrun.reducers.base import Cut, Selector
from gridrun.reducers.submatrix import Submatrix


@dataclass(frozen=True)
class Reduction:
    """A fitted reducer's features, best first, for every cell line.

    A selector gives `columns` of the panel. Any other reducer gives `values`, with their `labels`:
    a name and a type for each.
    """

    panel: Panel
    seconds: float
    cuts: list[Cut]
    columns: Indices | None = None
    values: Floats | None = None
    labels: tuple[list[str], list[str]] = ([], [])

    @property
    def depth(self) -> int:
        return len(self.labels[0] if self.columns is None else self.columns)

    def submatrix(self, rows: Indices, k: int) -> Submatrix:
        if self.columns is not None:
            return Submatrix(self.panel.matrix, rows, self.columns[:k])
        assert self.values is not None
        return Submatrix(self.values, rows, np.arange(k))

    def names(self, k: int) -> list[str]:
        return self._labels(self.panel.features, self.labels[0], k)

    def types(self, k: int) -> list[str]:
        return self._labels(self.panel.feature_types, self.labels[1], k)

    def _labels(self, of_panel: list[str], own: list[str], k: int) -> list[str]:
        return own[:k] if self.columns is None else [of_panel[i] for i in self.columns[:k].tolist()]


@dataclass(frozen=True)
class FeatureSet:
    """The leading columns of each round's reduction, and the reducer's setting that chose them."""

    reductions: Mapping[int, Reduction]
    sizes: Mapping[int, int]
    setting: Mapping[str, Any]

    def submatrices(self, split: Split, held: int) -> tuple[Submatrix, Submatrix]:
        """A round's fitting lines and held-out lines, not yet copied."""
        reduction, k = self.reductions[held], self.sizes[held]
        return reduction.submatrix(split.fitting(held), k), reduction.submatrix(split.held(held), k)

    def matrices(self, split: Split, held: int) -> tuple[Floats, Floats]:
        fitting, held_out = self.submatrices(split, held)
        return fitting.take(), held_out.take()

    def names(self) -> list[str]:
        return self.reductions[TEST].names(self.sizes[TEST])

    def types(self, held: int = TEST) -> list[str]:
        return self.reductions[held].types(self.sizes[held])


def reductions(study: Study, key: TrialKey, shared: SharedFits) -> list[dict[int, Reduction]]:
    """For each of the reducer's draws, its fit in each round."""
    choice, rounds = study.reducers[key.reducer], study.screen(key.drug_id, key.repeat).split.rounds
    draws = range(choice.method(**choice.options).draws)
    recipes: Recipes = {
        (draw, held): partial(_fit, study, key, draw, held) for draw in draws for held in rounds
    }
    fits = shared.get(study.reduction_group(key), recipes)
    for name in recipes:
        if "impossible" in fits[name]:
            raise CannotExist(fits[name]["impossible"])
    return [{held: Reduction(study.panel, **fits[d, held]) for held in rounds} for d in draws]


def feature_sets(study: Study, key: TrialKey, fitted: Mapping[int, Reduction]) -> list[FeatureSet]:
    """The one set of k features; for `all`, each that the reducer offers in every round."""
    check_depth(key, min(reduction.depth for reduction in fitted.values()))
    if spare := study.reducers[key.reducer].passed_on(study.learners[key.learner]):
        more = study.panel.columns(*spare)
        fitted = {held: replace(r, columns=np.r_[r.columns, more]) for held, r in fitted.items()}
    if key.k or not fitted[TEST].cuts:
        return [FeatureSet(fitted, {held: key.k or r.depth for held, r in fitted.items()}, {})]
    offered = [
        FeatureSet(fitted, {held: r.cuts[i][1] for held, r in fitted.items()}, setting)
        for i, (setting, _) in enumerate(fitted[TEST].cuts)
    ]
    if usable := [features for features in offered if min(features.sizes.values())]:
        return usable
    raise CannotExist(f"no cut-off of {key.reducer} leaves a feature in every fold")


def _fit(study: Study, key: TrialKey, draw: int, held_out: int) -> Fit:
    started = time.perf_counter()
    panel, columns = study.panel, study.columns[key.reducer]
    reducer, rows = study.reducer(key, draw), study.reducer_split(key).fitting(held_out)
    y = panel.response(key.drug_id)[rows] if reducer.needs.response else None
    try:
        reducer.fit(Submatrix(panel.matrix, rows, columns), y)
    except CannotExist as reason:
        # Shared like any fit, so that the other trials need not find it out again.
        return {"impossible": str(reason)}
    fit: Fit
    if isinstance(reducer, Selector):
        fit = {"columns": columns[reducer.order_]}
    else:
        knowledge = study.knowledge[key.reducer]
        names = reducer.get_feature_names_out(knowledge.features).tolist()
        fit = {
            "values": reducer.transform(
                Submatrix(panel.matrix, np.arange(len(panel.matrix)), columns)
            ),
            "labels": (names, reducer.feature_types_out(knowledge.types)),
        }
    return fit | {"cuts": reducer.cuts(), "seconds": time.perf_counter() - started}
