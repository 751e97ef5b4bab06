"""Tune's trial and scheduler, without the bookkeeping that gridrun's tables make needless.

This is over half of what a trial costs the driver, and all that would grow with their number.
It relies on Ray's internals, which is why pyproject.toml bounds Ray's version.
"""

from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from gridrun.evaluation.keys import TrialKey


class LeanTrial(Trial):
    """Has no folder, metrics or snapshot of its own, and is never retried by Tune."""

    key: TrialKey
    storage: Any
    relative_logdir: Any
    placement_group_factory: Any
    error: Exception | None = None
    actor_id: str | None = None

    def init_local_path(self) -> None:
        self.relative_logdir = self.storage.trial_dir_name = "trials"

    def create_placement_group_factory(self) -> None:
        # Tune would fetch the trainable's class from the cluster, to ask it.
        self.placement_group_factory = self._default_placement_group_factory

    def set_ray_actor(self, ray_actor: Any) -> None:
        # Tune would also call the actor for its address.
        self.temporary_state.ray_actor = ray_actor
        if ray_actor:
            self.actor_id = ray_actor._actor_id.hex()

    def update_last_result(self, result: dict[str, Any]) -> None:
        pass

    def get_json_state(self) -> tuple[str, str]:
        return "{}", "{}"

    def handle_error(self, exc: Exception | None = None) -> None:
        self.error = exc

    def should_recover(self) -> bool:
        return False


class NewestFirst(FIFOScheduler):
    """Gives a freed actor to the newest waiting trial, and has Tune forget finished trials.

    Tune's default gives it to the oldest, and cancels the actor that was starting for that trial,
    so with short trials the pool never grows.
    """

    actors: Any = None

    @property
    def has_workers(self) -> bool:
        """Those that are still starting count."""
        return bool(self.actors and self.actors.num_live_actors)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        tune = tune_controller._tune_controller
        self.actors = tune._actor_manager
        for finished in [*tune._stopped_trials, *tune._failed_trials]:
            tune._trials.remove(finished)
            tune._live_trials.discard(finished)
            tune._trials_to_cache.discard(finished)
            tune._trial_metadata.pop(finished.trial_id, None)
        tune._stopped_trials.clear()
        tune._failed_trials.clear()

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        for trial in reversed(tune_controller.get_trials()):
            if trial.status == Trial.PENDING and trial.temporary_state.ray_actor is None:
                return trial
        return None
