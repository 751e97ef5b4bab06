"""Everything that a trial depends on besides its key."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gridrun.arrays import Indices
from gridrun.data.annotations import Knowledge
from gridrun.data.panel import Panel
from gridrun.errors import CannotExist, InputError
from gridrun.evaluation.keys import TrialKey, derive_seed
from gridrun.evaluation.screen import DrugScreen
from gridrun.evaluation.search import Search
from gridrun.evaluation.sharing import Group
from gridrun.evaluation.splits import Split, Splitter
from gridrun.learners.base import Learner
from gridrun.learners.space import Problem, Range, Space
from gridrun.options import option_types
from gridrun.reducers.base import Reducer

RECENT_SCREENS = 8


@dataclass(frozen=True)
class ReducerChoice:
    """A reducer with the experiment's options, and the feature types that it works on."""

    method: type[Reducer]
    options: Mapping[str, Any]
    types: tuple[str, ...]
    spare_types: tuple[str, ...] = field(default=(), kw_only=True)

    def passed_on(self, learner: "LearnerChoice") -> tuple[str, ...]:
        """The further types that this learner gets whole."""
        return self.spare_types if learner.method.all_types else ()

    def knowledge(self, panel: Panel) -> Knowledge:
        """What it is told of the columns that it works on."""
        kept = panel.columns(*self.types)
        return Knowledge(
            [panel.features[i] for i in kept],
            panel.annotations,
            types=[panel.feature_types[i] for i in kept],
        )

    def fingerprint(self, knowledge: Knowledge) -> str | None:
        """Raises `InputError` when the panel gives none of the features that it lists."""
        return self.method(**self.options).fingerprint(knowledge)


@dataclass(frozen=True)
class LearnerChoice:
    """A learner with the dimensions that the experiment sets, by constructor argument."""

    method: type[Learner]
    space: Space


@dataclass(frozen=True)
class Study:
    """The data, the split, the search, and the methods by label."""

    panel: Panel
    splitter: Splitter
    search: Search
    reducers: Mapping[str, ReducerChoice]
    learners: Mapping[str, LearnerChoice]
    _screens: dict[tuple[str, int], DrugScreen] = field(default_factory=dict, init=False)
    _depths: dict[Group, int] = field(default_factory=dict, init=False)

    @cached_property
    def columns(self) -> dict[str, Indices]:
        """The panel's columns that each reducer works on."""
        return {label: self.panel.columns(*c.types) for label, c in self.reducers.items()}

    @cached_property
    def knowledge(self) -> dict[str, Knowledge]:
        return {label: choice.knowledge(self.panel) for label, choice in self.reducers.items()}

    def split(self, drug_id: str, repeat: int) -> Split:
        """The split as drawn; a shared one includes lines that lack this drug."""
        return self.splitter.split(repeat, drug_id, ~np.isnan(self.panel.response(drug_id)))

    def screen(self, drug_id: str, repeat: int) -> DrugScreen:
        """Raises `CannotExist` when the drug allows no trial."""
        if (drug_id, repeat) not in self._screens:
            if len(self._screens) >= RECENT_SCREENS:
                del self._screens[next(iter(self._screens))]
            self._screens[drug_id, repeat] = DrugScreen(
                self.panel.response(drug_id),
                self.split(drug_id, repeat),
                self.panel.measure,
                self.panel.annotations.get("thresholds", {}).get(drug_id),
            )
        screen = self._screens[drug_id, repeat]
        if self.search.metric != "mse" and not screen.cross_validation.defines(self.search.metric):
            raise CannotExist(f"{self.search.metric} needs sensitive and resistant training lines")
        return screen

    def reducer_split(self, key: TrialKey) -> Split:
        """A reducer that ignores the response may use lines that lack it."""
        if self.reducers[key.reducer].method.needs.response:
            return self.screen(key.drug_id, key.repeat).split
        return self.split(key.drug_id, key.repeat)

    def reduction_group(self, key: TrialKey) -> Group:
        needs = self.reducers[key.reducer].method.needs
        per_drug = needs.response or needs.drug or self.splitter.per_drug
        return Group(
            key.reducer, key.repeat, key.drug_id if per_drug else None, key.k if needs.k else None
        )

    def learner_group(self, key: TrialKey) -> Group | None:
        """A learner's models or factors, when they serve every drug."""
        method = self.learners[key.learner].method
        if (method.multi_drug or method.factorised) and self.reduction_group(key).drug_id is None:
            return Group(key.reducer, key.repeat, None, key.k, key.learner)
        return None

    def groups(self, key: TrialKey) -> list[Group]:
        """The shared fits that a trial reads."""
        return [group for group in (self.reduction_group(key), self.learner_group(key)) if group]

    def reducer(self, key: TrialKey, draw: int = 0) -> Reducer:
        """An unfitted reducer that goes to its full depth, unless it depends on k."""
        choice = self.reducers[key.reducer]
        needs = choice.method.needs
        k = key.k if needs.k else None
        knowledge = replace(
            self.knowledge[key.reducer], drug_id=key.drug_id if needs.drug else None
        )
        # No fold in the seed: a random draw is the same in all of them.
        drug_id = key.drug_id if needs.response or needs.drug else None
        seed = self.seed("reducer", key.reducer, key.repeat, drug_id, k, draw)
        supplied = choice.method(**choice.options).arguments(knowledge)
        arguments = {**choice.options, **supplied, "k": k}
        return choice.method(**arguments, **accepted(choice.method, random_state=seed))

    def n_features(self, key: TrialKey) -> int:
        """k; for `all`, the most that the reducer can give."""
        if key.k:
            return key.k
        if (group := self.reduction_group(key)) not in self._depths:
            shape = len(self.panel.cell_lines), len(self.columns[key.reducer])
            self._depths[group] = self.reducer(key).depth(*shape)
        return self._depths[group]

    def searching(self, key: TrialKey, n_features: int) -> tuple[Search, Space]:
        """How a trial's hyperparameters are searched, and among what."""
        choice, search, response_sd = self.learners[key.learner], self.search, 1.0
        if choice.method.multi_drug:
            # Every drug must ask for the same models, or none could be shared.
            search = replace(search, method="grid")
        else:
            response_sd = float(self.screen(key.drug_id, key.repeat).training.std())
        problem = Problem(n_features, response_sd, exhaustive=search.method == "grid")
        space = choice.method.space(problem, choice.space)
        for name, values in space.items() if problem.exhaustive else ():
            if isinstance(values, Range) and not values.integer and name != choice.method.path:
                raise InputError(
                    f"{key.learner}: a grid search cannot try every value of {name} in a range. "
                    "List the values, or add `steps: N` to the range."
                )
        return search, space

    def seed(self, *parts: str | int | None) -> int:
        return derive_seed(self.splitter.seed, *parts)


def accepted(method: type, **arguments: Any) -> dict[str, Any]:
    """Those of `arguments` that the constructor takes."""
    return {name: value for name, value in arguments.items() if name in option_types(method)}


def check_depth(key: TrialKey, depth: int) -> None:
    if (key.k or 1) > depth:
        raise CannotExist(f"k is above the {depth:,} features that {key.reducer} gives")
