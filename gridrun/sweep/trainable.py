"""The Tune trainable: one step runs one trial. Its actor is reused for the next."""

import contextlib
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from gridrun.errors import CannotExist
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import Rows, run_trial
from gridrun.store.tables import RAISED, SKIPPED
from gridrun.sweep.exchange import ExchangedFits


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    traceback: str | None = None


@dataclass(frozen=True, repr=False)
class Finished:
    """Opaque, because Tune flattens each result and formats it for a log that nobody reads."""

    rows: Rows


def trial_config(key: TrialKey, exchange_name: str) -> dict[str, Any]:
    """Only names go in: Tune would keep an object reference alive after its trial."""
    return {**key._asdict(), "exchange": exchange_name}


def key_of(config: dict[str, Any]) -> TrialKey:
    return TrialKey(*(config[name] for name in TrialKey._fields))


class TrialWorker(tune.Trainable):
    study: Study
    shared: ExchangedFits
    last_folder: str

    def setup(self, config: dict[str, Any]) -> None:
        exchange = ray.get_actor(config["exchange"])
        references: list[ray.ObjectRef] = ray.get(exchange.study.remote())
        self.study = ray.get(references[0])
        self.shared = ExchangedFits(exchange)
        # After the study has loaded its methods' libraries; a cluster may allow them more threads.
        threadpool_limits(1)
        self.last_folder = self.logdir

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Tune makes an empty folder for each trial, which the driver cannot reach on other nodes.
        with contextlib.suppress(OSError):
            Path(self.last_folder).rmdir()
        self.last_folder = self.logdir
        return True

    def step(self) -> dict[str, Any]:
        key = key_of(self.config)
        self.shared.trial_id = key.trial_id
        outcome: Finished | Failure
        # Raising would cost the actor.
        try:
            outcome = Finished(run_trial(self.study, key, self.shared))
        except CannotExist as reason:
            outcome = Failure(SKIPPED, str(reason))
        except ray.exceptions.RayError:
            # Not the trial's fault, so it is for the driver to judge.
            raise
        except Exception as error:
            outcome = Failure(RAISED, f"{type(error).__name__}: {error}", traceback.format_exc())
        return {"done": True, "outcome": outcome}
