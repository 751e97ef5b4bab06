"""A trial's models: fitted for its drug alone, or read from those that all drugs share."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import FeatureSet
from gridrun.evaluation.sharing import Fit, Recipes, SharedFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study, accepted
from gridrun.learners.base import Floats, Fold, HeldOut, Learner, Scorer
from gridrun.learners.space import Params


class FinalModel(NamedTuple):
    """Fitted on all training lines; `predicted` is for the drug's test lines."""

    predicted: Floats
    importances: Floats | None


class OwnModels:
    def __init__(self, study: Study, key: TrialKey, features: FeatureSet, draw: int) -> None:
        self.study, self.key, self.features = study, key, features
        self.screen = study.screen(key.drug_id, key.repeat)
        self.seed = study.seed("trial", key.trial_id, draw)

    def scorer(self) -> Scorer:
        return self._learner({}).scorer(
            [self._fold(held) for held in self.screen.split.rounds[:-1]]
        )

    def final(self, params: Params) -> FinalModel:
        fold = self._fold(TEST)
        model = self._learner(params).fit(fold.X_fit, fold.y_fit)
        return FinalModel(model.predict(fold.X_held), model.importances())

    def _learner(self, params: Params, **supplied: object) -> Learner:
        method = self.study.learners[self.key.learner].method
        return method(**params, **accepted(method, random_state=self.seed, **supplied))

    def _fold(self, held: int) -> Fold:
        X_fit, X_held = self.features.matrices(self.screen.split, held)
        return Fold(X_fit, self.screen.y[self.screen.split.fitting(held)], X_held)


class SharedModels(OwnModels):
    """One fit for each round and setting, on every drug, of which a trial reads its column."""

    def __init__(
        self, study: Study, key: TrialKey, features: FeatureSet, draw: int, shared: SharedFits
    ) -> None:
        super().__init__(study, key, features, draw)
        self.draw, self.shared, self.group = draw, shared, study.groups(key)[-1]
        self.seed = study.seed("shared", *self.group, draw)
        self.whole_split = study.split(key.drug_id, key.repeat)

    def scorer(self) -> Scorer:
        return _Reader(self._learner({}), self)

    def final(self, params: Params) -> FinalModel:
        return FinalModel(self.read(params, [TEST]).predictions[0], None)

    def read(self, params: Params, rounds: Sequence[int]) -> HeldOut:
        names = {held: (self.draw, json.dumps(params), held) for held in rounds}
        recipes: Recipes = {name: partial(self._fit, params, held) for held, name in names.items()}
        fits = self.shared.get(self.group, recipes)
        column = self.study.panel.drug_index[self.key.drug_id]
        measured = ~np.isnan(self.screen.y)
        predicted = [
            fits[name]["predicted"][measured[self.whole_split.held(held)], column]
            for held, name in names.items()
        ]
        seconds = sum(fits[name]["seconds"] for name in names.values())
        return HeldOut(np.concatenate(predicted)[np.newaxis], seconds=seconds)

    def _fit(self, params: Params, held: int) -> Fit:
        started = time.perf_counter()
        X_fit, X_held = self.features.matrices(self.whole_split, held)
        responses = self.study.panel.responses.T[self.whole_split.fitting(held)]
        model = self._learner(params, feature_types=self.features.types(held)).fit(X_fit, responses)
        return {"predicted": model.predict(X_held), "seconds": time.perf_counter() - started}


class _Reader(Scorer):
    def __init__(self, learner: Learner, models: SharedModels) -> None:
        super().__init__(learner, folds=())
        self.models = models

    def predict(self, candidates: Sequence[Params], stage: int) -> list[HeldOut]:
        folds = self.models.whole_split.rounds[:-1]
        return [self.models.read(candidate, folds) for candidate in candidates]


def models_of(
    study: Study, key: TrialKey, features: FeatureSet, draw: int, shared: SharedFits
) -> OwnModels:
    if study.learners[key.learner].method.multi_drug:
        return SharedModels(study, key, features, draw, shared)
    return OwnModels(study, key, features, draw)
