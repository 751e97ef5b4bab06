"""The most variable genes."""

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.options import Count
from gridrun.reducers.base import Selector, centre, descending
from gridrun.reducers.submatrix import Submatrix


class TopVariance(Selector):
    """Keep the `k` features that vary most across the fitting lines."""

    blockwise = True

    def __init__(self, k: Count | None = None) -> None:
        self.k = k

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        return descending(np.concatenate([centre(block)[1] for _, block in X.blocks()]))
