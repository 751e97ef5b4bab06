"""Principal components of the standardised genes."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dsyrk

from gridrun.arrays import Floats
from gridrun.options import Count
from gridrun.reducers.base import Reducer, centre, inverse_scales
from gridrun.reducers.submatrix import Submatrix

# An eigenvalue below this share of the largest is rounding error, not a component.
RANK_TOLERANCE = 1e-11


class ScaledPCA(Reducer):
    """Project on the first `k` principal components of the features scaled to unit variance.

    This is R's `prcomp(X, scale.=TRUE)`, without whitening. It decomposes the smaller Gram matrix,
    the lines' or the features', so one of them should number no more than a few thousand. It keeps
    a reference to the fitting data, which must not change while it is in use.
    """

    blockwise = True

    def __init__(self, k: Count | None = None) -> None:
        self.k = k

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(n_samples - 1, n_features)

    def working_memory(self, n_samples: int, n_features: int) -> int:
        scores = 40 * n_samples * min(n_samples, n_features)
        return super().working_memory(n_samples, n_features) + scores

    def _fit(self, X: Submatrix, y: Floats) -> int:
        n_samples, n_features = X.shape
        self.mean_, self.inverse_scale_ = np.empty(n_features), np.zeros(n_features)
        self.loadings_ = None
        if n_features < n_samples:
            Z = np.hstack(list(self._learn_scales(X)))
            values, self.loadings_ = _leading(Z.T @ Z)
            scores = Z @ self.loadings_
        else:
            gram = np.zeros((n_samples, n_samples), order="F")
            for block in self._learn_scales(X):
                gram = dsyrk(1.0, block.T, beta=1.0, c=gram, trans=1, lower=1, overwrite_c=1)
            values, vectors = _leading(gram)
            scores = vectors * np.sqrt(values)
        # A component's sign is arbitrary; fix it so that every machine reports the same one.
        signs = np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(len(values))])
        scores *= signs
        if self.loadings_ is not None:
            self.loadings_ = self.loadings_ * signs
        self.explained_variance_ = values / (n_samples - 1)
        self.fitting_, self.scores_ = X, scores
        return len(values)

    def _learn_scales(self, X: Submatrix) -> Iterator[Floats]:
        """The standardised blocks, whose means and scales are learned on the way."""
        for span, block in X.blocks():
            self.mean_[span], squares = centre(block)
            self.inverse_scale_[span] = inverse_scales(squares / (len(block) - 1))
            block *= self.inverse_scale_[span]
            yield block

    def _transform(self, X: Submatrix, k: int) -> Floats:
        fitted = self.fitting_
        if X.matrix is not fitted.matrix or not np.array_equal(X.columns, fitted.columns):
            return self._project(X, k)
        # The fitting lines' scores are known, so only the others cost anything.
        scores = np.empty((len(X.matrix), k))
        scores[fitted.rows] = self.scores_[:, :k]
        if len(others := np.setdiff1d(X.rows, fitted.rows)):
            scores[others] = self._project(Submatrix(X.matrix, others, X.columns), k)
        return scores[X.rows]

    def _project(self, X: Submatrix, k: int) -> Floats:
        if self.loadings_ is not None:
            return np.hstack(list(self._scaled(X))) @ self.loadings_[:, :k]
        # With many features the loadings are as large as the data, and are never formed.
        n_samples = self.fitting_.shape[0]
        similarity = np.zeros((X.shape[0], n_samples))
        for new, fitting in zip(self._scaled(X), self._scaled(self.fitting_), strict=True):
            similarity += new @ fitting.T
        return similarity @ self.scores_[:, :k] / (self.explained_variance_[:k] * (n_samples - 1))

    def _scaled(self, X: Submatrix) -> Iterator[Floats]:
        for span, block in X.blocks():
            block -= self.mean_[span]
            block *= self.inverse_scale_[span]
            yield block

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        return [f"PC{number}" for number in range(1, len(self.explained_variance_) + 1)]


def _leading(gram: Floats) -> tuple[Floats, Floats]:
    """The non-zero eigenvalues of a lower triangle, largest first, and their vectors."""
    values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
    rank = int((values > RANK_TOLERANCE * values[-1]).sum())
    return values[::-1][:rank], vectors[:, ::-1][:, :rank]
