"""What a learner adds to a scikit-learn regressor: a search space and a way to score it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gridrun.arrays import Floats
from gridrun.errors import InputError
from gridrun.learners.space import Params, Problem, Space
from gridrun.reducers.submatrix import Submatrix

# What a factorised learner makes of one round's features.
Factors = dict[str, Floats]


@dataclass(frozen=True)
class Fold:
    """One round of cross-validation, without the held-out responses.

    The arrays are C-ordered, finite and shared between candidates: never write to them.
    """

    X_fit: Floats
    y_fit: Floats
    X_held: Floats


@dataclass
class HeldOut:
    """One candidate's predictions for the held-out lines of every fold, fold after fold.

    Attributes
    ----------
    predictions : ndarray of shape (n_path_values, n_lines)
        One row for each value of the learner's `path`, in the order given, or one row without.
    excess : ndarray like `predictions`, or 0
        Before the last stage: the squared error that the remaining stages should remove.
    seconds : float
        Time spent on this candidate in this stage.
    """

    predictions: Floats
    excess: Floats | float = 0.0
    seconds: float = 0.0


class Scorer:
    """Predicts the held-out lines of one trial's folds, for many candidates.

    This one clones and fits. A subclass shares work between candidates, and overrides
    `predict_fold`, `predict_one` or `predict`, whichever is the narrowest that allows it.

    A candidate holds constructor arguments that replace those of `learner`. The entry for
    `learner.path` is a tuple of distinct values, in any order. A candidate's predictions must not
    depend on which other candidates are scored.
    """

    # Rising effort. A candidate passes through the stages in order, unless it is pruned or goes
    # straight to the last, whose predictions are those of the whole model either way.
    stages: int = 1

    def __init__(self, learner: "Learner", folds: Sequence[Fold]) -> None:
        self.learner = learner
        self.folds = folds

    def predict(self, candidates: Sequence[Params], stage: int) -> list[HeldOut]:
        results = []
        for candidate in candidates:
            started = time.perf_counter()
            results.append(self.predict_one(candidate, stage))
            results[-1].seconds = time.perf_counter() - started
        return results

    def predict_one(self, candidate: Params, stage: int) -> HeldOut:
        return HeldOut(np.hstack([self.predict_fold(candidate, i) for i in range(len(self.folds))]))

    def predict_fold(self, candidate: Params, index: int) -> Floats:
        """Predictions of shape (n_path_values, n_held) for the fold at `index`."""
        fold, settings = self.folds[index], self.learner.along_path(candidate)
        models = (clone(self.learner).set_params(**params) for params in settings)
        return np.array([m.fit(fold.X_fit, fold.y_fit).predict(fold.X_held) for m in models])


class Learner(RegressorMixin, BaseEstimator):
    """A regressor that gridrun can tune.

    The constructor's annotated arguments are the hyperparameters that an experiment may set,
    except `random_state`, which the trial's key decides.
    """

    # The hyperparameter whose values are all scored by one fit. Every space holds it.
    path: ClassVar[str | None] = None
    # Names in the experiment file that cannot be Python arguments, and the arguments they set.
    aliases: ClassVar[Mapping[str, str]] = {}
    # Constructor arguments that the sweep fills in, and that an experiment cannot set.
    supplied: ClassVar[tuple[str, ...]] = ()
    # It imports torch, and may use a GPU.
    gpu: ClassVar[bool] = False
    # One model serves every drug: `fit` takes responses of shape (n_lines, n_drugs), NaN where
    # unmeasured, and `predict` returns that shape. Its constructor takes `feature_types`.
    multi_drug: ClassVar[bool] = False
    # That model must serve every drug, so a split or features for each drug are refused.
    shared_only: ClassVar[bool] = False
    # It gains from every feature type, so it also gets a reducer's `spare_types`.
    all_types: ClassVar[bool] = False
    # It has a `path`, and most of a fit depends on neither that nor the response, so drugs with the
    # same features share it. A trial calls `factorise`, `predict_path` and `importances_from`.
    factorised: ClassVar[bool] = False
    # A trial stores no more than this many importances, the largest in absolute value.
    max_importances: ClassVar[int | None] = None

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        """What is searched when the experiment does not say."""
        raise NotImplementedError

    @classmethod
    def space(cls, problem: Problem, chosen: Space) -> Space:
        """The default space with the user's dimensions in place.

        An override drops values that the problem does not allow, and raises `CannotExist` when
        none is left.
        """
        return cls.default_space(problem) | chosen

    @classmethod
    def along_path(cls, candidate: Params) -> list[Params]:
        """The constructor arguments of each model that a candidate stands for."""
        if cls.path is None:
            return [candidate]
        return [candidate | {cls.path: value} for value in candidate[cls.path]]

    def uses_gpu(self, n_samples: int, n_features: int) -> bool:
        """Whether a fit on data of this shape is large enough to run on a GPU, if there is one."""
        return False

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        """About how many bytes a trial takes: here, every round's matrix and two copies of one."""
        return 8 * (n_folds + 3) * n_samples * n_features

    def scorer(self, folds: Sequence[Fold]) -> Scorer:
        return Scorer(self, folds)

    def importances(self) -> Floats | None:
        """One number for each feature of the fitted model, zero where it is unused."""
        return None

    def factorise(self, X_fit: Submatrix, X_held: Submatrix) -> Factors:
        """The part of a round's work that needs no response."""
        raise NotImplementedError

    def predict_path(self, factors: Factors, y: Floats, values: Sequence[Any]) -> Floats:
        """Predictions of shape (n_path_values, n_held). `y` is NaN on unmeasured fitting lines."""
        raise NotImplementedError

    def importances_from(self, factors: Factors, X_fit: Submatrix, y: Floats) -> Floats | None:
        """What `importances` would give for the model of `y` on these factors."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.multi_drug
        return tags


class LinearLearner(Learner):
    """A learner whose `fit` sets these.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        On the scale of X; zero for a constant column.
    standardised_coef_ : ndarray of shape (n_features,)
        The change in y for one standard deviation of each feature.
    intercept_ : float
    """

    coef_: Floats
    standardised_coef_: Floats
    intercept_: float

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_

    def importances(self) -> Floats:
        check_is_fitted(self)
        return self.standardised_coef_


def validate_screen(learner: Learner, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """scikit-learn's checks for a multi-drug `fit`, whose responses may hold NaN."""
    of_features = {"dtype": np.float64, "ensure_min_samples": 2}
    of_responses = {"dtype": np.float64, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
    features, Y = validate_data(learner, X, y, validate_separately=(of_features, of_responses))
    check_consistent_length(features, Y)
    return features, Y


def column_types(feature_types: Sequence[str] | None, n_features: int) -> NDArray[np.str_]:
    """A multi-drug learner's `feature_types`, checked. By default all columns are of one type."""
    types = np.array([""] * n_features if feature_types is None else feature_types)
    if len(types) != n_features:
        raise InputError(f"feature_types has {len(types)} entries for {n_features} columns.")
    return types
