"""Runs trials wave after wave until each has ended, and writes what comes back."""

import signal
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gridrun.errors import SweepError, resume_command
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.store.tables import CRASHED
from gridrun.store.writer import Writer
from gridrun.sweep.connection import ray_session
from gridrun.sweep.exchange import Exchange
from gridrun.sweep.progress import Progress
from gridrun.sweep.trainable import Failure, Finished
from gridrun.sweep.wave import run_wave

# Tune keeps every trial of a wave in memory; a new wave costs a few seconds.
WAVE_SIZE = 5_000
MAX_ATTEMPTS = 3
# These networks are too small to fill a GPU, but each worker takes some of its memory.
TRIALS_PER_GPU = 4
# Waiting trials are what makes an autoscaler add nodes.
MIN_WAITING_ON_CLUSTER = 8
RECOUNT_SECONDS = 2.0


class _Interrupted(Exception):
    """An ordinary exception, because Tune releases its actors only after those."""


def run_trials(
    study: Study,
    keys: Sequence[TrialKey],
    writer: Writer,
    progress: Progress,
    address: str | None,
    cpus: int | None,
) -> None:
    """Raises `KeyboardInterrupt` on SIGINT or SIGTERM, after saving the trials that had ended."""
    stop = threading.Event()
    progress.say("Joining Ray." if address else "Starting Ray.")
    # Twice: an interrupt can wedge Ray while it starts, and starting replaces the handlers.
    with _catching_signals(stop), ray_session(address, cpus) as embedded, _catching_signals(stop):
        driver = _Driver(study, keys, writer, progress, stop, cpus, embedded)
        try:
            driver.run()
        except _Interrupted:
            raise KeyboardInterrupt from None
        finally:
            ray.kill(driver.exchange)
            writer.flush()


@contextmanager
def _catching_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal asks for a stop between two steps; a second one does not wait."""

    def handle(*_: Any) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if on_main_thread else []
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Driver:
    def __init__(
        self,
        study: Study,
        keys: Sequence[TrialKey],
        writer: Writer,
        progress: Progress,
        stop: threading.Event,
        max_cpus: int | None,
        embedded: bool,
    ) -> None:
        self.study, self.writer, self.progress, self.stop = study, writer, progress, stop
        self.max_cpus, self.embedded = max_cpus, embedded
        self.left = dict.fromkeys(keys)
        self.readers = Counter(group for key in keys for group in study.groups(key))
        self.crashes: Counter[TrialKey] = Counter()
        self.cpus, self.counted_at = -1, 0.0
        self.exchange_name = f"gridrun-{uuid.uuid4().hex}"
        # On the driver's node: if that one is lost, the sweep is over anyway.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.exchange: Any = (
            ray.remote(Exchange)
            .options(name=self.exchange_name, num_cpus=0, scheduling_strategy=here)
            .remote([ray.put(study)])
        )
        self._ping()

    def run(self) -> None:
        while self.left:
            self.tick()
            wave, resources = self._next_wave()
            run_wave(wave, resources, self.exchange_name, self)
            self.writer.flush()

    def _next_wave(self) -> tuple[list[TrialKey], dict[str, float]]:
        """The trials of a wave all ask for the same, so that any actor can run any of them."""
        keys = list(islice(self.left, WAVE_SIZE))
        if not ray.cluster_resources().get("GPU"):
            return keys, {"cpu": 1}
        on_gpu = self.study.wants_gpu(keys[0])
        alike = (key for key in self.left if self.study.wants_gpu(key) == on_gpu)
        return list(islice(alike, WAVE_SIZE)), {"cpu": 1, "gpu": on_gpu / TRIALS_PER_GPU}

    def capacity(self) -> int:
        waiting = 0 if self.embedded else max(MIN_WAITING_ON_CLUSTER, self.cpus)
        return min(self.cpus + waiting, self.max_cpus or self.cpus + waiting)

    def ended(self, key: TrialKey, outcome: Finished | Failure) -> None:
        if isinstance(outcome, Finished):
            self.writer.add(key.columns(), outcome.rows)
        else:
            self.writer.add_failure(key.columns(), **vars(outcome))
        self.progress.advance(failed=key.trial_id in self.writer.failed)
        del self.left[key]
        for group in self.study.groups(key):
            self.readers[group] -= 1
            if not self.readers[group]:
                del self.readers[group]
                self.exchange.drop.remote(group)

    def crashed(self, key: TrialKey, reason: str) -> None:
        self.exchange.release.remote(key.trial_id)
        self.crashes[key] += 1
        if self.crashes[key] >= MAX_ATTEMPTS and key in self.left:
            message = f"its worker died in each of {MAX_ATTEMPTS} attempts"
            self.ended(key, Failure(CRASHED, message, reason))

    def tick(self) -> None:
        if self.stop.is_set():
            self.progress.say("Stopping.")
            self.writer.flush()
            raise _Interrupted
        self.writer.flush_if_due()
        self.progress.refresh()
        if self.cpus < 0 or time.monotonic() - self.counted_at > RECOUNT_SECONDS:
            self._check_exchange()
            self._count_cpus()

    def _check_exchange(self) -> None:
        """Without it every trial would fail, as they would when its node or Ray itself is gone."""
        try:
            ray.get(self.heartbeat, timeout=0)
        except ray.exceptions.GetTimeoutError:
            return
        except ray.exceptions.RayError as error:
            raise SweepError(
                f"Ray stopped serving the shared data ({type(error).__name__}), perhaps for lack "
                "of memory. Finished trials are saved. "
                f"Go on with: {resume_command(self.writer.folder)}"
            ) from error
        self._ping()

    def _ping(self) -> None:
        self.heartbeat: ray.ObjectRef = self.exchange.study.remote()

    def _count_cpus(self) -> None:
        cpus, self.counted_at = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
        if cpus != self.cpus:
            if not cpus and self.embedded:
                raise SweepError(
                    "Ray has stopped, or found no whole CPU. Finished trials are saved. "
                    f"Go on with: {resume_command(self.writer.folder)} --cpus {max(self.cpus, 1)}"
                )
            self.progress.say(
                f"Running on {min(cpus, self.max_cpus or cpus)} of Ray's CPUs."
                if cpus
                else "Waiting: the cluster has no CPUs. Trials start as soon as a worker joins."
            )
        self.cpus = cpus
