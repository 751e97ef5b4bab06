"""The inputs of the default autoencoders, and their reuse by fits that differ only in k."""

import math

import numpy as np

from gridrun.arrays import Floats
from gridrun.reducers.pca import ScaledPCA
from gridrun.reducers.submatrix import Submatrix

# Enough for eleven rounds on a thousand lines.
MAX_SHARED_BYTES = 160 * 2**20


class LineSpace:
    """Standardised features, rotated on to the directions that the fitting lines span.

    These are all the principal components, so nothing about the fitting lines is lost, and a
    squared error is the same before and after. But a network that reads them has one input for each
    line where it had one for each gene. Their mean variance is 1.
    """

    def __init__(self, X: Submatrix) -> None:
        self.pca = ScaledPCA().fit(X)
        self.scale = math.sqrt(self.pca.explained_variance_.mean())

    def transform(self, X: Submatrix) -> Floats:
        return self.pca.transform(X) / self.scale


class _SharedSpace(LineSpace):
    """Knows the scores of every line in the matrix that it was fitted on a part of."""

    def __init__(self, X: Submatrix) -> None:
        super().__init__(X)
        self.fitting = X
        self.scores = super().transform(Submatrix(X.matrix, np.arange(len(X.matrix)), X.columns))
        self.n_bytes = self.scores.nbytes + self.pca.scores_.nbytes

    def covers(self, X: Submatrix) -> bool:
        return X.matrix is self.fitting.matrix and X.columns is self.fitting.columns

    def transform(self, X: Submatrix) -> Floats:
        return self.scores[X.rows] if self.covers(X) else super().transform(X)


# Of one matrix, the newest last.
_recent: list[_SharedSpace] = []


def shared_line_space(X: Submatrix) -> LineSpace:
    """`LineSpace(X)`, which this process remembers when `X` is some rows of a read-only matrix.

    That is how a sweep passes each round, once for every k, and the rotation takes longer than
    the training that follows it.
    """
    if X.matrix.flags.writeable or len(X.rows) == len(X.matrix):
        return LineSpace(X)
    _recent[:] = [space for space in _recent if space.fitting.matrix is X.matrix]
    for space in _recent:
        if space.covers(X) and np.array_equal(space.fitting.rows, X.rows):
            return space
    fresh = _SharedSpace(X)
    _recent.append(fresh)
    while sum(space.n_bytes for space in _recent) > MAX_SHARED_BYTES:
        del _recent[0]
    return fresh
