"""Ridge regression from one eigendecomposition, for any penalty and any subset of its lines.

With the centred kernel of n lines written as U diag(s) U', the fit under a penalty is H y, where
H = 11'/n + U diag(s / (s + penalty)) U'. A line whose response equals its own fitted value has no
say in the fit. So leaving out the unmeasured lines m is the same as giving them the responses that
solve (I - H[m, m]) y[m] = H[m, measured] y[measured], a system as small as their number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from gridrun.arrays import Flags, Floats
from gridrun.reducers.pca import RANK_TOLERANCE

# The path's usual length, for choosing a route. The actual one would let it change a last digit.
TYPICAL_PATH = 20
# Operations in an eigendecomposition, over the cube of its size, at a matrix product's speed.
EIGH_COST = 20


class RidgePath(NamedTuple):
    """A fit for each penalty. A line's prediction is `kernel_row @ vectors @ weights + intercept`.

    Attributes
    ----------
    weights : ndarray of shape (n_penalties, rank)
    intercepts : ndarray of shape (n_penalties,)
    deviance : ndarray of shape (n_penalties,)
        -2 log restricted likelihood of the matching Gaussian process, up to a constant.
    """

    weights: Floats
    intercepts: Floats
    deviance: Floats

    def predict(self, projected: Floats) -> Floats:
        """Shape (n_penalties, n_lines), from those lines' centred kernel rows times `vectors`."""
        return self.weights @ projected.T + self.intercepts[:, np.newaxis]


class Spectrum(NamedTuple):
    """The non-zero eigenvalues of a centred kernel, and their vectors: shape (n_lines, rank)."""

    values: Floats
    vectors: Floats

    @classmethod
    def of_kernel(cls, kernel: Floats) -> "Spectrum":
        values, vectors = eigh(kernel, driver="evd", check_finite=False)
        kept = values > RANK_TOLERANCE * values.max(initial=0)
        return cls(values[kept], np.ascontiguousarray(vectors[:, kept]))

    @classmethod
    def of_features(cls, centred: Floats) -> "Spectrum":
        """Of the linear kernel, through the smaller of the two Gram matrices."""
        if centred.shape[1] >= len(centred):
            return cls.of_kernel(centred @ centred.T)
        values, rotation = cls.of_kernel(centred.T @ centred)
        return cls(values, centred @ (rotation / np.sqrt(values)))

    def solve(self, y: Floats, penalties: ArrayLike) -> RidgePath:
        """The exact fits, with a free intercept, to the lines where `y` is not NaN."""
        penalties, missing = np.asarray(penalties, dtype=np.float64), np.isnan(y)
        n_missing, rank = int(missing.sum()), len(self.values)
        small, large = sorted([len(y) - n_missing, rank])
        filling = TYPICAL_PATH * n_missing**2 * (rank + n_missing)
        if filling > small**2 * (large + EIGH_COST * small):
            return self._solve_afresh(y, missing, penalties)
        return self._solve_by_filling(y, missing, penalties)

    def leverages(self, penalties: Floats) -> Floats:
        """The diagonal of H with every line measured: shape (n_lines, n_penalties)."""
        shrinkage = self.values[:, np.newaxis] / np.add.outer(self.values, penalties)
        return 1 / len(self.vectors) + self.vectors**2 @ shrinkage

    def _solve_by_filling(self, y: Floats, missing: Flags, penalties: Floats) -> RidgePath:
        n_lines, rank = self.vectors.shape
        mean, absent = y[~missing].mean(), self.vectors[missing]
        centred = np.where(missing, 0, y - mean)
        inverse = 1 / np.add.outer(penalties, self.values)
        shrinkage, known = self.values * inverse, centred @ self.vectors

        # One product gives H[m, m] for every penalty.
        shape = len(penalties), len(absent), len(absent)
        scaled = (shrinkage[:, np.newaxis] * absent).reshape(shape[0] * shape[1], rank)
        system = np.eye(len(absent)) - 1 / n_lines - (scaled @ absent.T).reshape(shape)
        pull = (shrinkage * known) @ absent.T
        filled = np.linalg.solve(system, pull[..., np.newaxis])[..., 0]

        misfit = centred @ centred - shrinkage @ known**2 - (pull * filled).sum(axis=1)
        volume = np.linalg.slogdet(system)[1] - np.log(penalties[:, np.newaxis] * inverse).sum(1)
        freedom = n_lines - len(absent) - 1
        return RidgePath(
            (known + filled @ absent) * inverse,
            mean + filled.sum(axis=1) / n_lines,
            freedom * np.log(np.maximum(misfit, np.finfo(float).tiny)) + volume,
        )

    def _solve_afresh(self, y: Floats, missing: Flags, penalties: Floats) -> RidgePath:
        """Decompose the measured lines' principal coordinates: cheaper when those are few."""
        lengths = np.sqrt(self.values)
        coordinates = self.vectors[~missing] * lengths
        # Less the first line, so that equal lines leave zeros rather than rounding error.
        centred = coordinates - coordinates[0]
        centred -= centred.mean(axis=0)
        own = Spectrum.of_features(centred)
        path = own.solve(y[~missing], penalties)
        slopes = path.weights @ own.vectors.T @ centred
        intercepts = path.intercepts - slopes @ coordinates.mean(axis=0)
        return RidgePath(slopes / lengths, intercepts, path.deviance)
