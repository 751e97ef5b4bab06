"""The genes most correlated with the response."""

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.options import Count
from gridrun.reducers.base import Needs, Selector, descending
from gridrun.reducers.submatrix import Submatrix


class TopCorrelation(Selector):
    """Keep the `k` features with the largest absolute Pearson correlation to the response."""

    needs = Needs(response=True)
    blockwise = True

    def __init__(self, k: Count | None = None) -> None:
        self.k = k

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        y, ones = y - y.mean(), np.ones(len(y))
        # The response's own spread is the same for every feature, so it is left out.
        strength = np.zeros(X.shape[1])
        for span, block in X.blocks():
            # Less its first line, a column is near enough to centred that little cancels below.
            block -= block[0].copy()
            squares = np.einsum("ij,ij->j", block, block) - (ones @ block) ** 2 / len(y)
            np.divide(np.abs(y @ block), np.sqrt(squares), out=strength[span], where=squares > 0)
        return descending(strength)


def descending_then_by_correlation(scores: Floats, X: Submatrix, y: Floats) -> Indices:
    """For scores with many ties, so that the whole ranking means something."""
    order = TopCorrelation().fit(X, y).order_
    return order[descending(scores[order])]
