"""The hyperparameter search inside one trial, run by Optuna."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from gridrun.arrays import Floats
from gridrun.learners.base import HeldOut, Scorer
from gridrun.learners.space import Dimension, Params, Range, Space

Method = Literal["tpe", "random", "grid"]
Metric = Literal["mse", "balanced_mse"]
# Cross-validation scores by name, each with one value for every point of a candidate's path.
Scores = dict[str, Floats]

PATH_POINTS = 20
# To go on to the next stage, a candidate must be in this top fraction of those before it.
HALVING_RATE = 4


@dataclass
class Candidate:
    """One Optuna trial: hyperparameters, with a tuple of values for the learner's path."""

    params: Params
    scores: Scores = field(default_factory=dict)
    pruned: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Search:
    """How to search a space: `trials` is the budget of `tpe` and `random`."""

    method: Method = "tpe"
    trials: int = 12
    metric: Metric = "mse"

    def count(self, space: Space, path: str | None) -> tuple[int, int]:
        """The number of Optuna trials, and of path values that each of them scores."""
        size = _size(_without(space, path))
        n_trials = size if self.method == "grid" else min(size, self.trials)
        return int(n_trials), len(_path_values(space[path])) if path else 1

    def run(
        self, scorer: Scorer, space: Space, score: Callable[[HeldOut], Scores], seed: int
    ) -> list[Candidate]:
        """Score candidates from `space`, and return them in the order in which they were tried."""
        path = scorer.learner.path
        along_path = {path: _path_values(space[path])} if path else {}
        outer = _without(space, path)
        n_trials, _ = self.count(space, path)
        planned = self._planned(outer, n_trials, seed)
        last = scorer.stages - 1
        if len(planned) == 1:
            # There is nothing to choose between, so no study is needed.
            only = [Candidate(_values(outer, planned[0]) | along_path)]
            _advance(only, scorer, score, last)
            return only
        n_at_once = len(planned) or (n_trials if self.method == "random" else _n_startup(n_trials))
        study = _study(seed, adaptive=n_at_once < n_trials, n_startup=n_at_once)
        for positions in planned:
            study.enqueue_trial(positions)

        distributions = {name: _distribution(dimension) for name, dimension in outer.items()}
        # With pruning, the costly last stage is kept for the one candidate that wins the others.
        stages = range(last) if self.method == "tpe" and last else range(last, last + 1)
        candidates: list[Candidate] = []
        for batch_size in [n_at_once] + [1] * (n_trials - n_at_once):
            batch = []
            for trial in [study.ask(distributions) for _ in range(batch_size)]:
                params = _values(outer, trial.params) | along_path
                if not planned and any(params == other.params for other in candidates):
                    # A repeat costs nothing, and tells the sampler nothing new.
                    study.tell(trial, state=TrialState.FAIL)
                    continue
                candidates.append(Candidate(params))
                batch.append((trial, candidates[-1]))
            self._race(study, batch, scorer, score, stages)
        if last not in stages:
            winner = min((c for c in candidates if not c.pruned), key=self._error)
            for candidate in candidates:
                candidate.pruned = candidate is not winner
            _advance([winner], scorer, score, last)
        return candidates

    def _error(self, candidate: Candidate) -> float:
        return float(candidate.scores[self.metric].min())

    def _planned(self, outer: Space, n_trials: int, seed: int) -> list[Params]:
        """The trials that are known beforehand, as positions in each dimension."""
        size = _size(outer)
        if size == n_trials:
            return list(_positions(outer))
        if self.method == "random" and math.isfinite(size):
            # Without replacement, which Optuna's random sampler does not offer.
            rng, drawn = np.random.default_rng(seed), dict[tuple[int, ...], None]()
            while len(drawn) < n_trials:
                drawn[tuple(_random_offset(dimension, rng) for dimension in outer.values())] = None
            return [_position(outer, offsets) for offsets in drawn]
        return []

    def _race(
        self,
        study: optuna.Study,
        running: Sequence[tuple[optuna.Trial, Candidate]],
        scorer: Scorer,
        score: Callable[[HeldOut], Scores],
        stages: range,
    ) -> None:
        """Take candidates through `stages` together, dropping the poor ones."""
        for stage in stages:
            if not running:
                return
            _advance([candidate for _, candidate in running], scorer, score, stage)
            # The pruner compares a trial with earlier ones, so of one batch only the best goes on.
            running = sorted(running, key=lambda entry: self._error(entry[1]))
            if stage != stages[-1]:
                for trial, candidate in running:
                    trial.report(self._error(candidate), HALVING_RATE**stage)
                running = _survivors(study, running)
        for trial, candidate in running:
            study.tell(trial, self._error(candidate))


