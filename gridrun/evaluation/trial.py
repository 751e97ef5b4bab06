"""One trial: search by cross-validation, refit the winner, and score it on the test lines."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.metrics import CrossValidation, held_out_scores
from gridrun.evaluation.reduction import Reduction, reductions
from gridrun.evaluation.search import Candidate
from gridrun.evaluation.sharing import SharedFits
from gridrun.evaluation.splits import TEST, Split
from gridrun.evaluation.study import Study, check_depth, seeded
from gridrun.learners.base import Floats, Fold, Learner
from gridrun.learners.space import Params

# A trial's rows, without the key: table name, then column name, then the values.
Rows = dict[str, dict[str, Sequence[Any] | np.ndarray]]


@dataclass(frozen=True)
class _Result:
    """What came of one draw of the reducer."""

    params: Params
    candidates: dict[str, Any]
    scores: dict[str, float]
    predicted: Floats
    importances: Floats | None
    n_models: int


def run_trial(study: Study, key: TrialKey, shared: SharedFits) -> Rows:
    """Run one trial. Raises `CannotExist` when the data does not allow it."""
    split = study.drug_split(key.drug_id, key.repeat)
    draws = reductions(study, key, split.rounds, shared)
    check_depth(key, min(reduction.depth for draw in draws for reduction in draw.values()))
    started = time.perf_counter()
    results = [_evaluate(study, key, split, draw, number) for number, draw in enumerate(draws)]
    seconds = time.perf_counter() - started

    first, features = results[0], draws[0][TEST].features(key.k)
    test_lines = split.held(TEST)
    summary = {
        "drug": study.panel.drug_names[study.panel.drug_index[key.drug_id]],
        "params": _as_json(study.learners[key.learner].method, first.params),
        **{name: _mean([result.scores[name] for result in results]) for name in first.scores},
        "n_train": len(split.fitting(TEST)),
        "n_test": len(test_lines),
        "n_features": len(features),
        "n_models": sum(result.n_models for result in results),
        "seconds": seconds,
    }
    used = [] if first.importances is None else np.flatnonzero(first.importances).tolist()
    return {
        "trials": {name: [value] for name, value in summary.items()},
        "candidates": first.candidates,
        "predictions": {
            "cell_line": [study.panel.cell_lines[line] for line in test_lines.tolist()],
            "observed": study.panel.response(key.drug_id)[test_lines],
            "predicted": first.predicted,
        },
        "features": {"rank": np.arange(1, len(features) + 1), "feature": features},
        "importances": {
            "feature": [features[column] for column in used],
            "importance": [] if first.importances is None else first.importances[used],
        },
    }


def _evaluate(
    study: Study, key: TrialKey, split: Split, reduced: Mapping[int, Reduction], draw: int
) -> _Result:
    y = study.panel.response(key.drug_id)
    *folds, final = [
        Fold(
            reduced[held].matrix(split.fitting(held), key.k),
            y[split.fitting(held)],
            reduced[held].matrix(split.held(held), key.k),
        )
        for held in split.rounds
    ]
    method = study.learners[key.learner].method
    seed = study.seed("trial", key.trial_id, draw)
    n_features = min(fold.X_fit.shape[1] for fold in [*folds, final])
    candidates = study.search.run(
        method(**seeded(method, seed)).scorer(folds),
        study.space(key, n_features, float(final.y_fit.std())),
        CrossValidation([y[split.held(held)] for held in split.rounds[:-1]]),
        seed,
    )
    settings, table = _tabulate(method, candidates)
    best = int(np.argmin(np.where(table["state"] == "complete", table["cv_mse"], np.inf)))

    model = method(**settings[best], **seeded(method, seed)).fit(final.X_fit, final.y_fit)
    predicted = model.predict(final.X_held)
    scores = held_out_scores(y[split.held(TEST)], predicted, float(final.y_fit.mean()))
    return _Result(
        params=settings[best],
        candidates=table,
        scores={"cv_mse": float(table["cv_mse"][best]), **scores},
        predicted=predicted,
        importances=model.importances(),
        n_models=len(settings) * len(folds) + 1,
    )


def _tabulate(
    method: type[Learner], candidates: Sequence[Candidate]
) -> tuple[list[Params], dict[str, Any]]:
    """One setting and one row of `candidates` for each value along each candidate's path."""
    path = method.path
    along = [
        [c.params | {path: v} for v in c.params[path]] if path else [c.params] for c in candidates
    ]
    settings = [params for group in along for params in group]
    sizes = [len(group) for group in along]
    return settings, {
        "params": [_as_json(method, params) for params in settings],
        **{
            f"cv_{name}": np.concatenate([candidate.scores[name] for candidate in candidates])
            for name in candidates[0].scores
        },
        "state": np.repeat(["pruned" if c.pruned else "complete" for c in candidates], sizes),
    }


def _as_json(method: type[Learner], params: Params) -> str:
    """Hyperparameters under the names that the experiment file uses."""
    shown = {argument: alias for alias, argument in method.aliases.items()}
    return json.dumps({shown.get(name, name): value for name, value in params.items()})


def _mean(values: Sequence[float]) -> float | None:
    """The mean over draws, without those for which the score is undefined."""
    defined = [value for value in values if not math.isnan(value)]
    # Averaging equal values can change their last digit.
    return (
        None if not defined else defined[0] if len(set(defined)) == 1 else float(np.mean(defined))
    )
