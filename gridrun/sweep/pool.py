"""A sweep's part of Ray's CPUs as nodes and other sweeps come and go, and why it waits."""

import time
from collections.abc import Callable

import ray

from gridrun.data.findings import count
from gridrun.errors import SweepError
from gridrun.sweep.capacity import GB, Nodes, Request, launch_failure
from gridrun.sweep.exchange import other_wishes

# Longer than another sweep takes to hand over a CPU between short trials.
IDLE_SECONDS = 10
# For a larger node to join a cluster whose node types are unknown.
JOIN_SECONDS = 30


class NoNodeFits(Exception):
    """Not even with the cluster at its largest."""


class Pool:
    """`capacity` is how many trials that make `request` may be running or waiting."""

    def __init__(
        self, embedded: bool, max_cpus: int | None, exchange_name: str, say: Callable[[str], None]
    ) -> None:
        self.embedded, self.max_cpus = embedded, max_cpus
        self._exchange_name, self._say, self._said = exchange_name, say, ""
        self.nodes, self.capacity = Nodes.survey(embedded), 1
        self._resized_at = time.monotonic()
        self.serve(Request())

    def serve(self, request: Request) -> None:
        self.request, self._worked_at = request, time.monotonic()

    def note(self, working: bool) -> None:
        if working:
            self._worked_at = time.monotonic()

    def wish(self, n_left: int) -> int:
        """How many CPUs this sweep could use, for others to leave it no more than that."""
        return max(min(n_left, self.max_cpus or n_left, self.nodes.most_slots(self.request)), 1)

    def survey(self) -> None:
        before, self.nodes = self.nodes, Nodes.survey(self.embedded)
        if len(before.live) != len(self.nodes.live):
            self._resized_at = time.monotonic()
        if self.embedded and not self.nodes.live:
            raise SweepError("Ray has stopped, or found no whole CPU: --cpus sets their number.")
        self._check_fit()
        wishes = [] if self.embedded else other_wishes(self._exchange_name)
        capacity = self.nodes.capacity(self.request, wishes)
        self.capacity = min(capacity, self.max_cpus or capacity)
        if (state := self._state(len(wishes))) != self._said:
            self._say(state)
            self._said = state

    @property
    def _idle_seconds(self) -> float:
        return time.monotonic() - self._worked_at

    def _check_fit(self) -> None:
        nodes, request = self.nodes, self.request
        if request == Request() or nodes.most_slots(request) or not nodes.known:
            return
        if nodes.launchable is None and self._idle_seconds < JOIN_SECONDS:
            return
        largest = max(node.total_memory for node in nodes.known)
        raise NoNodeFits(
            f"it needs {request}, but no node has that: the largest offers {largest / GB:.1f} "
            "GB. Resume on a larger machine, or use fewer features"
        )

    def _state(self, n_others: int) -> str:
        slots = min(self.nodes.slots(self.request), self.capacity)
        if not slots:
            lack = f"no node has {self.request}" if self.nodes.live else "the cluster has no CPUs"
            failure = launch_failure()
            why = f" The autoscaler could not add a node ({failure})." if failure else ""
            return f"Waiting: {lack}.{why} Trials start as soon as a worker joins."
        # A new node is taken by this sweep's own reservations some time before a trial starts.
        waited = min(self._idle_seconds, time.monotonic() - self._resized_at)
        if not self.embedded and waited > IDLE_SECONDS and self._is_taken():
            return "Waiting: other jobs hold the cluster. Trials start as soon as they let go."
        each = f", each trial with {self.request}" if self.request != Request() else ""
        beside = f", beside {count(n_others, 'other sweep')}" if n_others else ""
        return f"Running on {slots} of Ray's CPUs{each}{beside}."

    def _is_taken(self) -> bool:
        free = ray.available_resources()
        return any(free.get(name, 0) < amount for name, amount in self.request.resources().items())
