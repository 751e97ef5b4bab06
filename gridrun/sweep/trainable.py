"""The Tune trainable: one step runs one trial. Its actor is reused for the next."""

import signal
import socket
import traceback
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from gridrun.errors import CannotExist, SweepError
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.evaluation.trial import Rows, run_trial
from gridrun.store.tables import RAISED, SKIPPED
from gridrun.sweep import versions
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


class TrialWorker(tune.Trainable):
    study: Study
    shared: ExchangedFits

    def setup(self, config: dict[str, Any]) -> None:
        exchange = ray.get_actor(config["exchange"])
        offer: ray.ObjectRef = exchange.study.remote()
        expected, [reference] = ray.get(offer)
        if expected and (different := versions.differences(expected, versions.installed())):
            raise SweepError(
                f"{socket.gethostname()} has {different}. Install the same on every node, as "
                "`ray up` does."
            )
        self.study = ray.get(reference)
        self.shared = ExchangedFits(exchange)
        # After the study has loaded its methods' libraries; a cluster may allow them more threads.
        threadpool_limits(1)
        # Embedded Ray blocks it, but a plug-in must be able to end the processes that it starts.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        key = TrialKey(*(self.config[name] for name in TrialKey._fields))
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
