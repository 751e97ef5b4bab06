"""Scores of predictions, in cross-validation and on the test lines. Undefined scores are NaN."""

import math
from collections.abc import Sequence

import numpy as np

from gridrun.arrays import Flags, Floats, Indices
from gridrun.data.panel import Panel
from gridrun.evaluation.search import Scores
from gridrun.learners.base import HeldOut

# Values whose range is below this share of their size differ only by rounding.
CONSTANT_TOLERANCE = 1e-10
# Two points always have an r of 1 or -1.
MIN_EXTERNAL_LINES = 3


class CrossValidation:
    """Scores held-out predictions, given each fold's responses and sensitivity threshold.

    `mse` is the mean of the folds' MSE. `balanced_mse` gives sensitive and resistant lines half
    the weight each; when a fold lacks either kind, the folds are pooled.
    """

    def __init__(self, observed: Sequence[Floats], thresholds: Sequence[float]) -> None:
        self.observed = np.concatenate(observed)
        sensitive = [y < threshold for y, threshold in zip(observed, thresholds, strict=True)]
        if not all(fold.any() and not fold.all() for fold in sensitive):
            sensitive = [np.concatenate(sensitive)]
        # Each score is a weighted sum of squared errors.
        self.weights = {
            "mse": _weights([np.ones(len(y), bool) for y in observed]),
            "balanced_mse": (_weights(sensitive) + _weights([~fold for fold in sensitive])) / 2,
        }

    def defines(self, metric: str) -> bool:
        return not np.isnan(self.weights[metric]).any()

    def __call__(self, held_out: HeldOut) -> Scores:
        errors = (_finite(held_out.predictions) - self.observed) ** 2 - held_out.excess
        # Not a matrix product, whose rounding differs by row and would break ties at random.
        return {name: (errors * weights).sum(axis=1) for name, weights in self.weights.items()}


def _weights(members: Sequence[Flags]) -> Floats:
    """Averages over each fold's members, and then over the folds."""
    return np.concatenate([fold / (fold.sum() or math.nan) for fold in members]) / len(members)


def held_out_scores(
    observed: Floats, predicted: Floats, training_mean: float, threshold: float
) -> dict[str, float]:
    """The test errors of one model."""
    errors = (_finite(predicted) - observed) ** 2
    test_mse, baseline_mse = _mean(errors), _mean((training_mean - observed) ** 2)
    return {
        "test_mse": test_mse,
        "baseline_mse": baseline_mse,
        "rel_rmse": math.sqrt(baseline_mse / test_mse) if test_mse else math.nan,
        "test_mse_sensitive": _mean(errors[observed < threshold]),
        "test_mse_resistant": _mean(errors[observed >= threshold]),
    }


def correlations(panel: Panel, drug_id: str, lines: Indices, predicted: Floats) -> dict[str, float]:
    """The r of predictions for `lines`: overall, within tissue, and against the second screen."""
    observed, external = panel.response(drug_id)[lines], math.nan
    if drug_id in panel.external:
        again = panel.external_responses[drug_id][lines]
        measured = ~np.isnan(again)
        if measured.sum() >= MIN_EXTERNAL_LINES:
            external = pearson(again[measured], predicted[measured])
    return {
        "test_pearson": pearson(observed, predicted),
        "within_tissue_pearson": pearson_within(observed, predicted, panel.tissue_codes[lines]),
        "external_pearson": external,
    }


def pearson(a: Floats, b: Floats) -> float:
    if is_constant(a) or is_constant(b):
        return math.nan
    return _cosine(a - a.mean(), b - b.mean())


def pearson_within(a: Floats, b: Floats, groups: Indices) -> float:
    """The r of `a` and `b`, each centred within every group. The group -1 is left out.

    So is a group of one, which centring makes zero. It is NaN when either is constant within every
    group, or when there is just one pair.
    """
    known = groups >= 0
    groups = groups[known]
    sizes = np.bincount(groups)
    if len(groups) - np.count_nonzero(sizes) < 2:
        return math.nan
    centred = []
    for values in a[known], b[known]:
        centred.append(values - np.bincount(groups, values)[groups] / sizes[groups])
        if np.abs(centred[-1]).max() <= CONSTANT_TOLERANCE * np.abs(values).max():
            return math.nan
    return _cosine(*centred)


def _cosine(a: Floats, b: Floats) -> float:
    cosine = float((a * b).sum()) / math.sqrt((a * a).sum()) / math.sqrt((b * b).sum())
    return max(-1.0, min(1.0, cosine))


def is_constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= CONSTANT_TOLERANCE * np.abs(values).max())


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan


def _finite(predictions: Floats) -> Floats:
    if not np.isfinite(predictions).all():
        raise FloatingPointError("the learner predicted a value that is not finite")
    return predictions
