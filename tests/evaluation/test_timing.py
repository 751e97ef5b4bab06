"""On a clock that the test drives, so that no real time is measured."""

import math
from types import SimpleNamespace

import pytest

import gridrun
from gridrun.evaluation import timing, trial
from gridrun.learners import LEARNERS, base
from gridrun.reducers import REDUCERS
from gridrun.reducers.variance import TopVariance
from tests.sweep.methods import Mean

clock = SimpleNamespace(now=0.0)
REDUCING_SECONDS = 7


class Quadratic(Mean):
    def fit(self, X, y):
        clock.now += X.shape[1] ** 2 / 100
        self.mean_ = y.mean()
        return self


class Costly(TopVariance):
    def _rank(self, X, y):
        clock.now += REDUCING_SECONDS
        return super()._rank(X, y)


@pytest.fixture(autouse=True)
def _methods(monkeypatch):
    for module in (timing, trial, base):
        reading = dict.fromkeys(("process_time", "perf_counter"), lambda: clock.now)
        monkeypatch.setattr(module, "time", SimpleNamespace(**reading))
    monkeypatch.setitem(REDUCERS, "costly", f"{__name__}:Costly")
    monkeypatch.setitem(LEARNERS, "quadratic", f"{__name__}:Quadratic")
    monkeypatch.setitem(LEARNERS, "raising", "tests.sweep.methods:Raising")


def estimate(data, tmp_path, learners):
    grid = {"drugs": "all", "reducers": "costly", "k": "1..100", "learners": learners}
    return gridrun.dry_run({"data": data, "grid": grid}, tmp_path / "run", quiet=True)


def test_a_few_small_trials_predict_the_whole_grid_with_shared_fits_counted_once(data, tmp_path):
    started = clock.now
    trials = estimate(data, tmp_path, "quadratic")
    learning = (6 * trials.k**2 / 100 + timing.FIXED_SECONDS).sum()
    assert trials.seconds.sum() == pytest.approx(learning + 6 * REDUCING_SECONDS, rel=1e-6)
    assert clock.now - started < learning / 100


def test_a_learner_that_always_fails_has_no_estimate(data, tmp_path):
    assert all(map(math.isnan, estimate(data, tmp_path, "raising").seconds))
