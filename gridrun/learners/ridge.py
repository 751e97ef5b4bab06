"""Ridge regression, linear and with a Gaussian kernel."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats
from gridrun.learners.base import Factors, Learner, LinearLearner
from gridrun.learners.kernels import Standardised, centred
from gridrun.learners.space import Problem, Range, Space
from gridrun.learners.spectrum import RidgePath, Spectrum
from gridrun.options import Positive, check_options
from gridrun.reducers.submatrix import Submatrix

# How many values stand for a range of `gamma`. Each costs a factorisation that all drugs share.
GAMMA_POINTS = 5


class _Spectral(Learner):
    """Its factors are the fitting lines' `Spectrum`, and the held-out lines projected on it."""

    path = "penalty"
    factorised = True
    penalty: float

    def predict_path(self, factors: Factors, y: Floats, values: Sequence[float]) -> Floats:
        return _solve(factors, y, values).predict(factors["held"])

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        check_options(self)
        features, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return features, response.astype(np.float64)


class Ridge(_Spectral, LinearLearner):
    """Minimises |y - b0 - Zb|^2 + penalty * |b|^2 on standardised columns Z.

    This is scikit-learn's `StandardScaler` and then `Ridge(alpha=penalty)`.
    """

    # No coefficient is zero, so all genes would add a row for each gene and drug.
    max_importances = 500

    def __init__(self, penalty: Positive = 1.0) -> None:
        self.penalty = penalty

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        # The best penalty is about k times the ratio of noise to signal.
        return {"penalty": Range(0.01 * problem.n_features, 1000 * problem.n_features, log=True)}

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        """Every round's factors, and one decomposition. Features stay in place."""
        return 8 * (n_folds + 7) * n_samples * min(n_samples, n_features) + 100 * n_features

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, response = self._validated(X, y)
        lines = Submatrix.whole(features)
        factors = self.factorise(lines, Submatrix.whole(features[:0]))
        self.standardised_coef_ = self.importances_from(factors, lines, response)
        self.coef_ = self.standardised_coef_ * factors["inverse_scale"]
        self.intercept_ = float(response.mean() - features.mean(axis=0) @ self.coef_)
        return self

    def factorise(self, X_fit: Submatrix, X_held: Submatrix) -> Factors:
        n_lines, n_features = X_fit.shape
        if n_features < n_lines:
            # Scattered columns are slow to pick, so they are picked once.
            scaled = Standardised(Submatrix.whole(X_fit.take()))
            Z = scaled.take(scaled.fitting)
            spectrum = Spectrum.of_features(Z)
            held = scaled.take(X_held) @ (Z.T @ spectrum.vectors)
        else:
            scaled = Standardised(X_fit)
            spectrum = Spectrum.of_kernel(scaled.products(X_fit).inner)
            held = scaled.products(X_held).inner @ spectrum.vectors
        return spectrum._asdict() | {"held": held, "inverse_scale": scaled.inverse_scale}

    def importances_from(self, factors: Factors, X_fit: Submatrix, y: Floats) -> Floats:
        dual = factors["vectors"] @ _solve(factors, y, [self.penalty]).weights[0]
        # Weights that sum to zero need no centred features.
        return _weighted_sums(X_fit, dual - dual.mean()) * factors["inverse_scale"]


class KernelRidge(_Spectral):
    """Ridge regression with a Gaussian kernel on standardised columns, and a free intercept.

    Parameters
    ----------
    gamma : float
        The kernel is exp(-gamma * d), where d is the squared distance between two lines over its
        mean among the fitting lines. For k varying features, scikit-learn's is gamma / 2k.
    penalty : float
        scikit-learn's `alpha`.
    """

    def __init__(self, gamma: Positive = 0.5, penalty: Positive = 0.3) -> None:
        self.gamma = gamma
        self.penalty = penalty

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        return {"gamma": (0.5, 2.0), "penalty": Range(0.003, 300, log=True)}

    @classmethod
    def space(cls, problem: Problem, chosen: Space) -> Space:
        space = super().space(problem, chosen)
        if isinstance(space["gamma"], Range):
            space["gamma"] = space["gamma"].points(GAMMA_POINTS)
        return space

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        """Two settings' factors for every round, and one decomposition. Features stay in place."""
        return 8 * (2 * n_folds + 6) * n_samples**2 + 100 * n_features

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, response = self._validated(X, y)
        self.scaled_ = Standardised(Submatrix.whole(features.copy()))
        spectrum, self.kernel_means_ = self._decompose(self.scaled_)
        path = spectrum.solve(response, [self.penalty])
        self.dual_coef_, self.intercept_ = spectrum.vectors @ path.weights[0], path.intercepts[0]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        lines = Submatrix.whole(validate_data(self, X, dtype=np.float64, reset=False))
        kernel = centred(self._kernel(self.scaled_, lines), self.kernel_means_)
        return kernel @ self.dual_coef_ + self.intercept_

    def factorise(self, X_fit: Submatrix, X_held: Submatrix) -> Factors:
        scaled = Standardised(X_fit)
        spectrum, means = self._decompose(scaled)
        held = centred(self._kernel(scaled, X_held), means) @ spectrum.vectors
        return spectrum._asdict() | {"held": held}

    def _decompose(self, scaled: Standardised) -> tuple[Spectrum, Floats]:
        kernel = self._kernel(scaled, scaled.fitting)
        means = kernel.mean(axis=0)
        return Spectrum.of_kernel(centred(kernel, means)), means

    def _kernel(self, scaled: Standardised, X: Submatrix) -> Floats:
        n_varying = max(1, int(np.count_nonzero(scaled.inverse_scale)))
        return scaled.products(X).gaussian(self.gamma / (2 * n_varying))


def _solve(factors: Factors, y: Floats, penalties: Sequence[float]) -> RidgePath:
    return Spectrum(factors["values"], factors["vectors"]).solve(y, penalties)


def _weighted_sums(X: Submatrix, weights: Floats) -> Floats:
    """`weights @ X`. Reading the whole matrix in place beats copying a large part of it."""
    if 4 * X.shape[1] < X.matrix.shape[1]:
        return weights @ X.take()
    of_every_line = np.zeros(len(X.matrix))
    of_every_line[X.rows] = weights
    return (of_every_line @ X.matrix)[X.columns]
