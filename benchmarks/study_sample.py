"""Draw cells of Eckhart's grid, and time gridrun and its peers on them. study.py has the method."""

import itertools
import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from benchmarks.common import cpu_seconds
from benchmarks.papers import EXPERIMENTS, local_data
from benchmarks.peers import Work, peer_seconds
from gridrun.data.loading import load_panel
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import feature_sets, reductions
from gridrun.evaluation.search import Search
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import read_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners.base import Fold
from gridrun.learners.space import Params
from gridrun.reducers.submatrix import Submatrix

EXPERIMENT = "eckhart2024"
NETWORK, AUTOENCODER = "neural_net", "autoencoder"
# For each learner, the largest k of each stratum, and the cells that a replicate takes from it.
STRATA = {
    "elastic_net": {25: 6, 100: 2, 500: 2},
    "random_forest": {12: 2, 25: 2, 100: 1, 500: 1},
    "boosting": {25: 2, 100: 1, 500: 1},
    NETWORK: {25: 3, 100: 1, 300: 1, 500: 1},
}
# Above this k, one setting of the published network is timed, where batching gains little.
WHOLE_NETWORK_K = 100
# The search, and the recipes of the network and the autoencoder.
VARIANTS = list(itertools.product(("grid", "default"), ("published", "default")))

Row = dict[str, Any]


class Grid:
    """The experiment's trials, and a study for each of `VARIANTS` that runs one draw of a trial."""

    def __init__(self) -> None:
        experiment = read_experiment(EXPERIMENTS / f"{EXPERIMENT}.yaml", local_data(EXPERIMENT))
        plan = make_plan(experiment, load_panel(experiment.data, experiment.split.file))
        self.published = study = plan.study
        self.draws = {name: r.method(**r.options).draws for name, r in study.reducers.items()}
        self.trials = pd.DataFrame(list(plan.models))
        self.trials["draws"] = self.trials.reducer.map(self.draws)
        groups = {study.reduction_group(key) for key in plan.models}
        self.n_reductions = Counter(group.reducer for group in groups)

        # Default options, which differ from the file's for the autoencoder alone.
        reducers = {
            name: replace(choice, options={"draws": 1} if self.draws[name] > 1 else {})
            for name, choice in study.reducers.items()
        }
        learners = {name: replace(choice, space={}) for name, choice in study.learners.items()}
        self.studies = {
            (search, recipes): replace(
                study,
                reducers=reducers,
                search=study.search if search == "grid" else Search(),
                learners=study.learners if recipes == "published" else learners,
            )
            for search, recipes in VARIANTS
        }
        self.timed = self.studies["grid", "published"]

    def draw(self, rng: np.random.Generator) -> Iterator[tuple[TrialKey, float]]:
        """One replicate's cells, each with the number of the grid's draws that it stands for."""
        drugs = rng.permutation(self.trials.drug_id.unique())
        for learner, strata in STRATA.items():
            own = self.trials[self.trials.learner == learner]
            # The networks run on some of the drugs only.
            has = set(own.drug_id)
            own = own[own.drug_id == next(drug for drug in drugs if drug in has)]
            for (low, high), n_cells in zip(
                itertools.pairwise([0, *strata]), strata.values(), strict=True
            ):
                stratum = own[own.k.between(low + 1, high)]
                for cell in stratum.sample(
                    n_cells, replace=True, weights="draws", random_state=rng
                ).itertuples():
                    key = TrialKey(cell.drug_id, cell.reducer, cell.k, learner, cell.repeat)
                    yield key, len(has) * stratum.draws.sum() / n_cells

    def any_key(self, reducer: str, rng: np.random.Generator, drug_id: str) -> TrialKey:
        own = self.trials[(self.trials.reducer == reducer) & (self.trials.drug_id == drug_id)]
        cell = next(own.sample(random_state=rng).itertuples())
        return TrialKey(drug_id, reducer, cell.k, cell.learner, cell.repeat)


def warm_up(grid: Grid) -> None:
    """Load libraries and kernels, which a worker does once."""
    rng, shared = np.random.default_rng(0), LocalFits()
    drug_id = grid.trials[grid.trials.learner == NETWORK].drug_id.iloc[0]
    for reducer in grid.draws:
        grid.timed.reducer(grid.any_key(reducer, rng, drug_id)._replace(k=2)).fit(
            Submatrix(grid.timed.panel.matrix, np.arange(30), grid.timed.columns[reducer]),
            np.arange(30.0),
        )
    keys = [TrialKey(drug_id, "variance", 2, learner, 0) for learner in STRATA]
    study = grid.studies["grid", "default"]
    peer_seconds([_work(study, key, _run(study, key, shared), shared, rng) for key in keys])


