"""One trial, from its key to its rows in the tables."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import Reduction, reductions
from gridrun.evaluation.sharing import SharedFits
from gridrun.evaluation.splits import TEST, part_name
from gridrun.evaluation.study import Study
from gridrun.evaluation.tuning import Tuned, Winner, tune

Columns = dict[str, Sequence[Any] | np.ndarray]
# A trial's rows by table, without the key. NaN stands for null.
Rows = dict[str, Columns]


def run_trial(study: Study, key: TrialKey, shared: SharedFits) -> Rows:
    """Run one trial. Raises `CannotExist` when the data does not allow it."""
    screen = study.screen(key.drug_id, key.repeat)
    fitted = reductions(study, key, shared)
    started = time.perf_counter()
    # Nobody sees a worker's output, so what a learner warns of goes into the table.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ConvergenceWarning)
        draws = [tune(study, key, rounds, draw, shared) for draw, rounds in enumerate(fitted)]
    seconds = time.perf_counter() - started

    winners = {metric: _over_draws(draws, metric) for metric in draws[0].winners}
    winner, test_lines = draws[0].winners[study.search.metric], screen.split.held(TEST)
    summary = {
        "drug": study.panel.drug_names[study.panel.drug_index[key.drug_id]],
        **winners[study.search.metric],
        "threshold": screen.thresholds[TEST],
        "n_train": len(screen.training),
        "n_test": len(test_lines),
        "n_test_sensitive": int((screen.y[test_lines] < screen.thresholds[TEST]).sum()),
        "n_external": study.panel.n_external(key.drug_id, test_lines),
        "n_features": winner.features.sizes[TEST],
        "n_models": sum(draw.n_models for draw in draws),
        "seconds": seconds,
        "warning": str(caught[0].message) if caught else None,
    }
    return {
        "trials": _columns([summary]),
        "winners": _columns([{"metric": metric, **row} for metric, row in winners.items()]),
        "candidates": draws[0].candidates,
        "predictions": {
            "cell_line": [study.panel.cell_lines[line] for line in test_lines.tolist()],
            "observed": screen.y[test_lines],
            "predicted": winner.model.predicted,
        },
        "reductions": _reduction_rows(study, key, fitted),
        **_feature_rows(winner),
    }


def _over_draws(draws: Sequence[Tuned], metric: str) -> dict[str, Any]:
    """The first draw's hyperparameters, with the mean scores of all."""
    winners = [draw.winners[metric] for draw in draws]
    means = {name: _mean([w.scores[name] for w in winners]) for name in winners[0].scores}
    return {"params": winners[0].params, **means}


def _mean(values: Sequence[float]) -> float:
    """Without the draws for which the score is undefined."""
    defined = [value for value in values if not math.isnan(value)] or [math.nan]
    # Averaging equal values could change their last digit.
    return defined[0] if len(set(defined)) == 1 else float(np.mean(defined))


def _feature_rows(winner: Winner) -> Rows:
    names, types = winner.features.names(), winner.features.types()
    importances = np.empty(0) if winner.model.importances is None else winner.model.importances
    used = np.flatnonzero(importances).tolist()
    return {
        "features": {"rank": np.arange(1, len(names) + 1), "feature": names, "type": types},
        "importances": {
            "feature": [names[column] for column in used],
            "type": [types[column] for column in used],
            "importance": importances[used],
        },
    }


def _reduction_rows(
    study: Study, key: TrialKey, fitted: Sequence[Mapping[int, Reduction]]
) -> Columns:
    group = study.reduction_group(key)
    shared_by = {"drug_id": group.drug_id, "k": group.k}
    return _columns(
        [
            shared_by
            | {"draw": draw, "fold": part_name(held), "depth": r.depth, "seconds": r.seconds}
            for draw, rounds in enumerate(fitted)
            for held, r in rounds.items()
        ]
    )


def _columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    return {name: [row[name] for row in rows] for name in rows[0]}
