"""Fill the features that samples lack, and measure what that costs each model.

A count of missing genes says little: one gene may be a fifth of a model, and a thousand may be
none of it. So each model also predicts some known lines, as they are and with the same gaps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridrun.learners.base import Floats

# Gaps may move a model's predictions by this share of their standard deviation.
MAX_SHIFT = 0.25
PROBE_LINES = 100
# Samples with more patterns of gaps than this are all judged as if they had every gap.
MAX_PATTERNS = 20


@dataclass(frozen=True)
class Gaps:
    """`missing` has shape (n_samples, n_features), and `known` (n_lines, n_features)."""

    known: Floats
    missing: NDArray[np.bool_]

    @cached_property
    def _patterns(self) -> tuple[list[NDArray[np.bool_]], NDArray[np.intp]]:
        """The distinct sets of gaps, the empty one first, and which of them each sample has."""
        nothing = np.zeros(self.missing.shape[1], dtype=bool)
        distinct = {row.tobytes(): row for row in (nothing, *self.missing)}
        if len(distinct) > MAX_PATTERNS + 1:
            union = np.asarray(self.missing.any(axis=0))
            return [nothing, union], np.asarray(self.missing.any(axis=1), dtype=np.intp)
        number = {name: position for position, name in enumerate(distinct)}
        return list(distinct.values()), np.array([number[row.tobytes()] for row in self.missing])

    def rows(self, new: Floats) -> Floats:
        """What each model is to predict: `new` with the known means in its gaps, then probes."""
        if not self.missing.any():
            return new
        mean, probes = self.known.mean(axis=0), self.known[:: -(-len(self.known) // PROBE_LINES)]
        masked = (np.where(pattern, mean, probes) for pattern in self._patterns[0])
        return np.vstack([np.where(self.missing, mean, new), *masked])

    def shifts(self, predicted: Floats) -> Floats:
        """How far each sample's gaps move a model, given its predictions for `rows`."""
        if not self.missing.any():
            return np.zeros(len(self.missing))
        patterns, own = self._patterns
        probed = predicted[len(self.missing) :].reshape(len(patterns), -1)
        moved = np.sqrt(((probed - probed[0]) ** 2).mean(axis=1))
        # The floor keeps rounding from counting against a model that predicts a constant.
        return moved[own] / max(probed[0].std(), 1e-6 * np.abs(probed[0]).max(), 1e-300)
