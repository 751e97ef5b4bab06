"""Search spaces: which values each hyperparameter may take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Params = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def points(self, count: int) -> tuple[Any, ...]:
        """Up to `count` evenly spaced values, ascending."""
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, count)
        return tuple(np.unique(values.round().astype(int) if self.integer else values).tolist())


# A tuple lists the values to try; a tuple of one fixes the hyperparameter.
Dimension = tuple[Any, ...] | Range
Space = dict[str, Dimension]


@dataclass(frozen=True)
class Problem:
    """What a default search space may depend on.

    Attributes
    ----------
    n_features : int
        Columns that the learner gets.
    response_sd : float
        Standard deviation of the response on the training lines.
    exhaustive : bool
        Whether every combination will be tried, which calls for the published grid.
    """

    n_features: int
    response_sd: float
    exhaustive: bool
