"""One Tuner over a batch of trials. Tune's own state is thrown away afterwards."""

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from gridrun.evaluation.keys import TrialKey
from gridrun.sweep.trainable import Failure, Finished, TrialWorker, key_of, trial_config


class Listener(Protocol):
    """Whoever runs a wave. An exception from it ends the wave."""

    def capacity(self) -> int:
        """How many trials may be running or waiting for a worker."""

    def ended(self, key: TrialKey, outcome: Finished | Failure) -> None: ...

    def crashed(self, key: TrialKey, reason: str) -> None: ...

    def tick(self) -> None:
        """Called about ten times a second, or more."""


class _Disposable:
    """Tune pickles its searcher and callbacks for a restore that gridrun never asks for."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Queue(_Disposable, Searcher):
    """Hands out trials in order, and no more at once than there is capacity for.

    A trial that waits for a worker costs Tune a placement group, made and then cancelled.
    """

    def __init__(self, keys: Sequence[TrialKey], exchange_name: str, listener: Listener) -> None:
        Searcher.__init__(self)
        self.waiting, self.exchange_name, self.listener = deque(keys), exchange_name, listener
        self.in_flight: dict[str, TrialKey] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self.waiting:
            return Searcher.FINISHED
        if len(self.in_flight) >= self.listener.capacity():
            return None
        self.in_flight[trial_id] = self.waiting.popleft()
        return trial_config(self.in_flight[trial_id], self.exchange_name)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.in_flight.pop(trial_id, None)

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _NewestFirst(_Disposable, FIFOScheduler):
    """Gives a freed actor to the newest waiting trial.

    Tune's default gives it to the oldest, and cancels the actor that was starting for that trial,
    so with short trials the pool never grows.
    """

    def __init__(self) -> None:
        FIFOScheduler.__init__(self)
        self.unfinished: list[Trial] = []

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.unfinished.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        self.unfinished = [trial for trial in self.unfinished if not trial.is_finished()]
        for trial in reversed(self.unfinished):
            if trial.status == Trial.PENDING and trial.temporary_state.ray_actor is None:
                return trial
        return None


class _Relay(_Disposable, tune.Callback):
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.staging: Path | None = None
        self.stop: BaseException | None = None

    def on_trial_result(self, trial: Trial, result: dict[str, Any], **info: Any) -> None:  # type: ignore[override]
        # Popped, or Tune would hold every trial's rows until the wave ends.
        self.listener.ended(key_of(trial.config), result.pop("outcome"))

    def on_trial_error(self, trial: Trial, **info: Any) -> None:  # type: ignore[override]
        report = Path(trial.error_file).read_text() if trial.error_file else ""
        self.listener.crashed(key_of(trial.config), report)

    def on_step_end(self, trials: list[Trial], **info: Any) -> None:  # type: ignore[override]
        if trials and not self.staging:
            self.staging = Path(trials[0].local_experiment_path).parent
        try:
            self.listener.tick()
        except Exception as error:
            self.stop = error
            # Or Tune would wait for them to finish.
            for trial in trials:
                if trial.status == Trial.RUNNING and trial.temporary_state.ray_actor:
                    ray.kill(trial.temporary_state.ray_actor)
            raise


def run_wave(
    keys: Sequence[TrialKey], resources: dict[str, float], exchange_name: str, listener: Listener
) -> None:
    """Run trials and report each to `listener`. A wave that is cut short leaves some unreported."""
    queue, relay = _Queue(keys, exchange_name, listener), _Relay(listener)
    with (
        tempfile.TemporaryDirectory(prefix="tune", dir=_scratch()) as storage,
        # The queue sets the limit.
        patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(len(keys))),
    ):
        tuner = tune.Tuner(
            tune.with_resources(TrialWorker, resources),
            tune_config=tune.TuneConfig(
                search_alg=queue,
                scheduler=_NewestFirst(),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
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
            if not _out_of_memory(error):
                raise
            for key in queue.in_flight.values():
                listener.crashed(key, "Ray stopped a worker because its node ran out of memory.")
        finally:
            if relay.staging:
                shutil.rmtree(relay.staging, ignore_errors=True)


def _scratch() -> str:
    """Ray's own folder, so that whatever cleans up after Ray takes Tune's files too."""
    return ray._private.worker._global_node.get_session_dir_path()  # type: ignore[attr-defined]


def _out_of_memory(error: BaseException | None) -> bool:
    while error and not isinstance(error, ray.exceptions.OutOfMemoryError):
        error = error.__cause__
    return error is not None