def _advance(
    candidates: Sequence[Candidate], scorer: Scorer, score: Callable[[HeldOut], Scores], stage: int
) -> None:
    results = scorer.predict([candidate.params for candidate in candidates], stage)
    for candidate, held_out in zip(candidates, results, strict=True):
        candidate.scores = score(held_out)
        candidate.seconds += held_out.seconds


def _survivors(
    study: optuna.Study, best_first: Sequence[tuple[optuna.Trial, Candidate]]
) -> list[tuple[optuna.Trial, Candidate]]:
    kept = []
    for trial, candidate in best_first:
        candidate.pruned = trial.should_prune()
        if candidate.pruned:
            study.tell(trial, state=TrialState.PRUNED)
        else:
            kept.append((trial, candidate))
    return kept


def _study(seed: int, adaptive: bool, n_startup: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = (
        optuna.samplers.TPESampler(seed=seed, n_startup_trials=n_startup)
        if adaptive
        else optuna.samplers.RandomSampler(seed)
    )
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=HALVING_RATE)
    return optuna.create_study(sampler=sampler, pruner=pruner)


def _n_startup(n_trials: int) -> int:
    return math.ceil(n_trials * 2 / 3)


def _without(space: Space, path: str | None) -> Space:
    return {name: dimension for name, dimension in space.items() if name != path}


def _size(space: Space) -> float:
    """The number of combinations: infinite when a dimension is continuous."""
    return math.prod(
        (d.high - d.low + 1 if d.integer else math.inf) if isinstance(d, Range) else len(d)
        for d in space.values()
    )


def _path_values(dimension: Dimension) -> tuple[Any, ...]:
    return dimension.points(PATH_POINTS) if isinstance(dimension, Range) else dimension


def _distribution(dimension: Dimension) -> BaseDistribution:
    """Optuna draws a range's value, and a listed value's position."""
    if not isinstance(dimension, Range):
        if all(isinstance(value, int | float) for value in dimension):
            return IntDistribution(0, len(dimension) - 1)
        return CategoricalDistribution(range(len(dimension)))
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _values(space: Space, drawn: Params) -> Params:
    return {
        name: drawn[name] if isinstance(dimension, Range) else dimension[drawn[name]]
        for name, dimension in space.items()
    }


def _random_offset(dimension: Dimension, rng: np.random.Generator) -> int:
    """Of a listed value, or of a whole number from the low end of its range."""
    if not isinstance(dimension, Range):
        return int(rng.integers(len(dimension)))
    low, high = int(dimension.low), int(dimension.high)
    if dimension.log:
        return min(int(low * ((high + 1) / low) ** rng.random()), high) - low
    return int(rng.integers(high - low + 1))


def _position(space: Space, offsets: Sequence[Any]) -> Params:
    return {
        name: int(offset + (dimension.low if isinstance(dimension, Range) else 0))
        for (name, dimension), offset in zip(space.items(), offsets, strict=True)
    }


def _positions(space: Space) -> Iterator[Params]:
    sizes = (int(_size({name: dimension})) for name, dimension in space.items())
    return (_position(space, offsets) for offsets in itertools.product(*map(range, sizes)))
