"""On a clock that the test drives, so that no real time is measured."""

import math
from types import SimpleNamespace

import pandas as pd
import pytest

import gridrun
from gridrun.evaluation import timing, trial
from gridrun.learners import LEARNERS, base
from gridrun.reducers import REDUCERS
from gridrun.reducers.correlation import TopCorrelation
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


class ByLines(TopCorrelation):
    def _rank(self, X, y):
        clock.now += len(y)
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


def test_a_slow_fit_is_timed_on_a_drug_with_a_typical_number_of_lines(data, tmp_path, monkeypatch):
    monkeypatch.setitem(REDUCERS, "linear", f"{__name__}:ByLines")
    lines = pd.read_csv(data["expression"], sep=None, engine="python", nrows=0).columns[1:]
    counts = [20, 120] * 5 + [70]
    rows = [(line, drug, at) for drug, n in enumerate(counts) for at, line in enumerate(lines[:n])]
    response = tmp_path / "response.csv"
    pd.DataFrame(rows, columns=["cell_line", "drug_id", "ln_ic50"]).to_csv(response, index=False)
    grid = {"drugs": "all", "reducers": "linear", "k": 1, "learners": "quadratic"}
    experiment = {"data": data | {"response": response}, "grid": grid, "split": {"per_drug": True}}

    trials = gridrun.dry_run(experiment, tmp_path / "run", quiet=True)

    # The last round's fit, on 80% of the lines, stands for all six.
    assert trials.seconds.sum() == pytest.approx(6 * 0.8 * sum(counts), rel=0.02)


def test_a_learner_that_always_fails_has_no_estimate(data, tmp_path):
    assert all(map(math.isnan, estimate(data, tmp_path, "raising").seconds))
