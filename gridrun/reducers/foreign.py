"""Any scikit-learn transformer as a reducer."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import feature_selection
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from gridrun.arrays import Floats, Indices
from gridrun.errors import InputError
from gridrun.learners.prototype import Adapter, Prototype, leaf
from gridrun.options import Count
from gridrun.reducers.base import Needs, Reducer, Selector, descending
from gridrun.reducers.submatrix import Submatrix

# The options by which estimators count their output columns.
K_OPTIONS = ("k", "n_components", "n_features_to_select", "n_clusters", "max_features")
# Packages whose transformers ignore the response. scikit-learn's tags do not tell.
UNSUPERVISED = (
    "cluster", "decomposition", "kernel_approximation", "manifold", "preprocessing",
    "random_projection",
)  # fmt: skip


class ForeignReducer(Adapter, Reducer):
    """Fits a copy of the prototype on a copy of the fitting lines, with k under its own name."""

    k_option: ClassVar[str | None]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.k = options.get("k")

    @classmethod
    def around(cls, prototype: Prototype, uses_response: bool | None) -> type[Reducer]:
        """Without `uses_response` a fit is never shown the response, so sharing it is safe."""
        estimator = prototype.estimator
        if not hasattr(estimator, "transform"):
            where = " List it under `learners`." * hasattr(estimator, "predict")
            raise InputError(f"it has no `transform`, so it cannot reduce unseen lines.{where}")
        k_option = _k_option(estimator)
        # Its best k are the first k of one ranking.
        ranks_once = type(estimator) is feature_selection.SelectKBest
        needs = Needs(
            response=not _ignores_response(estimator) if uses_response is None else uses_response,
            k=bool(k_option) and not ranks_once,
        )
        base = ForeignSelector if hasattr(estimator, "get_support") else ForeignReducer
        return base.subclass(
            prototype,
            {"k": Count | None},
            needs=needs,
            k_option=k_option,
            ordered=bool(k_option),
            supplied=(k_option,) if k_option else (),
        )

    def depth(self, n_samples: int, n_features: int) -> int:
        factorises = any(
            _package(step) in ("decomposition", "cross_decomposition")
            for step in _steps(self.prototype.estimator)
        )
        return min(n_samples - 1, n_features) if factorises else n_features

    def _fit(self, X: Submatrix, y: Floats) -> int:
        self._fit_estimator(X, y)
        # Two rows, because a transformer may refuse just one.
        self.width_ = self._columns(Submatrix(X.matrix, X.rows[:2], X.columns)).shape[1]
        return self.width_

    def _fit_estimator(self, X: Submatrix, y: Floats) -> None:
        more: dict[str, Any] = (
            {self.k_option: self.k or self.depth(*X.shape)} if self.k_option else {}
        )
        for name, default in self.prototype.defaults.items():
            # The default would take every distinct response for a class.
            if default is feature_selection.f_classif:
                more[name] = feature_selection.f_regression
        step, joint, _ = (self.k_option or "").rpartition("__")
        sized = self.prototype.defaults[step] if step else self.prototype.estimator
        if isinstance(sized, feature_selection.SelectFromModel) and sized.threshold is None:
            # Or its default threshold would leave fewer than k.
            threshold = f"{step}{joint}threshold"
            more[threshold] = self.options.get(threshold, -np.inf)
        scaler = self._scaler(by_default=False)
        self.scaler_ = scaler and scaler.fit(X.take())
        self.estimator_ = self._build(**more)
        self.estimator_.fit(self._prepared(X), y.copy() if self.needs.response else None)

    def _prepared(self, X: Submatrix) -> Floats:
        return self.scaler_.transform(X.take(), copy=False) if self.scaler_ else X.take()

    def _columns(self, X: Submatrix) -> Floats:
        values = self.estimator_.transform(self._prepared(X))
        return values.toarray() if sparse.issparse(values) else np.asarray(values)

    def _transform(self, X: Submatrix, k: int) -> Floats:
        return np.ascontiguousarray(self._columns(X)[:, :k], dtype=np.float64)

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        try:
            names = [str(name) for name in self.estimator_.get_feature_names_out(features)]
        except (AttributeError, ValueError):
            names = []
        if len(set(names)) == self.width_:
            return names
        return [f"{type(self).__name__}{number}" for number in range(1, self.width_ + 1)]

    def feature_types_out(self, input_types: Sequence[str]) -> list[str]:
        """A column that comes through under its own name keeps its type."""
        types = {f"column {position}": kind for position, kind in enumerate(input_types)}
        names = self._names(list(types))[: self.n_features_out_]
        return [types.get(name, "component") for name in names]


class ForeignSelector(Selector, ForeignReducer):
    """For a transformer with `get_support`, whose columns stay the genes that they are."""

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        self._fit_estimator(X, y)
        kept = np.asarray(self.estimator_.get_support(indices=True), dtype=np.intp)
        scores = _scores(self.estimator_, X.shape[1])
        return (
            kept if scores is None else kept[descending(np.nan_to_num(scores[kept], nan=-np.inf))]
        )


def _scores(selector: Any, n_features: int) -> Floats | None:
    """How good a fitted selector finds each input column, if it says."""
    inner = getattr(selector, "estimator_", None)
    for owner, name in (
        (selector, "scores_"),
        (selector, "variances_"),
        (inner, "feature_importances_"),
        (inner, "coef_"),
    ):
        if (scores := np.ravel(getattr(owner, name, ()))).shape == (n_features,):
            return np.abs(scores) if name == "coef_" else scores
    return None


def _steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    own = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [inner for step in own for inner in _steps(step)]


def _package(estimator: Any) -> str | None:
    library, _, rest = type(estimator).__module__.partition(".")
    return rest.partition(".")[0] if library == "sklearn" else None


def _ignores_response(estimator: Any) -> bool:
    return all(
        isinstance(step, feature_selection.VarianceThreshold)
        or (_package(step) in UNSUPERVISED and not isinstance(step, TargetEncoder))
        for step in _steps(estimator)
    )


def _k_option(estimator: Any) -> str | None:
    """The option that k sets: in a Pipeline, that of the last step which has one."""
    if not isinstance(estimator, Pipeline):
        own = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
        return next((name for name in K_OPTIONS if name in own), None)
    found = (f"{name}__{_k_option(step)}" for name, step in reversed(estimator.steps))
    return next((name for name in found if leaf(name) in K_OPTIONS), None)
