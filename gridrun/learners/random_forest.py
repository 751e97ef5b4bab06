"""A random forest that grows as ranger's does."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Floats
from gridrun.errors import CannotExist, InputError
from gridrun.learners.base import Fold, HeldOut, Learner, Scorer
from gridrun.learners.forest_kernel import Grower, Rules, predict
from gridrun.learners.space import Dimension, Params, Problem, Range, Space
from gridrun.options import Count, Seed, check_option, check_options

Mtry = Count | Literal["sqrt", "all"]

ECKHART_MTRY = (*range(1, 26, 2), *range(40, 201, 20))
# The share of its trees that a candidate has after each stage, and the fewest worth comparing.
STAGE_SHARES = (1 / 16, 1 / 4, 1)
FEWEST_TREES = 32
# Limits beyond the number of rows all act alike, and need not fit 64 bits.
NO_LIMIT = 2**32


class RandomForest(Learner):
    """The mean of regression trees, each grown on a bootstrap sample of all the rows.

    A node takes the cut that most reduces squared error among `mtry` features drawn without
    replacement, midway between two of its values. As in ranger, it becomes a leaf when none of
    those features can be cut, and a row drawn three times counts as three towards every size.
    scikit-learn counts it once, so the same sizes give it somewhat smaller trees.

    With fewer than 1,024 rows, cuts are compared to about four digits. Predictions and thresholds
    have full precision.

    Parameters
    ----------
    mtry : int, "sqrt" or "all"
        Features tried at each node. "sqrt" rounds down.
    trees : int
        Number of trees.
    max_depth : int or None
        Most splits between the root and a leaf.
    min_samples_split : int
        Fewest rows that a node needs to be split. 6 is ranger's `min.node.size` of 5.
    min_samples_leaf : int
        Fewest rows that a split may leave on either side.
    random_state : int or None
        Seed of the bootstrap samples and the feature draws.
    """

    def __init__(
        self,
        mtry: Mtry = "sqrt",
        trees: Count = 500,
        max_depth: Count | None = None,
        min_samples_split: Count = 6,
        min_samples_leaf: Count = 1,
        random_state: Seed = None,
    ) -> None:
        self.mtry = mtry
        self.trees = trees
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, response = validate_data(self, X, y, dtype=np.float64, order="C", y_numeric=True)
        rules, mtry = self._rules(), self._mtry(features.shape[1])
        self.trees_, gains = Grower(features, response).grow(rules, mtry, int(self.trees))
        self.feature_importances_ = gains / (gains.sum() or 1)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return predict(self.trees_, validate_data(self, X, dtype=np.float64, reset=False))

    def importances(self) -> Floats:
        """Each feature's share of the drop in squared error over all splits of all trees."""
        check_is_fitted(self)
        return self.feature_importances_

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        k = problem.n_features
        if problem.exhaustive:
            return {"mtry": tuple(mtry for mtry in ECKHART_MTRY if mtry <= k), "trees": (500,)}
        # Eckhart's span, moving up with the square root of k for genome-wide data.
        low = max(1, math.isqrt(k) // 4)
        high = min(k, max(ECKHART_MTRY[-1], 4 * math.isqrt(k)))
        return {"mtry": Range(low, high, log=True, integer=True), "trees": (500,)}

    @classmethod
    def space(cls, problem: Problem, chosen: Space) -> Space:
        space = super().space(problem, chosen)
        return space | {"mtry": _possible_mtry(space["mtry"], problem.n_features)}

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        # Each fold with its ranks, and the final forest's nodes.
        return 9 * (n_folds + 1) * n_samples * n_features + 44 * n_samples * self.trees

    def scorer(self, folds: Sequence[Fold]) -> Scorer:
        return ForestScorer(self, folds)

    def _mtry(self, n_features: int) -> int:
        mtry = check_option(type(self), "mtry", self.mtry)
        mtry = {"sqrt": math.isqrt(n_features), "all": n_features}.get(mtry, mtry)
        if mtry > n_features:
            raise InputError(f"mtry is {mtry}, but should be at most n_features={n_features}.")
        return int(mtry)

    def _rules(self) -> Rules:
        check_options(self)
        limits = (self.max_depth or NO_LIMIT, self.min_samples_split, self.min_samples_leaf)
        depth, split, leaf = (min(int(limit), NO_LIMIT) for limit in limits)
        entropy = None if self.random_state is None else int(self.random_state)
        seed = np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]
        return Rules(depth, split, leaf, int(seed) >> 1)


