"""One cell of methods.py: a reducer's fit or a learner's trial, measured in its own process."""

import ctypes
import gc
import json
import multiprocessing
import re
import signal
import time
from collections.abc import Callable, Hashable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from benchmarks.methods_peers import Job
from gridrun.data.panel import Panel
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.reduction import reductions
from gridrun.evaluation.sharing import Fit, Group, LocalFits, Recipes
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners import LEARNERS
from gridrun.learners.space import Params

# Fewer rounds of the same code, for warming up.
BRIEF: dict[str, Params] = {
    "stability": {"halves": 2},
    "pasl": {"atoms": 100},
    "forest_importance": {"trees": 2},
    "random_forest": {"trees": 2},
    "neural_net": {"max_epochs": 1},
    "multi_omics_net": {"max_epochs": 1, "pretraining_epochs": 1},
}


class Measurement(NamedTuple):
    """CPU seconds, the peak bytes added, and the settings that a learner scored."""

    seconds: float
    memory: int
    tried: list[Params]


class _FinalRound:
    """Follows only the last recipe."""

    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        return dict.fromkeys(recipes, [*recipes.values()][-1]())


class Cell:
    """A method on a panel. A learner gets `k` random features, or all of them."""

    def __init__(self, method: str, k: int | None, panel: Panel, brief: bool = False) -> None:
        self.method, self.k, self.is_learner = method, k, method in LEARNERS
        options = BRIEF.get(method, {}) if brief else {}
        reducer, learner = {"use": method, **options}, {"use": "elastic_net"}
        if self.is_learner:
            reducer, learner = (
                {"use": "random", "draws": 1} if k else {"use": "genome_wide"},
                reducer,
            )
        reducer |= {"types": panel.feature_types[:1]}
        grid = {"drugs": 1, "reducers": {"features": reducer}, "k": k or "all"}
        experiment = parse_experiment(
            {
                # The panel stands for these files.
                "data": {"expression": "simulated", "response": "simulated"},
                "grid": grid | {"learners": {learner["use"]: learner}},
            }
        )
        plan = make_plan(experiment, panel)
        self.study: Study = plan.study
        self.key: TrialKey = plan.keys[0]
        self.shared = LocalFits()
        # Both are done once for all of a drug's trials.
        _ = self.study.screen(self.key.drug_id, 0).cross_validation
        if self.is_learner:
            self.features = reductions(self.study, self.key, self.shared)[0][TEST]

    def run(self) -> list[Params]:
        if not self.is_learner:
            reductions(self.study, self.key, _FinalRound())
            return []
        rows = run_trial(self.study, self.key, self.shared)
        return [json.loads(params) for params in rows["candidates"]["params"]]

    def stated_memory(self) -> int:
        n_lines, n_features = self.study.panel.matrix.shape
        if not self.is_learner:
            return self.study.reducer(self.key).working_memory(n_lines, n_features)
        learner = self.study.learners[self.method].method()
        return learner.working_memory(n_lines, self.k or n_features, self.study.splitter.folds)

    def job(self, tried: list[Params]) -> Job:
        """The same work for a peer: a reducer's final round, or a learner's first fold."""
        study, key = self.study, self.key
        if not self.is_learner:
            rows = study.reducer_split(key).fitting(TEST)
            return Job(study, key, TEST, rows, study.columns[key.reducer], tried)
        rows = study.screen(key.drug_id, 0).split.fitting(1)
        return Job(study, key, 1, rows, self.features.columns[: self.k], tried)


def measure(cell: Cell, warm_up: Callable[[], object], limit: float) -> Measurement | str:
    """Run a cell in a fork of this process, for at most `limit` CPU seconds, or say what failed."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=_measure, args=(cell, warm_up, limit, sender)
    )
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        stopped = process.exitcode == -signal.SIGPROF
        return f"stopped after {limit:.0f} s" if stopped else f"failed ({process.exitcode})"
    finally:
        process.join()


def _measure(cell: Cell, warm_up: Callable[[], object], limit: float, sender: Connection) -> None:
    # A collection would copy every page of the parent's objects.
    gc.freeze()
    warm_up()
    # Give back freed memory, which would hide the cell's own, and restart the peak from here.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    signal.setitimer(signal.ITIMER_PROF, limit)
    # With that timer set, the process's clock moves only in ticks, unlike the thread's.
    before, started = _status_bytes("VmRSS"), time.thread_time()
    tried = cell.run()
    seconds = time.thread_time() - started
    sender.send(Measurement(seconds, _status_bytes("VmHWM") - before, tried))


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
