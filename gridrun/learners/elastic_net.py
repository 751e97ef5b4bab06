"""The elastic net with glmnet's objective, and its search spaces."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from gridrun.arrays import Floats
from gridrun.learners.base import Fold, Learner, LinearLearner, Scorer
from gridrun.learners.elastic_net_path import TOLERANCE, PathSolver, gram_memory, standardise
from gridrun.learners.space import Params, Problem, Range, Space
from gridrun.options import Positive, Share, check_options


class ElasticNet(LinearLearner):
    """Linear regression with lasso and ridge penalties on standardised columns Z.

    Minimises |y - b0 - Zb|^2 / 2n + lambda * alpha * |b|_1 + lambda * (1 - alpha) * |b|^2 / 2s.

    Parameters
    ----------
    alpha : float
        The lasso's share of the penalty: 0 is ridge, 1 is the lasso.
    penalty : float
        lambda.
    convention : {"glmnet", "sklearn"}
        For glmnet, s is the standard deviation of y. For scikit-learn it is 1, which makes
        `alpha` and `penalty` its `l1_ratio` and `alpha`.
    tol : float
        The largest violation of an optimality condition, in standard deviations of y.
    """

    path = "penalty"
    aliases: ClassVar[Mapping[str, str]] = {"lambda": "penalty"}

    def __init__(
        self,
        alpha: Share = 0.5,
        penalty: Positive = 0.1,
        convention: Literal["glmnet", "sklearn"] = "glmnet",
        tol: Positive = TOLERANCE,
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.convention = convention
        self.tol = tol

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        if problem.exhaustive:
            return {
                "alpha": tuple(tenths / 10 for tenths in range(11)),
                "penalty": Range(0.01, 100, log=True).points(20),
            }
        # One dense and one sparse path predict as well as the grid's eleven. With many features
        # ridge needs a stronger penalty, and the weakest ones are slow and only overfit.
        sd, k = problem.response_sd or 1.0, problem.n_features
        weakest, strongest = 0.01 if k <= 100 else 0.03, max(10, k / 10)
        return {"alpha": (0.0, 0.5), "penalty": Range(weakest * sd, strongest * sd, log=True)}

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        # Each fold as given and standardised, with its Gram matrices.
        fold = 12 * n_samples * n_features + gram_memory(n_samples, n_features)
        return (n_folds + 1) * fold

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_options(self)
        features, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        Z, mean, weight = standardise(features)
        solver = PathSolver(Z, response.astype(np.float64))
        self.standardised_coef_ = _path(solver, vars(self) | {"penalty": (self.penalty,)})[0]
        self.coef_ = self.standardised_coef_ * weight
        self.intercept_ = solver.y_mean - float(mean @ self.coef_)
        return self

    def scorer(self, folds: Sequence[Fold]) -> Scorer:
        return PathScorer(self, folds)


class PathScorer(Scorer):
    """Standardises each fold and forms its Gram matrix once, for all candidates."""

    def __init__(self, learner: Learner, folds: Sequence[Fold]) -> None:
        super().__init__(learner, folds)
        self._options = learner.get_params()
        self._prepared: dict[int, tuple[PathSolver, Floats]] = {}

    def predict_fold(self, candidate: Params, index: int) -> Floats:
        if index not in self._prepared:
            fold = self.folds[index]
            Z, mean, weight = standardise(fold.X_fit)
            self._prepared[index] = PathSolver(Z, fold.y_fit), (fold.X_held - mean) * weight
        solver, held = self._prepared[index]
        return _path(solver, self._options | candidate) @ held.T + solver.y_mean


def _path(solver: PathSolver, options: Params) -> Floats:
    """Standardised coefficients for each value of `options["penalty"]`."""
    alpha = options["alpha"]
    scale = (solver.y_sd or 1.0) if options["convention"] == "glmnet" else 1.0
    return solver.path(options["penalty"], alpha, (1 - alpha) / scale, options["tol"])
