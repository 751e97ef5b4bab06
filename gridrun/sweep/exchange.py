"""Shares the study and fitted reductions through Ray's object store.

A trial computes a missing fit on its own CPU, because a child task would wait for ever when
trials hold every CPU. One actor only keeps the books and owns the objects, so that they outlive
the workers that made them.
"""

import contextlib
import time
import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gridrun.evaluation.sharing import Fit, Group, Recipes
from gridrun.sweep.versions import Software

if TYPE_CHECKING:
    # The actor starts seconds sooner without scikit-learn.
    from gridrun.evaluation.study import Study

NAME_PREFIX = "gridrun-exchange-"
# A worker keeps this many groups at hand, which pins them in the object store.
RECENT_GROUPS = 4
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.002, 0.2


class Exchange:
    """The actor. A fit is leased to one trial until it is published or the lease is released."""

    def __init__(self, study: list[ray.ObjectRef], versions: Software) -> None:
        self._study, self._versions, self._wish = study, versions, 1
        self._fits: dict[Group, dict[Hashable, ray.ObjectRef]] = defaultdict(dict)
        self._leases: dict[str, tuple[Group, Hashable]] = {}

    def study(self) -> tuple[Software, list[ray.ObjectRef]]:
        """The versions that a worker must have, and the study, in a list so that it is not sent."""
        return self._versions, self._study

    def wish(self, trials: int | None = None) -> int:
        """How many trials this sweep could run at once. Its driver says, and other sweeps ask."""
        self._wish = trials or self._wish
        return self._wish

    def claim(
        self, trial_id: str, group: Group, names: list[Hashable]
    ) -> tuple[dict[Hashable, ray.ObjectRef], list[Hashable]]:
        """The fits that are ready, and at most one that this trial should now compute."""
        # An earlier attempt may have left one.
        self.release(trial_id)
        fits, taken = self._fits[group], set(self._leases.values())
        mine = [name for name in names if name not in fits and (group, name) not in taken][:1]
        if mine:
            self._leases[trial_id] = group, mine[0]
        return {name: fits[name] for name in names if name in fits}, mine

    def publish(self, trial_id: str, group: Group, name: Hashable, fit: Fit) -> None:
        if self._leases.get(trial_id) == (group, name):
            self.release(trial_id)
            self._fits[group][name] = ray.put(fit)

    def release(self, trial_id: str) -> None:
        self._leases.pop(trial_id, None)

    def release_all(self) -> None:
        self._leases.clear()

    def drop(self, group: Group) -> None:
        self._fits.pop(group, None)


def start_exchange(study: "Study", versions: Software) -> tuple[str, Any]:
    """The actor's name and handle."""
    name = f"{NAME_PREFIX}{uuid.uuid4().hex}"
    # On the driver's node: if that one is lost, the sweep is over anyway.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor = ray.remote(Exchange).options(name=name, num_cpus=0, scheduling_strategy=here)
    return name, actor.remote([ray.put(study)], versions)


def other_wishes(own_name: str) -> list[int]:
    """How many trials each other sweep on the cluster could run at once."""
    wishes: list[int] = []
    for actor in ray.util.list_named_actors(all_namespaces=True):
        if actor["name"].startswith(NAME_PREFIX) and actor["name"] != own_name:
            # It may be just starting or ending.
            with contextlib.suppress(ValueError, ray.exceptions.RayError):
                asked: ray.ObjectRef = ray.get_actor(**actor).wish.remote()
                wishes.append(ray.get(asked, timeout=1))
    return wishes


class ExchangedFits:
    """A worker's side of the exchange."""

    def __init__(self, exchange: Any) -> None:
        self.exchange = exchange
        self.trial_id = ""
        self._recent: OrderedDict[Group, dict[Hashable, Fit]] = OrderedDict()

    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        fits = self._recent[group] = self._recent.pop(group, {})
        if len(self._recent) > RECENT_GROUPS:
            self._recent.popitem(last=False)
        wait = FIRST_WAIT_SECONDS
        while missing := [name for name in recipes if name not in fits]:
            ready, mine = ray.get(self.exchange.claim.remote(self.trial_id, group, missing))
            fits.update(zip(ready, ray.get(list(ready.values())), strict=True))
            if mine:
                self._publish(group, mine[0], recipes[mine[0]])
            elif len(ready) < len(missing):
                time.sleep(wait)
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)
        return fits

    def _publish(self, group: Group, name: Hashable, recipe: Any) -> None:
        try:
            ray.get(self.exchange.publish.remote(self.trial_id, group, name, recipe()))
        except BaseException:
            self.exchange.release.remote(self.trial_id)
            raise
