"""Tune a learner on one draw of a reducer, and test the winner under each metric."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gridrun.errors import CannotExist
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.metrics import correlations, held_out_scores
from gridrun.evaluation.models import FinalModel, OwnModels, models_of
from gridrun.evaluation.reduction import FeatureSet, Reduction, feature_sets
from gridrun.evaluation.search import Candidate
from gridrun.evaluation.sharing import SharedFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study
from gridrun.learners.space import Params


class Winner(NamedTuple):
    params: str
    features: FeatureSet
    model: FinalModel
    scores: dict[str, float]


@dataclass(frozen=True)
class Tuned:
    """`candidates` are that table's columns; `winners` lack a metric that is undefined."""

    candidates: dict[str, Any]
    winners: dict[str, Winner]
    n_models: int


class _Setting(NamedTuple):
    """One value along one candidate's path."""

    models: OwnModels
    params: Params


def tune(
    study: Study, key: TrialKey, fitted: Mapping[int, Reduction], draw: int, shared: SharedFits
) -> Tuned:
    screen, method = study.screen(key.drug_id, key.repeat), study.learners[key.learner].method
    tried: list[tuple[OwnModels, Candidate]] = []
    offered = feature_sets(study, key, fitted)
    for features in offered:
        try:
            search, space = study.searching(key, min(features.sizes.values()))
        except CannotExist:
            # The learner may still suit another of the reducer's cut-offs.
            if features is offered[-1] and not tried:
                raise
            continue
        models = models_of(study, key, features, draw, shared)
        found = search.run(models.scorer(), space, screen.cross_validation, models.seed)
        tried += [(models, candidate) for candidate in found]
    settings, table = _tabulate(method, tried)

    complete = table["state"] == "complete"
    metrics = list(screen.cross_validation.weights)
    best = {
        metric: int(np.argmin(np.where(complete, table[f"cv_{metric}"], np.inf)))
        for metric in metrics
        if screen.cross_validation.defines(metric)
    }
    test_lines, tested = screen.split.held(TEST), {}
    observed = screen.y[test_lines]
    for row in set(best.values()):
        models, params = settings[row]
        model = models.final(params)
        scores = {f"cv_{metric}": float(table[f"cv_{metric}"][row]) for metric in metrics}
        scores |= held_out_scores(
            observed, model.predicted, float(screen.training.mean()), screen.thresholds[TEST]
        )
        scores |= correlations(study.panel, key.drug_id, test_lines, model.predicted)
        tested[row] = Winner(table["params"][row], models.features, model, scores)
    winners = {metric: tested[row] for metric, row in best.items()}
    return Tuned(table, winners, len(settings) * screen.split.n_folds + len(tested))


def _tabulate(
    method: Any, tried: Sequence[tuple[OwnModels, Candidate]]
) -> tuple[list[_Setting], dict[str, Any]]:
    settings, texts, sizes = [], [], []
    for models, candidate in tried:
        along = method.along_path(candidate.params)
        settings += [_Setting(models, params) for params in along]
        texts += _as_json(method, json.dumps({**models.features.setting, **candidate.params}))
        sizes.append(len(along))
    candidates = [candidate for _, candidate in tried]
    return settings, {
        "params": texts,
        **{
            f"cv_{metric}": np.concatenate([candidate.scores[metric] for candidate in candidates])
            for metric in candidates[0].scores
        },
        "state": np.repeat(["pruned" if c.pruned else "complete" for c in candidates], sizes),
        "seconds": np.repeat(np.divide([c.seconds for c in candidates], sizes), sizes),
    }


@lru_cache(maxsize=256)
def _as_json(method: Any, candidate: str) -> list[str]:
    """Each setting along a path, under the experiment file's names. A grid repeats them often."""
    shown = {argument: alias for alias, argument in method.aliases.items()}
    return [
        json.dumps({shown.get(name, name): value for name, value in params.items()})
        for params in method.along_path(json.loads(candidate))
    ]