def replicate(grid: Grid, rng: np.random.Generator) -> list[Row]:
    """Rows of CPU seconds and test errors, each with the weight that takes it to the whole grid."""
    cells, shared = list(grid.draw(rng)), LocalFits()
    rows = []
    for reducer, count in grid.n_reductions.items():
        key = grid.any_key(reducer, rng, cells[0][0].drug_id)
        seconds = cpu_seconds(partial(reductions, grid.timed, key, shared))
        part = AUTOENCODER if reducer == AUTOENCODER else "other reducers"
        row = {"part": part, "reducer": reducer, "weight": count * grid.draws[reducer]}
        published = _published_seconds(grid, key, rng) if reducer == AUTOENCODER else seconds
        by_recipes = {"published": published, "default": seconds}
        rows += [row | {"side": side, "seconds": by_recipes[side[1]]} for side in VARIANTS]

    works, timed = [], []
    for key, weight in cells:
        outcomes = _outcomes(grid, key, shared, rng)
        works.append(_work(grid.timed, key, outcomes["grid", "published"], shared, rng))
        timed.append({"part": key.learner, "reducer": key.reducer, "k": key.k, "weight": weight})
        rows += [timed[-1] | outcome | {"side": side} for side, outcome in outcomes.items()]
    peers = zip(timed, peer_seconds(works), strict=True)
    return rows + [cell | {"side": "peer", "seconds": seconds} for cell, seconds in peers]


def _published_seconds(grid: Grid, key: TrialKey, rng: np.random.Generator) -> float:
    """Of the published autoencoder in all rounds, from a fit in one."""
    study = grid.published
    split = study.reducer_split(key)
    rows = split.fitting(rng.choice(split.rounds))
    X = Submatrix(study.panel.matrix, rows, study.columns[AUTOENCODER])
    return cpu_seconds(lambda: study.reducer(key).fit(X)) * len(split.rounds)


def _outcomes(
    grid: Grid, key: TrialKey, shared: LocalFits, rng: np.random.Generator
) -> dict[tuple[str, str], Row]:
    """A cell under each variant. Variants that would fit the very same models share one run."""
    reductions(grid.timed, key, shared)
    runs, outcomes = {}, {}
    for (search, recipes), study in grid.studies.items():
        # The default search has the budget for all of the network's settings.
        what_matters = recipes if key.learner == NETWORK else search
        if what_matters not in runs:
            too_slow = what_matters == "published" and int(key.k or 0) > WHOLE_NETWORK_K
            runs[what_matters] = (
                _run_one_setting(study, key, shared, rng) if too_slow else _run(study, key, shared)
            )
        outcomes[search, recipes] = runs[what_matters]
    return outcomes


def _run(study: Study, key: TrialKey, shared: LocalFits) -> Row:
    # A drug's thresholds are derived once for all of its trials.
    _ = study.screen(key.drug_id, key.repeat).cross_validation
    started = time.process_time()
    trial = run_trial(study, key, shared)["trials"]
    return {
        "seconds": time.process_time() - started,
        "test_mse": trial["test_mse"][0],
        "winner": json.loads(trial["params"][0]),
    }


def _run_one_setting(
    study: Study, key: TrialKey, shared: LocalFits, rng: np.random.Generator
) -> Row:
    """The time is scaled by the number of fits, and there is no error to compare."""
    candidates = _candidates(study, key, rng)
    fixed = replace(study.learners[key.learner], space={n: (v,) for n, v in candidates[0].items()})
    outcome = _run(replace(study, learners={key.learner: fixed}), key, shared)
    n_folds = study.screen(key.drug_id, key.repeat).split.n_folds
    scale = (len(candidates) * n_folds + 1) / (n_folds + 1)
    return outcome | {"seconds": outcome["seconds"] * scale, "test_mse": np.nan}


def _candidates(study: Study, key: TrialKey, rng: np.random.Generator) -> list[Params]:
    """Every combination of the grid that needs a fit of its own, in random order."""
    _, space = study.searching(key, int(key.k or 0))
    path = study.learners[key.learner].method.path
    every = ParameterGrid({name: values for name, values in space.items() if name != path})
    return [every[at] for at in rng.permutation(len(every))]


def _work(
    study: Study, key: TrialKey, ours: Row, shared: LocalFits, rng: np.random.Generator
) -> Work:
    screen = study.screen(key.drug_id, key.repeat)
    [features] = feature_sets(study, key, reductions(study, key, shared)[0])

    def fold(held: int) -> Fold:
        X_fit, X_held = features.matrices(screen.split, held)
        return Fold(X_fit, screen.y[screen.split.fitting(held)], X_held)

    candidates = _candidates(study, key, rng)
    if np.isnan(ours["test_mse"]):
        # The peer trains the setting that we did.
        candidates.sort(key=lambda candidate: candidate != ours["winner"])
    any_fold = fold(rng.choice(screen.split.rounds[:-1]))
    return Work(
        key.learner, candidates, screen.split.n_folds, any_fold, (ours["winner"], fold(TEST))
    )
