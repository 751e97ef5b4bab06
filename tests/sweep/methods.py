"""Methods that misbehave on purpose, or report on the worker that runs them."""

import json
import os
import signal
import time
import uuid
from pathlib import Path

import numpy as np
import ray
from threadpoolctl import threadpool_info

from gridrun.learners.base import Learner
from gridrun.reducers.variance import TopVariance
from gridrun.store.files import replacing


def note(folder, **facts):
    # Tests read notes while workers write them, or are killed at it.
    with replacing(Path(folder, f"{uuid.uuid4()}.json")) as file:
        file.write(json.dumps(facts).encode())


def notes(folder):
    return [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]


class Mean(Learner):
    def __init__(self, folder: str = ""):
        self.folder = folder

    @classmethod
    def default_space(cls, problem):
        return {}

    def fit(self, X, y):
        self.mean_ = y.mean()
        self.act(Path(self.folder))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class Raising(Mean):
    def act(self, folder):
        if not (folder / "mended").exists():
            raise RuntimeError("out of order")


class Dying(Mean):
    def act(self, folder):
        if not (folder / "mended").exists():
            os.kill(os.getpid(), signal.SIGKILL)


class Greedy(Mean):
    """Takes up to 4 GB, a little at a time, for as long as it is allowed to."""

    def act(self, folder):
        held = []
        while not (folder / "mended").exists():
            if len(held) < 64:
                held.append(np.ones(1 << 23))
            time.sleep(0.02)


class Slow(Mean):
    """Lasts long enough to be caught in flight, and says where it ran."""

    def act(self, folder):
        time.sleep(0.05)
        note(folder, node=ray.get_runtime_context().get_node_id(), worker=os.getpid())


class Paced(Mean):
    """Keeps a sweep going, a trial every few seconds, until the test lets it run free."""

    def act(self, folder):
        time.sleep(0 if (folder / "open").exists() else 1)


class Meeting(Mean):
    """Goes on only once four workers are inside it at the same time."""

    def act(self, folder):
        (folder / f"{os.getpid()}.here").touch()
        deadline = time.monotonic() + 120
        while len(list(folder.glob("*.here"))) < 4:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        note(folder, threads=max(pool["num_threads"] for pool in threadpool_info()))


class OnGpu(Mean):
    gpu = True

    def uses_gpu(self, n_samples, n_features):
        return self.gpu

    def act(self, folder):
        note(folder, gpu=self.gpu, given=len(ray.get_gpu_ids()))


class OnCpu(OnGpu):
    gpu = False


class Watched(TopVariance):
    """Notes each fit. With `dies_once`, the first fit kills its worker, which holds the lease."""

    def __init__(self, k: int | None = None, folder: str = "", dies_once: bool = False):
        self.k, self.folder, self.dies_once = k, folder, dies_once

    def _rank(self, X, y):
        if self.dies_once and not Path(self.folder, "died").exists():
            Path(self.folder, "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        note(self.folder, shared=not X.matrix.flags.owndata and not X.matrix.flags.writeable)
        return super()._rank(X, y)
