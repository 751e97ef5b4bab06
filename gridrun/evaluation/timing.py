"""Estimate what trials will cost by running a few. Their results are thrown away."""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numba.core import event
from threadpoolctl import threadpool_limits

from gridrun.arrays import Flags
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import reductions
from gridrun.evaluation.sharing import Fit, Group, Recipes
from gridrun.evaluation.splits import Split, Splitter
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import run_trial

# What Ray and the store spend on a trial, from benchmarks/scale.py.
FIXED_SECONDS = 0.007
# Timed feature counts are this factor apart, and stop before one that would take too long.
SIZE_STEP, LONG_SECONDS = 4, 4.0
# Quick trials are averaged over several drugs and reducers.
QUICK_SECONDS, MAX_SAMPLES = 0.4, 5
# Numbers of lines that differ by less than this share count as alike.
ALIKE = 0.2
# From this many features on, even the first trial is timed on one fold.
WIDE = 2_000

# Seconds for a key, on one fold only if need be. It may raise.
Measure = Callable[[TrialKey, bool], float]


def estimate_seconds(study: Study, models: Mapping[TrialKey, int]) -> dict[TrialKey, float]:
    """CPU seconds for each trial, given how many models it fits, with its part of shared work.

    NaN for the trials of a method that fails whenever it is tried.
    """
    timer, keys = _Timer(study), _typical_first(study, list(models))

    def reducer_curve(key: TrialKey) -> tuple[Hashable, int]:
        return key.reducer, study.reduction_group(key).k or 1

    def learner_curve(key: TrialKey) -> tuple[Hashable, int]:
        return (key.learner, None if key.k else key.reducer), study.n_features(key)

    with threadpool_limits(1):
        reducing = _interpolated(keys, reducer_curve, timer.reduction)
        per_model = _interpolated(keys, learner_curve, lambda k, f: timer.trial(k, f) / models[k])
        sharing = [key for key in keys if study.learner_group(key)]
        shared = _interpolated(sharing, learner_curve, timer.shared_by_learner)
    readers = Counter(group for key in keys for group in study.groups(key))
    return {
        key: FIXED_SECONDS
        + per_model[key] * models[key]
        + reducing[key] / readers[study.reduction_group(key)]
        + (shared[key] / readers[study.groups(key)[-1]] if key in shared else 0)
        for key in keys
    }


