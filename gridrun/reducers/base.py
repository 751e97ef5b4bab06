"""What a reducer adds to a scikit-learn transformer: an order, and what its fit depends on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import CannotExist, InputError, name_some
from gridrun.options import check_options
from gridrun.reducers.submatrix import BLOCK_WIDTH, Submatrix

# A setting of a reducer, and how many leading columns it keeps.
Cut = tuple[dict[str, Any], int]


@dataclass(frozen=True)
class Needs:
    """What a fit depends on. This alone decides what is shared, seeded and checked.

    Attributes
    ----------
    response : bool
        It reads the response, so each drug has its own fit.
    drug : bool
        It reads what is known of the drug, so each drug has its own fit.
    k : bool
        The first k columns of a larger fit are not the fit for k, so each k has its own.
    inputs : tuple of str
        The keys under `data` that must be set.
    """

    response: bool = False
    drug: bool = False
    k: bool = False
    inputs: tuple[str, ...] = ()


class Reducer(TransformerMixin, BaseEstimator):
    """A transformer that returns `k` columns, best first, or all that it has when `k` is None.

    A subclass writes `_fit`, `_transform` and `_names` for every column that it can give, and this
    class cuts them to `k`. The constructor's annotated arguments are the options that an
    experiment may set, except `k`, `random_state` and those in `supplied`.
    """

    needs: ClassVar[Needs] = Needs()
    # The feature types that it works on, of those at hand, unless the experiment says otherwise.
    types: ClassVar[tuple[str, ...]] = ("expression",)
    # An unordered selector also passes these on, whole, to a learner with `all_types`.
    spare_types: ClassVar[tuple[str, ...]] = ()
    # Without an order among its columns, it runs once, with all of them, whatever k the grid lists.
    ordered: ClassVar[bool] = True
    # The constructor arguments that `arguments` returns.
    supplied: ClassVar[tuple[str, ...]] = ()
    # It reads a block of columns at a time, or none, and never copies the data.
    blockwise: ClassVar[bool] = False
    # It imports torch, and may use a GPU.
    gpu: ClassVar[bool] = False
    # Independent fits, each with its own `random_state`, over which a trial is averaged.
    draws: int = 1
    k: int | None
    n_features_out_: int

    def arguments(self, knowledge: Knowledge) -> dict[str, Any]:
        """Constructor arguments that come from the input files, such as gene sets as columns.

        It is called on an instance that has the experiment's options; an override that reads none
        may be a class method. Raises `InputError` when the files cannot serve any trial, and
        `CannotExist` when they cannot serve this drug.
        """
        return {}

    def notes(self, knowledge: Knowledge, drug_ids: Sequence[str]) -> list[str]:
        """What the user should know, before a run, of how the files serve these drugs."""
        return []

    def fingerprint(self, knowledge: Knowledge) -> str | None:
        """For a reducer that is given its features: a short text that changes whenever they do."""
        return None

    def depth(self, n_samples: int, n_features: int) -> int:
        """The most columns that a fit on data of this shape can give."""
        return n_features

    def uses_gpu(self, n_samples: int, n_features: int) -> bool:
        """Whether a fit on data of this shape is large enough to run on a GPU, if there is one."""
        return False

    def working_memory(self, n_samples: int, n_features: int) -> int:
        """About how many bytes a fit takes: here, two copies of the data, or a few blocks."""
        if self.blockwise:
            return 24 * n_samples * min(n_features, BLOCK_WIDTH) + 64 * n_features
        return 16 * n_samples * n_features

    def fit(self, X: ArrayLike | Submatrix, y: ArrayLike | None = None) -> Self:
        check_options(self)
        if isinstance(X, Submatrix):
            self.n_features_in_ = X.shape[1]
        elif self.needs.response:
            X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2, y_numeric=True)
        else:
            X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        response = np.asarray(y, dtype=np.float64) if self.needs.response else np.empty(0)
        available = self._fit(_as_submatrix(X), response)
        if (self.k or 1) > available:
            raise CannotExist(
                f"k={self.k or 'all'}, but {type(self).__name__} gives {available} columns "
                f"from n_features={self.n_features_in_}."
            )
        self.n_features_out_ = self.k or available
        return self

    def transform(self, X: ArrayLike | Submatrix) -> Floats:
        check_is_fitted(self)
        if not isinstance(X, Submatrix):
            X = validate_data(self, X, dtype=np.float64, reset=False)
        values = self._transform(_as_submatrix(X), self.n_features_out_)
        # Learners' kernels take their input on trust.
        if not np.isfinite(values).all():
            raise CannotExist(f"{type(self).__name__} gives a value that is not finite.")
        return values

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        check_is_fitted(self)
        if input_features is None:
            numbered = [f"x{i}" for i in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", numbered)
        return np.array(self._names(input_features)[: self.n_features_out_], dtype=object)

    def feature_types_out(self, input_types: Sequence[str]) -> list[str]:
        """The type of each column that `transform` returns."""
        return ["component"] * self.n_features_out_

    def n_cuts(self) -> int:
        """The length of `cuts`, known before a fit."""
        return 0

    def cuts(self) -> list[Cut]:
        """What a fitted reducer offers for `k: all` instead of every column, in a fixed order.

        Cross-validation picks one, together with the learner's hyperparameters.
        """
        return []

    def _fit(self, X: Submatrix, y: Floats) -> int:
        """Learn from `X`, and return how many columns there are to give.

        `y` is empty unless `needs.response` is set.
        """
        raise NotImplementedError

    def _transform(self, X: Submatrix, k: int) -> Floats:
        """The first `k` columns. A row's values must not depend on the other rows."""
        raise NotImplementedError

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        """A distinct, readable name for each column."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.needs.response
        return tags


class Selector(Reducer):
    """A reducer that keeps input columns as they are, so its fit is shared as indices."""

    order_: Indices

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        """The columns worth keeping, best first."""
        raise NotImplementedError

    def feature_types_out(self, input_types: Sequence[str]) -> list[str]:
        return [input_types[column] for column in self.order_[: self.n_features_out_]]

    def _fit(self, X: Submatrix, y: Floats) -> int:
        self.order_ = self._rank(X, y)
        return len(self.order_)

    def _transform(self, X: Submatrix, k: int) -> Floats:
        return X.take(self.order_[:k])

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        return [features[column] for column in self.order_]


def checked_columns(name: str, given: Any, n_features: int) -> Indices:
    """The distinct columns in the order given."""
    columns = np.array(list(dict.fromkeys(np.asarray(given).tolist())), dtype=np.intp)
    if len(columns) == 0 or columns.min() < 0 or columns.max() >= n_features:
        raise InputError(
            f"{name} should list columns below n_features={n_features}, "
            f"but holds {name_some(columns) or 'none'}."
        )
    return columns


def descending(scores: Floats) -> Indices:
    """Positions from the highest score down. Ties keep their order, alike on every worker."""
    return np.argsort(-scores, kind="stable")


def centre(block: Floats) -> tuple[Floats, Floats]:
    """Centre the columns in place, and return their means and sums of squares.

    A constant column becomes exactly zero, where subtracting a rounded mean would leave dust.
    """
    first = block[0].copy()
    block -= first
    shift = block.mean(axis=0)
    block -= shift
    return first + shift, np.einsum("ij,ij->j", block, block)


def inverse_scales(variances: Floats) -> Floats:
    """One over each standard deviation, and zero for a constant column."""
    return np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=variances > 0)


def _as_submatrix(X: Any) -> Submatrix:
    return X if isinstance(X, Submatrix) else Submatrix.whole(X)
