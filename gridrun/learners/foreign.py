"""Any scikit-learn regressor as a learner."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from gridrun.arrays import Floats
from gridrun.errors import InputError
from gridrun.learners.base import Learner
from gridrun.learners.prototype import Adapter, Prototype
from gridrun.learners.space import Problem, Space


class ForeignLearner(Adapter, Learner):
    """Fits a copy of the prototype on a copy of the data, which it is free to overwrite.

    With `standardise`, every column first gets mean 0 and variance 1 on the fitting lines. That is
    the default, as for the built-in learners, except for a Pipeline, which says what it wants.
    """

    @classmethod
    def around(cls, prototype: Prototype) -> type[Learner]:
        estimator = prototype.estimator
        kind = get_tags(estimator).estimator_type
        if kind != "regressor" and (kind or not hasattr(estimator, "predict")):
            where = " List it under `reducers`." * hasattr(estimator, "transform")
            raise InputError(f"it is no regressor with `fit` and `predict`.{where}")
        return cls.subclass(prototype, {})

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        return {}

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        scaler = self._scaler(by_default=not isinstance(self.prototype.estimator, Pipeline))
        self.scaler_ = scaler and scaler.fit(X)
        self.estimator_ = self._build()
        self.estimator_.fit(self._prepared(X), np.array(y, dtype=np.float64))
        self.fitting_ = X
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return _column(self.estimator_, self._prepared(X))

    def importances(self) -> Floats | None:
        """Standardised coefficients or shares of gain, and nothing that only looks like them."""
        estimator, X = self.estimator_, self._prepared(self.fitting_)
        coefficients = np.ravel(getattr(estimator, "coef_", ())).astype(np.float64)
        if coefficients.shape == X.shape[1:]:
            # Behind a link function, or a scaling of its own, they are not in the response's units.
            predicted = self.predict(self.fitting_)
            linear = np.ptp(predicted - X @ coefficients) <= 1e-4 * np.ptp(predicted)
            return coefficients * X.std(axis=0) if linear else None
        # LightGBM counts splits unless it is told otherwise.
        if getattr(estimator, "importance_type", None) in (None, "gain", "total_gain"):
            gains = np.ravel(getattr(estimator, "feature_importances_", ())).astype(np.float64)
            if gains.shape == X.shape[1:] and gains.sum() > 0:
                return gains / gains.sum()
        return None

    def _prepared(self, X: ArrayLike) -> Floats:
        return self.scaler_.transform(X) if self.scaler_ else np.array(X, dtype=np.float64)


def _column(estimator: Any, X: Floats) -> Floats:
    predicted = np.asarray(estimator.predict(X), dtype=np.float64)
    if predicted.size != len(X):
        raise ValueError(
            f"{type(estimator).__name__}.predict gave shape {predicted.shape} for {len(X)} lines, "
            "but should give one number for each."
        )
    return predicted.ravel()
