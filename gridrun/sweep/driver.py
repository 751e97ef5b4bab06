"""Runs trials wave after wave until each has ended, and writes what comes back."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray

from gridrun.errors import SweepError, resume_command
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.store.tables import CRASHED, RAISED
from gridrun.store.writer import Writer
from gridrun.sweep import versions
from gridrun.sweep.attempts import Attempts, Crash, Loss
from gridrun.sweep.capacity import Nodes
from gridrun.sweep.connection import ray_session
from gridrun.sweep.exchange import start_exchange
from gridrun.sweep.pool import NoNodeFits, Pool
from gridrun.sweep.progress import Progress
from gridrun.sweep.trainable import Failure, Finished
from gridrun.sweep.wave import run_wave

# A wave is drawn from this many trials, which bounds the reductions kept for later waves.
WAVE_SIZE = 50_000
SURVEY_SECONDS = 2.0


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
        except SweepError as error:
            go_on = f"Finished trials are saved. Go on with: {resume_command(writer.folder)}"
            raise SweepError(f"{error} {go_on}") from error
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
        self.left = dict.fromkeys(keys)
        self.readers = Counter(group for key in keys for group in study.groups(key))
        self.attempts = Attempts(study)
        self.exchange_name, self.exchange = start_exchange(
            study, {} if embedded else versions.installed()
        )
        self.pool = Pool(embedded, max_cpus, self.exchange_name, progress.say)
        self.heartbeat = self.exchange.wish.remote()
        self.surveyed_at = 0.0

    def run(self) -> None:
        while self.left:
            wave = self._next_wave()
            try:
                self.tick(working=False)
                run_wave(wave, self.pool.request, self.exchange_name, self)
            except SweepError:
                # If the exchange is gone, that is the cause of whatever a worker has reported.
                self.heartbeat = self.exchange.wish.remote()
                self._check_exchange(timeout=SURVEY_SECONDS)
                raise
            except NoNodeFits as refusal:
                # Unless they can ask for less now, as when the last GPU has gone.
                requests = self.attempts.requests(wave, self.pool.nodes)
                for key, request in zip(wave, requests, strict=True):
                    if key in self.left and request == self.pool.request:
                        self.ended(key, Failure(RAISED, str(refusal)))
            # A wave that was cut short took its workers along.
            self.exchange.release_all.remote()
            self.writer.flush()

    def _next_wave(self) -> list[TrialKey]:
        """The trials of a wave all ask for the same, so that any actor can run any of them."""
        keys = list(islice(self.left, WAVE_SIZE))
        requests = self.attempts.requests(keys, Nodes.survey(self.pool.embedded))
        # The most modest first, while the nodes for the others may yet come; but not for so long
        # that those others fill the window and waves become tiny.
        [(commonest, _)] = Counter(requests).most_common(1)
        self.pool.serve(commonest if len(self.left) > WAVE_SIZE else min(requests))
        self.surveyed_at = 0.0
        return [key for key, own in zip(keys, requests, strict=True) if own == self.pool.request]

    def capacity(self) -> int:
        return self.pool.capacity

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

    def crashed(self, key: TrialKey, crash: Crash) -> bool:
        self.exchange.release.remote(key.trial_id)
        if crash.loss is Loss.MEMORY:
            self.progress.say(
                f"A node ran out of memory: fewer trials of {key.reducer} with {key.learner} "
                "will run at once."
            )
        reason = self.attempts.lost(key, crash.loss, self.pool.request, self.pool.nodes)
        if reason and key in self.left:
            self.ended(key, Failure(CRASHED, reason, crash.report))
        return key in self.left

    def tick(self, working: bool) -> None:
        if self.stop.is_set():
            self.progress.say("Stopping.")
            self.writer.flush()
            raise _Interrupted
        self.writer.flush_if_due()
        self.progress.refresh()
        self.pool.note(working)
        if time.monotonic() - self.surveyed_at > SURVEY_SECONDS:
            self._check_exchange()
            self.pool.survey()
            self.surveyed_at = time.monotonic()

    def _check_exchange(self, timeout: float = 0) -> None:
        """Without it every trial would fail, as they would when its node or Ray itself is gone."""
        try:
            ray.get(self.heartbeat, timeout=timeout)
        except ray.exceptions.GetTimeoutError:
            return
        except ray.exceptions.RayError as error:
            raise SweepError(
                f"Ray stopped serving the shared data ({type(error).__name__}), perhaps for lack "
                "of memory."
            ) from error
        self.heartbeat = self.exchange.wish.remote(self.pool.wish(len(self.left)))
