"""A trial's models: fitted for its drug alone, or from work that all drugs share."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gridrun.arrays import Flags, Floats
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import FeatureSet
from gridrun.evaluation.sharing import Fit, LocalFits, Recipes, SharedFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study, accepted
from gridrun.learners.base import Fold, HeldOut, Learner, Scorer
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
        return FinalModel(model.predict(fold.X_held), _largest(model.importances(), model))

    def _learner(self, params: Params, **supplied: object) -> Learner:
        method = self.study.learners[self.key.learner].method
        return method(**params, **accepted(method, random_state=self.seed, **supplied))

    def _fold(self, held: int) -> Fold:
        X_fit, X_held = self.features.matrices(self.screen.split, held)
        return Fold(X_fit, self.screen.y[self.screen.split.fitting(held)], X_held)


class _SharingModels(OwnModels):
    """Has work done once for each round and setting, for all drugs with the same features."""

    def __init__(
        self, study: Study, key: TrialKey, features: FeatureSet, draw: int, shared: SharedFits
    ) -> None:
        super().__init__(study, key, features, draw)
        self.draw = draw
        if group := study.learner_group(key):
            self.group, self.shared = group, shared
            self.split = study.split(key.drug_id, key.repeat)
            self.seed = study.seed("shared", *group, draw)
        else:
            # No other trial could use this one's work.
            self.group, self.shared = study.reduction_group(key), LocalFits()
            self.split = self.screen.split

    def scorer(self) -> Scorer:
        return _Reader(self._learner({}), self)

    def read(self, candidate: Params, rounds: Sequence[int]) -> HeldOut:
        """A candidate's predictions for the drug's held-out lines of these rounds."""
        raise NotImplementedError

    def _work(self, params: Params, held: int) -> Fit:
        raise NotImplementedError

    def _fits(self, params: Params, rounds: Sequence[int]) -> list[Fit]:
        setting = json.dumps([self.features.setting, params], sort_keys=True)
        recipes: Recipes = {
            (self.draw, setting, held): partial(self._work, params, held) for held in rounds
        }
        fits = self.shared.get(self.group, recipes)
        return [fits[name] for name in recipes]

    def _measured(self, held: int) -> Flags:
        """Which of a round's held-out lines the drug has."""
        return ~np.isnan(self.screen.y[self.split.held(held)])


class SharedModels(_SharingModels):
    """One fit for each round and setting, on every drug, of which a trial reads its column."""

    def final(self, params: Params) -> FinalModel:
        return FinalModel(self.read(params, [TEST]).predictions[0], None)

    def read(self, candidate: Params, rounds: Sequence[int]) -> HeldOut:
        fits, column = self._fits(candidate, rounds), self.study.panel.drug_index[self.key.drug_id]
        predicted = [
            fit["predicted"][self._measured(held), column]
            for held, fit in zip(rounds, fits, strict=True)
        ]
        seconds = sum(fit["seconds"] for fit in fits)
        return HeldOut(np.concatenate(predicted)[np.newaxis], seconds=seconds)

    def _work(self, params: Params, held: int) -> Fit:
        started = time.perf_counter()
        X_fit, X_held = self.features.matrices(self.split, held)
        responses = self.study.panel.responses.T[self.split.fitting(held)]
        model = self._learner(params, feature_types=self.features.types(held)).fit(X_fit, responses)
        return {"predicted": model.predict(X_held), "seconds": time.perf_counter() - started}


class FactorisedModels(_SharingModels):
    """One factorisation for each round and setting, from which a trial solves for its drug."""

    def final(self, params: Params) -> FinalModel:
        learner = self._learner(params)
        setting = {name: value for name, value in params.items() if name != learner.path}
        [factors], y = self._fits(setting, [TEST]), self._response(TEST)
        [predicted] = learner.predict_path(factors, y, [getattr(learner, str(learner.path))])
        X_fit, _ = self.features.submatrices(self.split, TEST)
        importances = learner.importances_from(factors, X_fit, y)
        return FinalModel(predicted[self._measured(TEST)], _largest(importances, learner))

    def read(self, candidate: Params, rounds: Sequence[int]) -> HeldOut:
        setting = dict(candidate)
        values = setting.pop(str(self.study.learners[self.key.learner].method.path))
        learner, fits = self._learner(setting), self._fits(setting, rounds)
        started = time.perf_counter()
        predicted = [
            learner.predict_path(factors, self._response(held), values)[:, self._measured(held)]
            for held, factors in zip(rounds, fits, strict=True)
        ]
        return HeldOut(np.hstack(predicted), seconds=time.perf_counter() - started)

    def _work(self, params: Params, held: int) -> Fit:
        return self._learner(params).factorise(*self.features.submatrices(self.split, held))

    def _response(self, held: int) -> Floats:
        return self.screen.y[self.split.fitting(held)]


class _Reader(Scorer):
    def __init__(self, learner: Learner, models: _SharingModels) -> None:
        super().__init__(learner, folds=())
        self.models = models

    def predict(self, candidates: Sequence[Params], stage: int) -> list[HeldOut]:
        folds = self.models.split.rounds[:-1]
        return [self.models.read(candidate, folds) for candidate in candidates]


def models_of(
    study: Study, key: TrialKey, features: FeatureSet, draw: int, shared: SharedFits
) -> OwnModels:
    method = study.learners[key.learner].method
    if method.multi_drug:
        return SharedModels(study, key, features, draw, shared)
    if method.factorised:
        return FactorisedModels(study, key, features, draw, shared)
    return OwnModels(study, key, features, draw)


def _largest(importances: Floats | None, learner: Learner) -> Floats | None:
    """With zeros in place of those beyond the learner's limit."""
    limit = learner.max_importances
    if importances is None or limit is None or len(importances) <= limit:
        return importances
    magnitudes = np.abs(importances)
    least = np.partition(magnitudes, -limit)[-limit]
    ahead, tied = magnitudes > least, magnitudes == least
    return np.where(ahead | (tied & (tied.cumsum() <= limit - ahead.sum())), importances, 0)
