"""Elastic net solutions along a path of penalties, on standardised columns.

For each penalty p, the coefficients b minimise

    |y - Zb|^2 / 2n + p * l1_weight * |b|_1 + p * l2_weight * |b|^2 / 2.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve
from sklearn.exceptions import ConvergenceWarning

from gridrun.arrays import Floats, Singles
from gridrun.learners.elastic_net_kernel import descend_path, solve_shifted
from gridrun.learners.elastic_net_working_set import WorkingSet

TOLERANCE = 3e-5
MAX_SWEEPS = 100_000
MAX_ROUNDS = 200
# With more columns than this and than rows, only a working set of them gets a Gram matrix.
MAX_GRAM_COLUMNS = 1000
# Likewise with more than this many for each row, since few of them are ever in use.
MAX_COLUMNS_PER_ROW = 8
# A penalty this far below the last is reached through rough solutions in between.
WIDEST_STEP = 2.5
ROUGH_LIMIT = 0.03
# Correlations up to this are rounding, as between principal components.
UNCORRELATED = 1e-11


def standardise(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return Z = (X - mean) * weight, mean and weight.

    The weight is one over the standard deviation (divisor n), and zero for a constant column.
    """
    mean = X.mean(axis=0)
    Z = X - mean
    sd = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(X))
    # Rounding in the mean leaves a constant column with a tiny deviation.
    varies = sd > len(X) * np.finfo(np.float64).eps * np.abs(mean)
    weight = np.divide(1, sd, out=np.zeros_like(sd), where=varies)
    Z *= weight
    return Z, mean, weight


def gram_memory(n_samples: int, n_features: int) -> int:
    """The bytes of a solver's Gram matrices, in double and in single precision."""
    widest = _widest_gram(n_samples)
    working_set = min(widest, 2 * n_samples)
    return 12 * (n_features if n_features <= widest else working_set) ** 2


def _widest_gram(n_samples: int) -> int:
    return max(n_samples, min(MAX_GRAM_COLUMNS, MAX_COLUMNS_PER_ROW * n_samples))


def elastic_net_path(
    Z: Floats,
    y: Floats,
    penalties: Sequence[float],
    l1_weight: float = 1.0,
    l2_weight: float = 0.0,
    tol: float = TOLERANCE,
) -> Floats:
    """Coefficients of shape (n_penalties, n_features) for `Z` from `standardise`.

    The default weights give scikit-learn's lasso. For several paths on the same data, keep a
    `PathSolver`.
    """
    return PathSolver(Z, y).path(penalties, l1_weight, l2_weight, tol)


