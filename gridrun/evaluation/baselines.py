"""What a model must beat on a drug's test lines, and the yardsticks to read it by.

A yardstick reads measurements of the test lines, so it cannot predict a new sample. Nothing here
may feed a model or a choice.
"""

from typing import Any

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.data.panel import Panel
from gridrun.evaluation.metrics import CONSTANT_TOLERANCE, correlations, is_constant
from gridrun.evaluation.screen import DrugScreen
from gridrun.evaluation.splits import TEST

YARDSTICKS = ("general_sensitivity", "screen_agreement")


class Baselines:
    """Scores the baselines of any drug and split of one panel."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        measured = ~np.isnan(panel.responses)
        self._measured = measured.astype(np.float64)
        self._values = np.where(measured, panel.responses, 0.0)
        self._squares = self._values**2
        self._names = np.array([name.casefold() for name in panel.drug_names])

    def rows(self, drug_id: str, screen: DrugScreen) -> list[dict[str, Any]]:
        """A row for each baseline that the panel allows. NaN stands for null."""
        panel, y = self.panel, screen.y
        training, test = screen.split.fitting(TEST), screen.split.held(TEST)
        predictions = {"training_mean": np.full(len(test), screen.training.mean())}
        if panel.tissue_names:
            predictions["tissue_mean"] = tissue_means(y, panel.tissue_codes, training, test)
        if (sensitivity := self._sensitivity(drug_id, training)) is not None:
            predictions["general_sensitivity"] = along_line(y, sensitivity, training, test)
        scores = {
            name: {"test_mse": float(np.mean((predicted - y[test]) ** 2))}
            | correlations(panel, drug_id, test, predicted)
            for name, predicted in predictions.items()
        }
        if drug_id in panel.external:
            agreement = correlations(panel, drug_id, test, y[test])["external_pearson"]
            scores["screen_agreement"] = {"external_pearson": agreement}
        sizes = {"n_test": len(test), "n_external": panel.n_external(drug_id, test)}
        return [
            {"baseline": name, "yardstick": name in YARDSTICKS, **own, **sizes}
            for name, own in scores.items()
        ]

    def _sensitivity(self, drug_id: str, training: Indices) -> Floats | None:
        """Each line's mean response to the other drugs, standardised on the `training` lines.

        Another id with the drug's name is the same compound, so it is no other drug.
        """
        fitting = np.zeros(self._values.shape[1])
        fitting[training] = 1
        # einsum, because BLAS rounds differently with the number of threads.
        n, total, squares = (
            np.einsum("dl,l->d", each, fitting)
            for each in (self._measured, self._values, self._squares)
        )
        mean, mean_square = total / np.maximum(n, 1), squares / np.maximum(n, 1)
        variance = mean_square - mean**2
        others = self._names != self._names[self.panel.drug_index[drug_id]]
        others &= variance > CONSTANT_TOLERANCE * mean_square
        if not others.any():
            return None
        scale = others / np.sqrt(np.where(others, variance, 1))
        sums = np.einsum("d,dl->l", scale, self._values)
        sums -= np.einsum("d,dl->l", scale * mean, self._measured)
        counts = np.einsum("d,dl->l", others.astype(np.float64), self._measured)
        return sums / np.where(counts > 0, counts, np.nan)


def tissue_means(y: Floats, tissues: Indices, training: Indices, test: Indices) -> Floats:
    """Each test line's tissue's training mean; the overall one for an unknown or unseen tissue."""
    known = training[tissues[training] >= 0]
    # The spare last place stays empty, and is where the code -1 points.
    size = tissues.max() + 2
    counts = np.bincount(tissues[known], minlength=size)
    means = np.bincount(tissues[known], y[known], minlength=size) / np.maximum(counts, 1)
    return np.where(counts > 0, means, y[training].mean())[tissues[test]]


def along_line(y: Floats, x: Floats, training: Indices, test: Indices) -> Floats:
    """The least-squares line through the training lines; their mean where `x` is NaN."""
    fitting, fallback = training[~np.isnan(x[training])], y[training].mean()
    if len(fitting) < 2 or is_constant(x[fitting]):
        return np.full(len(test), fallback)
    centre = x[fitting].mean()
    offsets = x[fitting] - centre
    slope = (offsets * y[fitting]).sum() / (offsets**2).sum()
    return np.nan_to_num(y[fitting].mean() + slope * (x[test] - centre), nan=fallback)
