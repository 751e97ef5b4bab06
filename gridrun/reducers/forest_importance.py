"""The genes that a random forest on all of them relies on most."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from gridrun.arrays import Floats, Indices
from gridrun.errors import CannotExist
from gridrun.learners.base import Fold
from gridrun.learners.random_forest import Mtry, RandomForest
from gridrun.learners.space import Params, Problem
from gridrun.options import Count, Seed, check_option
from gridrun.reducers.base import Needs, Selector
from gridrun.reducers.correlation import descending_then_by_correlation
from gridrun.reducers.submatrix import Submatrix

Counts = Count | Annotated[list[Count], Field(min_length=1)]
FOREST_OPTIONS = ("mtry", "trees", "max_depth", "min_samples_split", "min_samples_leaf")


class ForestImportance(Selector):
    """Rank features by their share of a forest's impurity gain: Koras et al.'s GW SEL RF.

    Among equals, such as the features that no tree uses, the one more correlated with the
    response goes first.

    Parameters
    ----------
    mtry, trees, max_depth, min_samples_split, min_samples_leaf
        As for the random forest. A list is searched, within the fitting lines.
    trials : int
        The most combinations of the listed values to try, drawn without replacement.
    folds : int
        The folds on which they are scored.

    Attributes
    ----------
    params_ : dict
        The options of the forest that ranked the features.
    importances_ : ndarray of shape (n_features,)
    """

    needs = Needs(response=True)

    def __init__(
        self,
        k: Count | None = None,
        mtry: Mtry | Annotated[list[Mtry], Field(min_length=1)] = "sqrt",
        trees: Counts = 500,
        max_depth: Count | Annotated[list[Count | None], Field(min_length=1)] | None = None,
        min_samples_split: Counts = 6,
        min_samples_leaf: Counts = 1,
        trials: Count = 40,
        folds: Annotated[int, Field(ge=2)] = 5,
        random_state: Seed = None,
    ) -> None:
        self.k = k
        self.mtry = mtry
        self.trees = trees
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.trials = trials
        self.folds = folds
        self.random_state = random_state

    def depth(self, n_samples: int, n_features: int) -> int:
        # Whatever would stop the fit is known from the shape, and so before a run.
        self._candidates(n_samples, n_features)
        return n_features

    def working_memory(self, n_samples: int, n_features: int) -> int:
        forest = RandomForest(trees=int(np.max(self.trees)))
        return forest.working_memory(n_samples, n_features, n_folds=1)

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        features, candidates = X.take(), self._candidates(*X.shape)
        forest = RandomForest(random_state=self.random_state)
        errors = self._errors(forest, candidates, features, y) if len(candidates) > 1 else [0.0]
        self.params_ = candidates[int(np.argmin(errors))]
        self.importances_ = forest.set_params(**self.params_).fit(features, y).importances()
        return descending_then_by_correlation(self.importances_, X, y)

    def _candidates(self, n_samples: int, n_features: int) -> list[Params]:
        given = {n: check_option(type(self), n, getattr(self, n)) for n in FOREST_OPTIONS}
        listed = {
            n: tuple(dict.fromkeys(v if isinstance(v, list) else [v])) for n, v in given.items()
        }
        mtry = RandomForest.space(Problem(n_features, 1.0, exhaustive=True), {**listed})["mtry"]
        assert isinstance(mtry, tuple)
        listed["mtry"] = mtry
        shape = [len(values) for values in listed.values()]
        size = math.prod(shape)
        drawn = np.random.default_rng(self.random_state).choice(size, min(size, self.trials), False)
        if len(drawn) > 1 and n_samples < 2 * self.folds:
            raise CannotExist(f"too few lines to tune a forest on {self.folds} folds: {n_samples}")
        return [
            {name: listed[name][at] for name, at in zip(listed, positions, strict=True)}
            for positions in zip(*np.unravel_index(drawn, shape), strict=True)
        ]

    def _errors(
        self, forest: RandomForest, candidates: list[Params], X: Floats, y: Floats
    ) -> list[float]:
        """Each candidate's summed MSE over the folds, with one fold in memory at a time."""
        part = np.random.default_rng(self.random_state).permutation(len(y)) % self.folds
        errors = np.zeros(len(candidates))
        for held in (part == fold for fold in range(self.folds)):
            scorer = forest.scorer([Fold(X[~held], y[~held], X[held])])
            results = scorer.predict(candidates, scorer.stages - 1)
            errors += [np.mean((result.predictions - y[held]) ** 2) for result in results]
        return errors.tolist()