def _possible_mtry(mtry: Dimension, n_features: int) -> Dimension:
    if isinstance(mtry, Range):
        if mtry.low <= n_features:
            return replace(mtry, high=min(mtry.high, n_features))
    elif kept := tuple(value for value in mtry if isinstance(value, str) or value <= n_features):
        return kept
    lowest = mtry.low if isinstance(mtry, Range) else min(mtry)
    raise CannotExist(f"mtry is at least {lowest}, above the number of features, {n_features}.")


@dataclass
class _Forest:
    """One candidate's trees so far: its `mtry` and its moments, for each fold."""

    rules: Rules
    all_trees: int
    mtrys: list[int]
    moments: list[Floats]
    n_trees: int = 0

    def due(self, stage: int) -> range:
        """The trees that a stage adds."""
        share = math.ceil(self.all_trees * STAGE_SHARES[stage])
        return range(self.n_trees, min(self.all_trees, max(FEWEST_TREES, share)))


class ForestScorer(Scorer):
    """Ranks each fold once, and adds trees to a candidate from stage to stage.

    Candidates that differ only in `mtry` are grown together, and share the time evenly.
    """

    stages = len(STAGE_SHARES)

    def __init__(self, learner: RandomForest, folds: Sequence[Fold]) -> None:
        super().__init__(learner, folds)
        self._options = learner.get_params()
        self._growers = [Grower(fold.X_fit, fold.y_fit, fold.X_held) for fold in folds]
        self._origins = np.concatenate([np.full(len(f.X_held), f.y_fit[0]) for f in folds])
        self._forests: dict[frozenset[object], _Forest] = {}

    def predict(self, candidates: Sequence[Params], stage: int) -> list[HeldOut]:
        keys = [frozenset(candidate.items()) for candidate in candidates]
        alike: dict[tuple[Rules, range], list[frozenset[object]]] = {}
        for key, candidate in dict(zip(keys, candidates, strict=True)).items():
            forest = self._forests.get(key)
            if forest is None or forest.n_trees > forest.due(stage).stop:
                forest = self._forests[key] = self._start(candidate)
            alike.setdefault((forest.rules, forest.due(stage)), []).append(key)
        results: dict[frozenset[object], HeldOut] = {}
        for (rules, trees), group in alike.items():
            started = time.perf_counter()
            self._grow([self._forests[key] for key in group], rules, trees)
            seconds = (time.perf_counter() - started) / len(group)
            results |= {key: self._held_out(self._forests[key], seconds) for key in group}
        return [results[key] for key in keys]

    def _start(self, candidate: Params) -> _Forest:
        forest = RandomForest(**self._options | candidate)
        return _Forest(
            forest._rules(),
            int(forest.trees),
            mtrys=[forest._mtry(fold.X_fit.shape[1]) for fold in self.folds],
            moments=[np.zeros((2, len(fold.X_held))) for fold in self.folds],
        )

    def _grow(self, forests: list[_Forest], rules: Rules, trees: range) -> None:
        for fold, grower in enumerate(self._growers):
            ascending = sorted(forests, key=lambda forest: forest.mtrys[fold])
            moments = np.array([forest.moments[fold] for forest in ascending])
            grower.add_predictions(rules, [f.mtrys[fold] for f in ascending], trees, moments)
            for forest, own in zip(ascending, moments, strict=True):
                forest.moments[fold] = own
        for forest in forests:
            forest.n_trees += len(trees)

    def _held_out(self, forest: _Forest, seconds: float) -> HeldOut:
        n_trees = forest.n_trees
        mean, mean_square = np.hstack(forest.moments)[:, np.newaxis] / n_trees
        if n_trees == forest.all_trees:
            return HeldOut(mean, seconds=seconds)
        # Trees are independent given the data, so a mean of t of them has 1/t of their variance.
        variance = np.maximum(mean_square - (mean - self._origins) ** 2, 0) / (1 - 1 / n_trees)
        return HeldOut(mean, variance * (1 / n_trees - 1 / forest.all_trees), seconds)
