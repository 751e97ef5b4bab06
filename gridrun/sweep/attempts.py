"""What each trial asks of Ray, and how often it is tried when its worker is lost."""

from collections import Counter
from enum import Enum
from typing import NamedTuple

from gridrun.evaluation.demand import Demand, trial_demand
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.sweep.capacity import Nodes, Request


class Loss(Enum):
    """A way to lose a trial: its wording, and how many attempts may end so."""

    WORKER = "its worker died", 3
    MEMORY = "its node ran out of memory", 3
    # Seldom the trial's fault: spot nodes come and go.
    NODE = "its node was lost", 10


class Crash(NamedTuple):
    loss: Loss
    report: str


class Attempts:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._losses: Counter[tuple[TrialKey, Loss]] = Counter()
        self._estimates: dict[tuple[str, int | None, str], Demand] = {}
        # By reducer and learner: what running out of memory has shown the estimates to lack.
        self._floors: Counter[tuple[str, str]] = Counter()
        self._alone: set[TrialKey] = set()

    def requests(self, keys: list[TrialKey], nodes: Nodes) -> list[Request]:
        largest = _largest(nodes)
        needs = [self._demand(key, largest) for key in keys]
        requests = {need: nodes.request(*need) for need in set(needs)}
        return [requests[need] for need in needs]

    def lost(self, key: TrialKey, loss: Loss, request: Request, nodes: Nodes) -> str | None:
        """Count a lost attempt. After the last one, returns the reason to give up."""
        wording, allowed = loss.value
        self._losses[key, loss] += 1
        if loss is Loss.MEMORY and nodes.live:
            # Half as many on a node from now on, and none beside a trial's last attempt.
            had = max(request.memory, min(node.memory // node.cpus for node in nodes.live))
            self._floors[key.reducer, key.learner] = min(2 * had, _largest(nodes))
            if self._losses[key, loss] == allowed - 1:
                self._alone.add(key)
        return (
            f"{wording} in each of {allowed} attempts"
            if self._losses[key, loss] >= allowed
            else None
        )

    def _demand(self, key: TrialKey, largest: int) -> Demand:
        setting = key.reducer, key.k, key.learner
        if setting not in self._estimates:
            self._estimates[setting] = trial_demand(self.study, key)
        floor = largest if key in self._alone else self._floors[key.reducer, key.learner]
        gpu, memory = self._estimates[setting]
        return Demand(gpu, max(memory, min(floor, largest)))


def _largest(nodes: Nodes) -> int:
    return max((node.memory for node in nodes.known), default=0)
