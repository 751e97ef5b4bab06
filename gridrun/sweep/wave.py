"""One Tuner over trials that ask for the same resources. Tune's own state is thrown away."""

import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Experiment, Trial
from ray.tune.search import SearchAlgorithm

from gridrun.errors import SweepError
from gridrun.evaluation.keys import TrialKey
from gridrun.sweep.attempts import Crash, Loss
from gridrun.sweep.capacity import Request
from gridrun.sweep.lean import LeanTrial, NewestFirst
from gridrun.sweep.trainable import Failure, Finished, TrialWorker, trial_config

NODE_LOST = re.compile(
    r"(?i)node (has died|died|was terminated|is dead)|placement group was removed|"
    r"OwnerDied|ObjectLost"
)


class Listener(Protocol):
    """Whoever runs a wave. An exception from it ends the wave."""

    def capacity(self) -> int:
        """How many trials may be running or waiting for a worker."""

    def ended(self, key: TrialKey, outcome: Finished | Failure) -> None: ...

    def crashed(self, key: TrialKey, crash: Crash) -> bool:
        """Whether to try it again."""

    def tick(self, working: bool) -> None:
        """Called about ten times a second, or more, with whether any trial has a worker."""


class _Disposable:
    """Tune pickles its searcher and callbacks for a restore that gridrun never asks for."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Queue(_Disposable, SearchAlgorithm):
    """Hands out trials in order, and no more at once than there is capacity for."""

    def __init__(
        self, keys: Sequence[TrialKey], request: Request, exchange_name: str, listener: Listener
    ) -> None:
        self.waiting, self.exchange_name, self.listener = deque(keys), exchange_name, listener
        self.resources = tune.PlacementGroupFactory([request.resources()])
        self.in_flight: dict[str, LeanTrial] = {}
        self._numbers = count()

    def add_configurations(self, experiments: Any) -> None:
        self.experiment: Experiment = experiments[0]

    def next_trial(self) -> Trial | None:
        if not self.waiting or len(self.in_flight) >= self.listener.capacity():
            return None
        key = self.waiting.popleft()
        trial = LeanTrial(
            self.experiment.run_identifier,
            config=trial_config(key, self.exchange_name),
            trial_id=str(next(self._numbers)),
            storage=self.experiment.storage,
            placement_group_factory=self.resources,
            # Or it would ask the cluster whether the trainable is registered.
            stub=True,
        )
        trial.key, trial.stub = key, False
        self.in_flight[trial.trial_id] = trial
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.in_flight.pop(trial_id, None)

    def is_finished(self) -> bool:
        return not self.waiting

    def actors(self) -> list[Any]:
        actors = (trial.temporary_state.ray_actor for trial in self.in_flight.values())
        return [actor for actor in actors if actor]


class _Relay(_Disposable, tune.Callback):
    def __init__(self, queue: _Queue, scheduler: NewestFirst) -> None:
        self.queue, self.listener, self.scheduler = queue, queue.listener, scheduler
        self.stop: Exception | None = None

    def on_trial_result(self, trial: LeanTrial, result: dict[str, Any], **info: Any) -> None:  # type: ignore[override]
        self.listener.ended(trial.key, result.pop("outcome"))

    def on_trial_error(self, trial: LeanTrial, **info: Any) -> None:  # type: ignore[override]
        report = str(trial.error)
        lost_node = (
            # What a node's actors are until Ray has declared it dead.
            isinstance(trial.error, ray.exceptions.ActorUnavailableError)
            or getattr(trial.error, "preempted", False)
            or NODE_LOST.search(report)
        )
        if getattr(trial.error, "actor_init_failed", False) and not lost_node:
            # Raised from here, Tune would take it for a fault of its own.
            self.stop = SweepError(f"A worker cannot start: {_cause(report)}")
        elif self.listener.crashed(
            trial.key, Crash(Loss.NODE if lost_node else Loss.WORKER, report)
        ):
            self.queue.waiting.appendleft(trial.key)

    def on_step_end(self, **info: Any) -> None:  # type: ignore[override]
        try:
            self.listener.tick(self.scheduler.has_workers)
        except Exception as error:
            self.stop = error
        if self.stop:
            # Or Tune would wait for them to finish.
            for actor in self.queue.actors():
                ray.kill(actor)
            raise self.stop


def run_wave(
    keys: Sequence[TrialKey], request: Request, exchange_name: str, listener: Listener
) -> None:
    """Run trials and report each to `listener`. A wave that is cut short leaves some unreported."""
    queue, scheduler = _Queue(keys, request, exchange_name, listener), NewestFirst()
    relay = _Relay(queue, scheduler)
    with (
        tempfile.TemporaryDirectory(prefix="tune", dir=_scratch()) as storage,
        # The queue sets the limit.
        patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(len(keys))),
    ):
        tuner = tune.Tuner(
            TrialWorker,
            tune_config=tune.TuneConfig(search_alg=queue, scheduler=scheduler, reuse_actors=True),
            run_config=tune.RunConfig(
                name=Path(storage).name,
                storage_path=storage,
                verbose=0,
                callbacks=[relay],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except Exception as error:
            if relay.stop:
                raise relay.stop from None
            # Tune does not survive Ray's memory monitor.
            if not (report := _out_of_memory(error)):
                raise
            for trial in _stopped_for_memory(queue, report):
                listener.crashed(trial.key, Crash(Loss.MEMORY, report))
        finally:
            if hasattr(queue, "experiment"):
                staging = queue.experiment.storage.experiment_driver_staging_path
                shutil.rmtree(Path(staging).parent, ignore_errors=True)


def _scratch() -> str:
    """Ray's own folder, so that whatever cleans up after Ray takes Tune's files too."""
    return ray._private.worker._global_node.get_session_dir_path()  # type: ignore[attr-defined]


def _cause(report: str) -> str:
    """The last exception in a worker's traceback."""
    raised = re.findall(r"(?m)^[\w.]+(?:Error|Exception): (.*)", report)
    return raised[-1] if raised else report.strip().splitlines()[-1]


def _out_of_memory(error: BaseException | None) -> str | None:
    while error and not isinstance(error, ray.exceptions.OutOfMemoryError):
        error = error.__cause__
    return str(error) if error else None


def _stopped_for_memory(queue: _Queue, report: str) -> list[LeanTrial]:
    """The trial whose actor the report names, or else all that were under way."""
    trials = list(queue.in_flight.values())
    return (
        [t for t in trials if t.actor_id and t.actor_id in report]
        or [trial for trial in trials if trial.actor_id]
        or trials[:1]
    )