def _typical_first(study: Study, keys: list[TrialKey]) -> list[TrialKey]:
    """One slow trial may stand for all, and some drugs have twice the lines of others."""
    lines = {
        drug_id: np.isfinite(study.panel.response(drug_id)).sum()
        for drug_id in {key.drug_id for key in keys}
    }
    mean = sum(lines[key.drug_id] for key in keys) / max(len(keys), 1)
    shuffled = random.Random(0).sample(keys, len(keys))
    return sorted(shuffled, key=lambda key: abs(lines[key.drug_id] / mean - 1) // ALIKE)


def _interpolated(
    keys: Sequence[TrialKey], place: Callable[[TrialKey], tuple[Hashable, int]], measure: Measure
) -> dict[TrialKey, float]:
    """`place` puts a key on a curve of cost against size, a few points of which are measured."""
    curves: dict[Hashable, dict[int, list[TrialKey]]] = defaultdict(lambda: defaultdict(list))
    for key in keys:
        curve, size = place(key)
        curves[curve][size].append(key)
    found = {}
    for by_size in curves.values():
        points = _climb(by_size, measure)
        for size, own in by_size.items():
            found.update(dict.fromkeys(own, _power_law(points, size)))
    return found


def _climb(by_size: Mapping[int, list[TrialKey]], measure: Measure) -> dict[int, float]:
    """Measure ever larger sizes, for as long as that is quick."""
    points: dict[int, float] = {}
    size, one_fold, warm = min(by_size), min(by_size) >= WIDE, False
    while True:
        values, started = list[float](), time.perf_counter()
        for key in by_size[size][:MAX_SAMPLES]:
            # Why a trial fails is for the sweep to record.
            with suppress(Exception):
                with event.install_recorder("numba:compile") as compiling:
                    values.append(measure(key, one_fold))
                # The first also loads the method's code, which matters unless it is a long one.
                if compiling.buffer or (not warm and time.perf_counter() - started < LONG_SECONDS):
                    started = time.perf_counter()
                    values[-1] = measure(key, one_fold)
                warm = True
            if values and time.perf_counter() - started > QUICK_SECONDS:
                break
        if values:
            points[size] = max(float(np.mean(values)), 1e-9)
        if not (larger := sorted(other for other in by_size if other > size)):
            return points
        following = max([larger[0], *(other for other in larger if other <= SIZE_STEP * size)])
        expected = (time.perf_counter() - started) / max(len(values), 1) * following / size
        if expected > LONG_SECONDS * (3 if one_fold else 1):
            if one_fold:
                return points
            one_fold = True
        size = following


def _power_law(points: Mapping[int, float], size: int) -> float:
    """Straight between the points on log scales, and on beyond the last."""
    if not points:
        return math.nan
    x, y, at = np.log(list(points)), np.log(list(points.values())), math.log(size)
    # From three points, since a random search's cost scatters too much for two.
    slope = np.clip(np.polyfit(x[-3:], y[-3:], 1)[0], 0, 2) if len(x) > 1 else 1
    return math.exp(np.interp(at, x, y) + slope * max(at - x[-1], 0))


@dataclass(frozen=True)
class _FirstFold(Splitter):
    def split(self, repeat: int, drug_id: str, measured: Flags) -> Split:
        return replace(super().split(repeat, drug_id, measured), n_folds=1)


class _Timer:
    """Stands in for the shared fits, so that it can time them apart from the trials."""

    def __init__(self, study: Study) -> None:
        self.study, self.brief = study, replace(study, splitter=_FirstFold(**vars(study.splitter)))
        self.reduced: dict[Group, Fit] = {}
        self.learned: dict[tuple[Group, Hashable], Fit] = {}
        self.spent = self.spent_for_learner = 0.0
        self.shared_seconds: dict[TrialKey, float] = {}

    def reduction(self, key: TrialKey, one_fold: bool) -> float:
        group = self.study.reduction_group(key)
        self.reduced.pop(group, None)
        self.reduced.pop(group._replace(drug_id=None, repeat=0), None)
        self.spent = 0
        return sum(map(len, reductions(self.study, key, self))) * self.spent

    def trial(self, key: TrialKey, one_fold: bool) -> float:
        self.learned, self.spent, self.spent_for_learner = {}, 0, 0
        started = time.process_time()
        rows = run_trial(self.brief if one_fold else self.study, key, self)
        own = time.process_time() - started - self.spent - self.spent_for_learner
        untimed_folds = one_fold * (self.study.split(key.drug_id, key.repeat).n_folds - 1)
        self.shared_seconds[key] = self.spent_for_learner * (1 + untimed_folds / 2)
        # The rest is mostly the final fits.
        searching = float(np.sum(rows["candidates"]["seconds"])) / rows["trials"]["seconds"][0]
        return own * (1 + untimed_folds * min(searching, 1))

    def shared_by_learner(self, key: TrialKey, one_fold: bool) -> float:
        if key not in self.shared_seconds:
            self.trial(key, one_fold)
        return self.shared_seconds[key]

    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        started = time.process_time()
        if group.learner:
            for name in [name for name in recipes if (group, name) not in self.learned]:
                self.learned[group, name] = recipes[name]()
            self.spent_for_learner += time.process_time() - started
            return {name: self.learned[group, name] for name in recipes}
        # One round's fit stands for all, and a slow one for other drugs' too. That leaks, but only
        # into a timing.
        of_any_drug = group._replace(drug_id=None, repeat=0)
        if not (fit := self.reduced.get(group) or self.reduced.get(of_any_drug)):
            fit = [*recipes.values()][-1]()
            self.reduced[of_any_drug if fit.get("seconds", 0) > QUICK_SECONDS else group] = fit
        self.spent += time.process_time() - started
        return dict.fromkeys(recipes, fit)
