"""Scores of predictions, in cross-validation and on the test lines."""

import math
from collections.abc import Sequence

import numpy as np

from gridrun.evaluation.search import Scores
from gridrun.learners.base import Floats, HeldOut

# Predictions whose range is below this share of their size differ only by rounding.
CONSTANT_TOLERANCE = 1e-10


class CrossValidation:
    """Scores held-out predictions against the responses of each fold."""

    def __init__(self, observed: Sequence[Floats]) -> None:
        self.observed = np.concatenate(observed)
        # Each score is a weighted sum of squared errors. These weights give the mean fold's MSE.
        self.weights = {"mse": _fold_weights([np.ones(len(fold), bool) for fold in observed])}

    def __call__(self, held_out: HeldOut) -> Scores:
        errors = (held_out.predictions - self.observed) ** 2 - held_out.excess
        if not np.isfinite(errors).all():
            raise FloatingPointError("the learner predicted a value that is not finite")
        # Not a matrix product, whose rounding differs by row and would break ties at random.
        return {name: (errors * weights).sum(axis=1) for name, weights in self.weights.items()}


def _fold_weights(members: Sequence[np.ndarray]) -> Floats:
    return np.concatenate([fold / fold.sum() for fold in members]) / len(members)


def held_out_scores(observed: Floats, predicted: Floats, training_mean: float) -> dict[str, float]:
    """Test errors of one model. A score that is undefined is NaN."""
    if not np.isfinite(predicted).all():
        raise FloatingPointError("the learner predicted a value that is not finite")
    test_mse = float(np.mean((predicted - observed) ** 2))
    baseline_mse = float(np.mean((training_mean - observed) ** 2))
    return {
        "test_mse": test_mse,
        "baseline_mse": baseline_mse,
        "test_pearson": pearson(observed, predicted),
        "rel_rmse": math.sqrt(baseline_mse / test_mse) if test_mse else math.nan,
    }


def pearson(a: Floats, b: Floats) -> float:
    """Pearson's r, or NaN when either side is constant."""
    if is_constant(a) or is_constant(b):
        return math.nan
    return float(np.corrcoef(a, b)[0, 1])


def is_constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= CONSTANT_TOLERANCE * np.abs(values).max())
