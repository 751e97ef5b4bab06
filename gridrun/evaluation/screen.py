"""One drug's responses under one split: what all of its trials have in common."""

from functools import cached_property

import numpy as np

from gridrun.arrays import Floats
from gridrun.errors import CannotExist
from gridrun.evaluation.metrics import CrossValidation, is_constant
from gridrun.evaluation.splits import TEST, Split
from gridrun.evaluation.threshold import sensitivity_threshold

# The published bandwidth is for ln IC50. Any other measure gets about the same share of its spread.
BANDWIDTH_PER_SD = 1 / 3


class DrugScreen:
    """Raises `CannotExist` when the drug's lines allow no trial.

    Parameters
    ----------
    y : ndarray of shape (n_lines,)
        NaN where the drug was not measured.
    threshold : float, optional
        A published threshold. Without one, each round derives its own from its fitting lines.
    """

    def __init__(self, y: Floats, split: Split, measure: str, threshold: float | None) -> None:
        self.y, self.split = y, split.within(~np.isnan(y))
        self.measure, self.given_threshold = measure, threshold
        self.split.check_usable()
        self.training = y[self.split.fitting(TEST)]
        if is_constant(self.training):
            raise CannotExist("the response is the same on every training line")

    @cached_property
    def thresholds(self) -> dict[int, float]:
        """For each round, the response below which a line is sensitive."""
        return {
            held: self._threshold(self.y[self.split.fitting(held)]) for held in self.split.rounds
        }

    @cached_property
    def cross_validation(self) -> CrossValidation:
        folds = self.split.rounds[:-1]
        return CrossValidation(
            [self.y[self.split.held(held)] for held in folds],
            [self.thresholds[held] for held in folds],
        )

    def _threshold(self, fitting: Floats) -> float:
        if self.given_threshold is not None:
            return self.given_threshold
        if self.measure == "ln_ic50" or is_constant(fitting):
            return sensitivity_threshold(fitting)
        return sensitivity_threshold(fitting, BANDWIDTH_PER_SD * float(fitting.std()))
