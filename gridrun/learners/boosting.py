"""Gradient boosting with the semantics of R's gbm, on LightGBM."""

from collections.abc import Sequence
from typing import Annotated, Self

import lightgbm
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats
from gridrun.learners.base import Fold, Learner, Scorer
from gridrun.learners.space import Params, Problem, Space
from gridrun.options import Count, Positive, Seed, check_options

_FIXED = {
    "objective": "regression",
    "metric": "none",
    "num_threads": 1,
    "verbosity": -1,
    "deterministic": True,
    # Left to itself, LightGBM picks a histogram layout by timing both.
    "force_col_wise": True,
    # The response is centred here, before LightGBM rounds it to single precision.
    "boost_from_average": False,
    # The filter would tie a Dataset to one `min_leaf`.
    "feature_pre_filter": False,
    # Looking for sparsity only costs time on these small, dense tables.
    "enable_bundle": False,
    "is_enable_sparse": False,
}


class Boosting(Learner):
    """Small trees fitted in turn to the residuals, starting from the mean response.

    Parameters
    ----------
    splits : int
        Splits in each tree, made best first (gbm's `interaction.depth`).
    trees : int
        Boosting rounds. A round whose bag allows no split changes nothing.
    shrinkage : float
        The share of each tree's prediction that is added.
    bag_fraction : float
        Each row's chance of being in a round's bag. (gbm draws exactly this share of the rows.)
    min_leaf : int
        The fewest rows of the bag in a leaf.
    bins : int
        The most intervals that a feature is cut into; splits fall between them.
    random_state : int or None
        Seeds the bags.
    """

    path = "trees"

    def __init__(
        self,
        splits: Annotated[int, Field(ge=1, lt=131_072)] = 3,
        trees: Count = 20,
        shrinkage: Positive = 0.1,
        bag_fraction: Annotated[float, Field(gt=0, le=1)] = 0.5,
        min_leaf: Count = 10,
        bins: Annotated[int, Field(ge=2, le=65_535)] = 63,
        random_state: Seed = None,
    ) -> None:
        self.splits = splits
        self.trees = trees
        self.shrinkage = shrinkage
        self.bag_fraction = bag_fraction
        self.min_leaf = min_leaf
        self.bins = bins
        self.random_state = random_state

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        # Two sizes of tree predict as well as the grid's five.
        splits = tuple(range(1, 6)) if problem.exhaustive else (2, 4)
        return {"splits": splits, "trees": tuple(range(1, 21))}

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        histograms = 16 * self.bins * (self.splits + n_folds) * n_features
        return super().working_memory(n_samples, n_features, n_folds) + histograms

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_options(self)
        features, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.mean_ = float(response.mean(dtype=np.float64))
        binned = _bin(features, response - self.mean_, self.bins)
        self.booster_, _ = _boost(binned, self.get_params(), self.trees)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return self.mean_ + np.asarray(self.booster_.predict(features, num_threads=1))

    def importances(self) -> Floats:
        check_is_fitted(self)
        gain = self.booster_.feature_importance("gain").astype(np.float64)
        return gain / (gain.sum() or 1.0)

    def scorer(self, folds: Sequence[Fold]) -> Scorer:
        return StagedScorer(self, folds)


class StagedScorer(Scorer):
    """Bins each fold once, and predicts after every number of trees from one fit."""

    def __init__(self, learner: Learner, folds: Sequence[Fold]) -> None:
        super().__init__(learner, folds)
        self._options = learner.get_params()
        self._binned: dict[tuple[int, int], lightgbm.Dataset] = {}

    def predict_fold(self, candidate: Params, index: int) -> Floats:
        options, fold = self._options | candidate, self.folds[index]
        mean, key = fold.y_fit.mean(), (index, options["bins"])
        if key not in self._binned:
            self._binned[key] = _bin(fold.X_fit, fold.y_fit - mean, options["bins"])
        booster, last_trees = _boost(self._binned[key], options, max(options["trees"]))
        leaves = np.asarray(booster.predict(fold.X_held, pred_leaf=True, num_threads=1))
        leaves = leaves.reshape(len(fold.X_held), -1).T
        values = np.zeros((len(leaves), leaves.max() + 1))
        for tree, last_leaf in enumerate(leaves.max(axis=1).tolist()):
            for leaf in range(last_leaf + 1):
                values[tree, leaf] = booster.get_leaf_output(tree, leaf)
        steps = np.take_along_axis(values, leaves, axis=1)
        return mean + np.cumsum(steps, axis=0)[[last_trees[n - 1] for n in options["trees"]]]


def _bin(X: Floats, centred: Floats, bins: int) -> lightgbm.Dataset:
    return lightgbm.Dataset(X, centred, params=_FIXED | {"max_bin": bins}).construct()


def _boost(
    binned: lightgbm.Dataset, options: Params, rounds: int
) -> tuple[lightgbm.Booster, list[int]]:
    """The model, and the index of its last tree after each round."""
    params = _FIXED | {
        "max_bin": options["bins"],
        "num_leaves": options["splits"] + 1,
        "learning_rate": options["shrinkage"],
        "bagging_fraction": options["bag_fraction"],
        "bagging_freq": 1,
        "min_data_in_leaf": options["min_leaf"],
        "bagging_seed": int(np.random.default_rng(options["random_state"]).integers(2**30)),
    }
    n = binned.num_data()
    if int(n * options["bag_fraction"]) < 2 * options["min_leaf"]:
        # gbm's bag could never be split, whereas LightGBM's would now and then be large enough.
        params |= {"bagging_fraction": 1.0, "min_data_in_leaf": n}
    booster = lightgbm.Booster(params, binned)
    last_trees = []
    for _ in range(rounds):
        # LightGBM calls itself finished when a bag allows no split, but the next bag may.
        booster.update()
        last_trees.append(booster.current_iteration() - 1)
    return booster, last_trees
