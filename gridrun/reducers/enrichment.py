"""Genes whose outlying lines gather at the sensitive or the resistant end of the response."""

from dataclasses import replace

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.options import Count, Positive
from gridrun.reducers.base import Needs, Selector, centre
from gridrun.reducers.enrichment_kernel import log_tail, running_sum_scores
from gridrun.reducers.submatrix import Submatrix

# Log p-values that agree to this many decimals are tied.
DECIMALS = 8


class Enrichment(Selector):
    """Keep the `k` features whose high or low lines are most enriched at an end of the response.

    Each feature has an "up" and a "down" set of lines, tested by the exact one-sided
    Kolmogorov-Smirnov test and adjusted by Benjamini-Hochberg. The four lists, up or down by
    sensitive or resistant, take turns. Ties go to the earlier column, and tied responses keep
    the order of the rows. Features with two empty sets come last.

    Parameters
    ----------
    k : int or None
        How many features to keep.
    z : float
        A line is "up" when its z-score is above `z`, and "down" when it is below `-z`.
    """

    needs = Needs(response=True)
    blockwise = True

    def __init__(self, k: Count | None = None, z: Positive = 1.65) -> None:
        self.k = k
        self.z = z

    def working_memory(self, n_samples: int, n_features: int) -> int:
        # Two tests for each feature, with their scores and ranks.
        return super().working_memory(n_samples, n_features) + 160 * n_features

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        sizes, scores = self._scores(replace(X, rows=X.rows[np.argsort(y, kind="stable")]))
        tested = sizes > 0
        log_p = np.full(sizes.shape, np.inf)
        log_p[tested] = log_tail(len(y), sizes[tested], np.abs(scores[tested]))
        for side, kept in zip(log_p, tested, strict=True):
            side[kept] = _benjamini_hochberg(side[kept]).round(DECIMALS)
        return _merge(log_p, np.sign(scores))

    def _scores(self, ordered: Submatrix) -> tuple[Indices, Indices]:
        """Sizes and scores, each of shape (2, n_features): the up sets, then the down sets."""
        n_samples, n_features = ordered.shape
        sizes, scores = np.empty((2, 2, n_features), dtype=np.intp)
        for span, block in ordered.blocks():
            limit = self.z * np.sqrt(centre(block)[1] / (n_samples - 1))
            sizes[0, span], scores[0, span] = running_sum_scores(block > limit)
            sizes[1, span], scores[1, span] = running_sum_scores(block < -limit)
        return sizes, scores


def _benjamini_hochberg(log_p: Floats) -> Floats:
    """Adjust p-values as logarithms, which keep apart those too small for a float."""
    order = np.argsort(log_p)
    scaled = log_p[order] + np.log(len(order) / np.arange(1, len(order) + 1))
    adjusted = np.empty_like(log_p)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def _ranks(log_p: Floats, ends: Indices) -> Floats:
    """Each set's rank among those of its side and end; infinite where its end is 0."""
    ranks = np.full(log_p.shape, np.inf)
    for side in (0, 1):
        for end in (1, -1):
            listed = np.flatnonzero(ends[side] == end)
            order = listed[np.argsort(log_p[side, listed], kind="stable")]
            ranks[side, order] = np.arange(len(order))
    return ranks


def _merge(log_p: Floats, ends: Indices) -> Indices:
    """Keep each gene in the list where it ranks best, rank again, and let the lists take turns."""
    better_side = np.lexsort((log_p, _ranks(log_p, ends)), axis=0)[0]
    genes = np.arange(log_p.shape[1])
    kept = np.zeros_like(ends)
    kept[better_side, genes] = ends[better_side, genes]
    return np.lexsort((log_p[better_side, genes], _ranks(log_p, kept)[better_side, genes]))