class PathSolver:
    """Solves paths for one `Z` from `standardise` and one `y`, keeping what they share."""

    def __init__(self, Z: Floats, y: Floats) -> None:
        self.Z = Z
        self.y_mean = float(y.mean())
        self.y = y - self.y_mean if np.ptp(y) else np.zeros(len(y))
        self.y_sd = float(np.sqrt(self.y @ self.y / len(y)))
        self.covariance = self.y @ Z / len(y)
        self.largest_l1 = float(np.abs(self.covariance).max())

    def path(
        self, penalties: Sequence[float], l1_weight: float, l2_weight: float, tol: float = TOLERANCE
    ) -> Floats:
        """Coefficients of shape (n_penalties, n_features), for positive penalties in any order.

        No optimality condition is violated by more than `tol` standard deviations of y, or else
        a `ConvergenceWarning` says so.
        """
        n, k = self.Z.shape
        if self.largest_l1 == 0:
            return np.zeros((len(penalties), k))
        if k <= n and self._uncorrelated:
            penalty = np.array(penalties, dtype=np.float64)[:, np.newaxis]
            return _soft_threshold(self.covariance, penalty * l1_weight) / (1 + penalty * l2_weight)
        if l1_weight == 0:
            return self._ridge(l2_weight * np.array(penalties, dtype=np.float64))
        steps, wanted = self._schedule(penalties, l1_weight, l2_weight, tol)
        path = np.zeros((len(steps), k))
        if k <= _widest_gram(n):
            start = np.zeros(k)
            failures = descend_path(*self._grams, self.covariance, start, steps, MAX_SWEEPS, path)
        else:
            failures = self._screened_path(steps, path)
        if failures:
            warnings.warn(
                f"The elastic net did not converge at {failures} penalties on {n} lines and {k} "
                "features. Raise the smallest lambda, or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return path[wanted]

    @cached_property
    def _grams(self) -> tuple[Floats, Singles]:
        gram = self.Z.T @ self.Z
        gram /= len(self.Z)
        return gram, gram.astype(np.float32)

    @cached_property
    def _uncorrelated(self) -> bool:
        """Whether each coefficient can be solved for alone."""
        large = np.abs(self._grams[1]) > UNCORRELATED
        return np.count_nonzero(large) == np.count_nonzero(large.diagonal())

    def _schedule(
        self, penalties: Sequence[float], l1_weight: float, l2_weight: float, tol: float
    ) -> tuple[Floats, list[int]]:
        """Rows (l1, l2, limit) by falling penalty, and the row of each of `penalties`."""
        steps: list[float] = []
        row_of = {}
        strength = l1_weight + l2_weight * self.y_sd
        last = top = self.largest_l1 / l1_weight
        for penalty in sorted(penalties, reverse=True):
            while last > WIDEST_STEP * penalty:
                last /= 2
                rough = max(ROUGH_LIMIT * last * l1_weight, tol * self.y_sd)
                steps += last * l1_weight, last * l2_weight, rough
            # A weak penalty needs a tighter limit, which would otherwise rival it.
            limit = tol * min(self.y_sd, max(200 * penalty * strength, 1e-3 * self.y_sd))
            row_of[penalty] = len(steps) // 3
            steps += penalty * l1_weight, penalty * l2_weight, limit
            last = min(top, penalty)
        return np.array(steps).reshape(-1, 3), [row_of[penalty] for penalty in penalties]

    def _ridge(self, l2: Floats) -> Floats:
        n, k = self.Z.shape
        if k <= n:
            return _shifted_solutions(self._grams[0], self.covariance, l2)
        # The dual: b = Z' (ZZ' / n + l2 I)^-1 y / n.
        return _shifted_solutions(self.Z @ self.Z.T / n, self.y / n, l2) @ self.Z

    def _screened_path(self, steps: Floats, path: Floats) -> int:
        """Solve on a working set, and add the columns that violate optimality until none does."""
        n, k = self.Z.shape
        coef, slope, working = np.zeros(k), self.covariance, WorkingSet(self.Z)
        failures, last_l1 = 0, self.largest_l1
        for row, (l1, l2, limit) in enumerate(steps):
            if l1 >= self.largest_l1:
                continue
            # The strong rule expects that no slope moves faster than the penalty.
            entry, last_l1 = 2 * l1 - last_l1, l1
            for _ in range(MAX_ROUNDS):
                if l2 > 0 and np.count_nonzero(coef) > max(2 * n, MAX_GRAM_COLUMNS):
                    coef, slope, converged = self._dual_newton(coef, l1, l2, limit)
                    break
                working.choose(coef, slope, entry)
                residual, converged = self._solve_on(working, coef, steps[row])
                slope = residual @ self.Z / n
                if not converged or not (np.abs(slope[coef == 0]) > l1 + limit).any():
                    break
                entry = 0.9 * l1
            else:
                converged = False
            failures += not converged
            path[row] = coef
        return failures

    def _solve_on(self, working: WorkingSet, coef: Floats, step: Floats) -> tuple[Floats, bool]:
        """Update `coef` on those columns. Returns the residual, and whether they converged."""
        chosen, solved = working.columns, np.empty((1, len(working.columns)))
        grams = working.gram, working.gram.astype(np.float32)
        failures = descend_path(
            *grams, self.covariance[chosen], coef[chosen], step[None], MAX_SWEEPS, solved
        )
        coef[chosen] = solved[0]
        return self.y - working.Z @ solved[0], not failures

    def _dual_newton(
        self, start: Floats, l1: float, l2: float, limit: float
    ) -> tuple[Floats, Floats, bool]:
        """Coefficients, slopes and convergence, when far more columns are in use than rows.

        At the optimum b = soft(Z'r / n, l1) / l2 for the residual r, which has only n entries
        and minimises the smooth |r - y|^2 / 2n + l2 |b|^2 / 2.
        """
        n = len(self.y)

        def evaluate(residual: Floats) -> tuple[Floats, Floats, float]:
            slope = residual @ self.Z / n
            coef = _soft_threshold(slope, l1) / l2
            return coef, slope, float(np.mean((residual - self.y) ** 2) + l2 * coef @ coef)

        residual = self.y - self.Z @ start
        coef, slope, value = evaluate(residual)
        for _ in range(MAX_ROUNDS):
            used = self.Z.compress(coef != 0, axis=1)
            mismatch = self.y - used @ coef[coef != 0] - residual
            # No slope is wrong by more than the mismatch's root mean square.
            if np.sqrt(np.mean(mismatch**2)) <= limit:
                return coef, slope, True
            direction = solve(used @ used.T / (n * l2) + np.eye(n), mismatch, assume_a="pos")
            while (tried := evaluate(residual + direction))[2] > value * (1 + 1e-14):
                direction /= 2
            residual += direction
            coef, slope, value = tried
        return coef, slope, False


def _soft_threshold(values: Floats, limit: Floats | float) -> Floats:
    return values - values.clip(-limit, limit)


def _shifted_solutions(matrix: Floats, side: Floats, shifts: Floats) -> Floats:
    """Rows (matrix + shift I)^-1 side, for a symmetric matrix.

    One reduction to Q T Q' with T tridiagonal serves every shift, and is only the first step
    of an eigendecomposition.
    """
    if len(side) == 1:
        return side / (matrix + shifts[:, None])
    reflectors, diagonal, beside, tau, _ = lapack.dsytrd(matrix.T, lower=1, lwork=32 * len(side))
    # Q leaves the first coordinate alone, and on the rest is stored as a QR factor is.
    reflectors = np.asfortranarray(reflectors[1:, :-1])
    rows = np.empty((len(shifts), len(side)))
    rows[:, 0] = side[0]
    rows[:, 1:] = lapack.dormqr("L", "T", reflectors, tau, side[1:, None], 1)[0].T
    solve_shifted(diagonal, beside, shifts, rows)
    rows[:, 1:] = lapack.dormqr("L", "N", reflectors, tau, rows[:, 1:].T, len(shifts))[0].T
    return rows
