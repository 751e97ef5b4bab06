"""Fit a reducer once for each round, in a form that every k and learner can read."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridrun.data.panel import Panel
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.sharing import Fit, SharedFits
from gridrun.evaluation.study import Study
from gridrun.reducers.base import Selector
from gridrun.reducers.submatrix import Floats, Indices, Submatrix


@dataclass(frozen=True)
class Reduction:
    """A fitted reducer's features, best first, for every cell line.

    A selector gives `columns` of the panel. Any other reducer gives `values`, with `names`.
    """

    panel: Panel
    seconds: float
    columns: Indices | None = None
    values: Floats | None = None
    names: list[str] | None = None

    @property
    def depth(self) -> int:
        return len(self.columns) if self.columns is not None else len(self.names or ())

    def matrix(self, rows: Indices, k: int | None) -> Floats:
        if self.columns is not None:
            return Submatrix(self.panel.matrix, rows, self.columns[:k]).take()
        assert self.values is not None
        return np.ascontiguousarray(self.values[rows, :k])

    def features(self, k: int | None) -> list[str]:
        if self.columns is not None:
            return [self.panel.features[column] for column in self.columns[:k].tolist()]
        return (self.names or [])[:k]


def reductions(
    study: Study, key: TrialKey, rounds: list[int], shared: SharedFits
) -> list[dict[int, Reduction]]:
    """For each of the reducer's draws, its fit in each round."""
    choice = study.reducers[key.reducer]
    draws = range(choice.method(**choice.options).draws)
    recipes = {(d, held): partial(_fit, study, key, d, held) for d in draws for held in rounds}
    fits = shared.get(study.reduction_group(key), recipes)  # type: ignore[arg-type]
    return [{held: Reduction(study.panel, **fits[d, held]) for held in rounds} for d in draws]


def _fit(study: Study, key: TrialKey, draw: int, held_out: int) -> Fit:
    started = time.perf_counter()
    panel, columns = study.panel, study.columns[key.reducer]
    reducer = study.reducer(key, draw)
    rows = study.reducer_split(key.reducer, key.drug_id, key.repeat).fitting(held_out)
    y = panel.response(key.drug_id)[rows] if reducer.needs.response else None
    reducer.fit(Submatrix(panel.matrix, rows, columns), y)
    fit: Fit
    if isinstance(reducer, Selector):
        fit = {"columns": columns[reducer.order_]}
    else:
        every_line = Submatrix(panel.matrix, np.arange(len(panel.cell_lines)), columns)
        fit = {
            "values": reducer.transform(every_line),
            "names": reducer.get_feature_names_out(study.feature_names[key.reducer]).tolist(),
        }
    return fit | {"seconds": time.perf_counter() - started}
