"""Everything that a trial depends on besides its key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gridrun.data.annotations import Knowledge
from gridrun.data.panel import Panel
from gridrun.errors import CannotExist
from gridrun.evaluation.keys import TrialKey, derive_seed
from gridrun.evaluation.metrics import is_constant
from gridrun.evaluation.search import Search
from gridrun.evaluation.sharing import Group
from gridrun.evaluation.splits import TEST, Split, Splitter
from gridrun.learners.base import Learner
from gridrun.learners.space import Problem, Space
from gridrun.options import option_types
from gridrun.reducers.base import Reducer
from gridrun.reducers.submatrix import Indices


@dataclass(frozen=True)
class ReducerChoice:
    """A reducer with the experiment's options, and the feature types that it works on."""

    method: type[Reducer]
    options: Mapping[str, Any] = field(default_factory=dict)
    types: tuple[str, ...] = ("expression",)


@dataclass(frozen=True)
class LearnerChoice:
    """A learner with the dimensions that the experiment sets, by constructor argument."""

    method: type[Learner]
    space: Space = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """The data, the split, the search, and the methods by label."""

    panel: Panel
    splitter: Splitter
    search: Search
    reducers: Mapping[str, ReducerChoice]
    learners: Mapping[str, LearnerChoice]

    @cached_property
    def columns(self) -> dict[str, Indices]:
        """The panel's columns that each reducer works on."""
        return {label: self.panel.columns(*c.types) for label, c in self.reducers.items()}

    @cached_property
    def feature_names(self) -> dict[str, list[str]]:
        features = self.panel.features
        return {label: [features[i] for i in kept] for label, kept in self.columns.items()}

    def split(self, drug_id: str, repeat: int) -> Split:
        """The split as drawn; a shared one includes lines that lack this drug."""
        return self.splitter.split(repeat, drug_id, ~np.isnan(self.panel.response(drug_id)))

    def drug_split(self, drug_id: str, repeat: int) -> Split:
        """The split of the lines measured for a drug. Raises `CannotExist` if it is of no use."""
        y = self.panel.response(drug_id)
        split = self.split(drug_id, repeat).within(~np.isnan(y))
        split.check_usable()
        if is_constant(y[split.fitting(TEST)]):
            raise CannotExist("the response is the same on every training line")
        return split

    def reducer_split(self, label: str, drug_id: str, repeat: int) -> Split:
        """A reducer that ignores the response may use lines that lack it."""
        needs_response = self.reducers[label].method.needs.response
        return (self.drug_split if needs_response else self.split)(drug_id, repeat)

    def reduction_group(self, key: TrialKey) -> Group:
        needs = self.reducers[key.reducer].method.needs
        per_drug = needs.response or needs.drug or self.splitter.per_drug
        return Group(
            key.reducer, key.repeat, key.drug_id if per_drug else None, key.k if needs.k else None
        )

    def groups(self, key: TrialKey) -> list[Group]:
        """Every group of shared fits that a trial reads."""
        return [self.reduction_group(key)]

    def reducer(self, key: TrialKey, draw: int = 0) -> Reducer:
        """An unfitted reducer that goes to its full depth, unless it depends on k."""
        choice = self.reducers[key.reducer]
        needs = choice.method.needs
        k = key.k if needs.k else None
        knowledge = Knowledge(
            self.feature_names[key.reducer],
            self.panel.annotations,
            key.drug_id if needs.drug else None,
        )
        # No fold in the seed: a random draw is the same in all of them.
        drug_id = key.drug_id if needs.response or needs.drug else None
        seed = self.seed("reducer", key.reducer, key.repeat, drug_id, k, draw)
        arguments = {**choice.options, **choice.method.arguments(knowledge), "k": k}
        return choice.method(**arguments, **seeded(choice.method, seed))

    def space(self, key: TrialKey, n_features: int, response_sd: float) -> Space:
        choice = self.learners[key.learner]
        problem = Problem(n_features, response_sd, exhaustive=self.search.method == "grid")
        return choice.method.space(problem, choice.space)

    def wants_gpu(self, key: TrialKey) -> bool:
        return self.reducers[key.reducer].method.gpu or self.learners[key.learner].method.gpu

    def seed(self, *parts: str | int | None) -> int:
        return derive_seed(self.splitter.seed, *parts)


def seeded(method: type, seed: int) -> dict[str, int]:
    """The constructor argument that seeds `method`, if it draws anything."""
    return {"random_state": seed} if "random_state" in option_types(method) else {}


def check_depth(key: TrialKey, depth: int) -> None:
    if (key.k or 1) > depth:
        raise CannotExist(f"k is above the {depth:,} features that {key.reducer} gives")
