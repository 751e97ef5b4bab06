"""No reduction at all."""

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.options import Count
from gridrun.reducers.base import Selector
from gridrun.reducers.submatrix import Submatrix


class GenomeWide(Selector):
    """Keep every feature, in the order given: Koras et al.'s GW."""

    ordered = False
    blockwise = True
    spare_types = ("mutation", "copy_number", "tissue")

    def __init__(self, k: Count | None = None) -> None:
        self.k = k

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        return np.arange(X.shape[1])
