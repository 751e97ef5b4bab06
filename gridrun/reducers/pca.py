"""Principal components of the standardised genes."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dsyrk

from gridrun.options import Count
from gridrun.reducers.base import Reducer, centre
from gridrun.reducers.submatrix import Floats, Submatrix

# An eigenvalue below this share of the largest is rounding error, not a component.
RANK_TOLERANCE = 1e-11


class ScaledPCA(Reducer):
    """Project on the first `k` principal components of the features scaled to unit variance.

    This is R's `prcomp(X, scale.=TRUE)`, without whitening. It decomposes the lines' Gram matrix,
    which is small however many genes there are, and suits up to a few thousand lines. It keeps a
    reference to the fitting data, which must not change while it is in use.
    """

    def __init__(self, k: Count | None = None) -> None:
        self.k = k

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(n_samples - 1, n_features)

    def _fit(self, X: Submatrix, y: Floats) -> int:
        n_samples, n_features = X.shape
        self.mean_, self.inverse_scale_ = np.empty(n_features), np.zeros(n_features)
        gram = np.zeros((n_samples, n_samples), order="F")
        for span, block in X.blocks():
            self.mean_[span], squares = centre(block)
            deviation = np.sqrt(squares / (n_samples - 1))
            np.divide(1, deviation, out=self.inverse_scale_[span], where=squares > 0)
            block *= self.inverse_scale_[span]
            gram = dsyrk(1.0, block.T, beta=1.0, c=gram, trans=1, lower=1, overwrite_c=1)
        values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        rank = int((values > RANK_TOLERANCE * values[-1]).sum())
        values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
        # A component's sign is arbitrary; fix it so that every machine reports the same one.
        vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(rank)])
        self.explained_variance_ = values / (n_samples - 1)
        # The loadings are Z.T @ weights_, never formed: they are as large as the data.
        self.weights_ = vectors / np.sqrt(values)
        self.fitting_ = X
        return rank

    def _transform(self, X: Submatrix, k: int) -> Floats:
        fitted = self.fitting_
        if X.matrix is not fitted.matrix or not np.array_equal(X.columns, fitted.columns):
            return self._project(X, k)
        # The fitting lines' scores are the scaled eigenvectors, so only the others cost anything.
        scores = np.empty((len(X.matrix), k))
        eigenvalues = self.explained_variance_[:k] * (fitted.shape[0] - 1)
        scores[fitted.rows] = self.weights_[:, :k] * eigenvalues
        if len(others := np.setdiff1d(X.rows, fitted.rows)):
            scores[others] = self._project(Submatrix(X.matrix, others, X.columns), k)
        return scores[X.rows]

    def _project(self, X: Submatrix, k: int) -> Floats:
        similarity = np.zeros((X.shape[0], self.fitting_.shape[0]))
        for new, fitting in zip(self._scaled(X), self._scaled(self.fitting_), strict=True):
            similarity += new @ fitting.T
        return similarity @ self.weights_[:, :k]

    def _scaled(self, X: Submatrix) -> Iterator[Floats]:
        for span, block in X.blocks():
            block -= self.mean_[span]
            block *= self.inverse_scale_[span]
            yield block

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        return [f"PC{number}" for number in range(1, len(self.explained_variance_) + 1)]
