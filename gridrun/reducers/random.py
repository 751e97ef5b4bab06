"""Random genes: the yardstick that any selection should beat."""

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.options import Count, Seed
from gridrun.reducers.base import Selector
from gridrun.reducers.submatrix import Submatrix


class RandomFeatures(Selector):
    """Keep `k` features drawn without replacement. A sweep averages over `draws` such sets."""

    blockwise = True

    def __init__(self, k: Count | None = None, draws: Count = 10, random_state: Seed = 0) -> None:
        self.k = k
        self.draws = draws
        self.random_state = random_state

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        return np.random.default_rng(self.random_state).permutation(X.shape[1])
