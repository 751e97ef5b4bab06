"""The ensemble's kernels: a broad one, and focused ones on the few relevant features."""

import numpy as np
from numpy.typing import NDArray

from gridrun.arrays import Floats
from gridrun.learners.kernels import Products, Standardised
from gridrun.learners.spectrum import Spectrum
from gridrun.reducers.base import descending
from gridrun.reducers.submatrix import Submatrix


class BroadKernel:
    """The mean of two linear kernels, on the features and on their ranks. Its mean diagonal is 1.

    Within a type, a feature that varies more weighs a little more, as it is measured better.
    Two-valued features, such as mutations, count only when there is no other kind: in bulk they add
    noise, and the focused kernels find those that matter.

    Parameters
    ----------
    X : ndarray of shape (n_lines, n_features)
        The fitting lines, in which every feature varies.
    types : ndarray of shape (n_features,)
    """

    def __init__(self, X: Floats, types: NDArray[np.str_]) -> None:
        weights = np.sqrt(X.std(axis=0))
        for kind in np.unique(types):
            weights[types == kind] /= weights[types == kind].mean()
        self.ascending = np.sort(X.T.copy())
        graded = np.count_nonzero(np.diff(self.ascending), axis=1) > 1
        if graded.any():
            weights *= graded
        weights /= 2 * weights.sum()
        self.values = Standardised(Submatrix.whole(X), weights)
        self.ranks = Standardised(Submatrix.whole(self._ranks(X)), weights)

    def __call__(self, X: Floats) -> Floats:
        ranks = self.ranks.fitting.matrix if X is self.values.fitting.matrix else self._ranks(X)
        return _products(self.values, X).inner + _products(self.ranks, ranks).inner

    def _ranks(self, X: Floats) -> Floats:
        """Twice each value's mid-rank among the fitting lines."""
        ranks = np.empty(X.shape[::-1])
        for column, (known, values) in enumerate(zip(self.ascending, X.T.copy(), strict=True)):
            # Values in order are found several times faster.
            order = values.argsort()
            rising = values[order]
            ranks[column, order] = known.searchsorted(rising) + known.searchsorted(rising, "right")
        return ranks.T.copy()


class FocusedKernel:
    """A Gaussian kernel on the `count` most relevant features, each weighted by its relevance.

    `gamma` is as in `KernelRidge`.
    """

    def __init__(self, X: Floats, relevance: Floats, count: int, gamma: float) -> None:
        columns = np.sort(descending(relevance)[:count])
        weights = relevance[columns] + np.finfo(float).tiny
        self.scaled = Standardised(Submatrix.whole(X).narrowed(columns), weights / weights.sum())
        self.gamma = gamma

    def __call__(self, X: Floats) -> Floats:
        return _products(self.scaled, X).gaussian(self.gamma / 2)


def squared_correlations(X: Floats, targets: Floats, whitener: Floats | None = None) -> Floats:
    """Shape (n_features, n_targets), for centred targets; `whitener` mixes the lines first."""

    def directions(columns: Floats) -> Floats:
        whitened = columns if whitener is None else whitener @ columns
        lengths = np.linalg.norm(whitened, axis=0)
        return whitened / np.where(lengths > 0, lengths, 1)

    lines, of_targets = Submatrix.whole(X), directions(targets)
    blocks = Standardised(lines).blocks(lines)
    return np.vstack([directions(block).T @ of_targets for block in blocks]) ** 2


def whitening(spectrum: Spectrum, noise_ratio: float) -> Floats:
    """The matrix that removes what related lines share, as a mixed model's association test does.

    Without it, the thousands of genes that follow a tissue outrank the few that matter.
    """
    values, vectors = spectrum
    removed = 1 - np.sqrt(noise_ratio / (values + noise_ratio))
    return np.eye(len(vectors)) - (vectors * removed) @ vectors.T


def _products(scaled: Standardised, X: Floats) -> Products:
    fitting = scaled.fitting
    same = X is fitting.matrix
    return scaled.products(fitting if same else Submatrix.whole(X).narrowed(fitting.columns))
