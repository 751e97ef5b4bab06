"""Shares the study and fitted reductions through Ray's object store.

A trial computes a missing fit on its own CPU, because a child task would wait for ever when
trials hold every CPU. One actor only keeps the books and owns the objects, so that they outlive
the workers that made them.
"""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import ray

from gridrun.evaluation.sharing import Fit, Group, Recipes

# A worker keeps this many groups at hand, which pins them in the object store.
RECENT_GROUPS = 4
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.002, 0.2


class Exchange:
    """The actor. A fit is leased to one trial until it is published or the lease is released."""

    def __init__(self, study: list[ray.ObjectRef]) -> None:
        self._study = study
        self._fits: dict[Group, dict[Hashable, ray.ObjectRef]] = defaultdict(dict)
        self._leases: dict[str, tuple[Group, Hashable]] = {}

    def study(self) -> list[ray.ObjectRef]:
        """In a list, so that Ray passes the reference on and does not fetch the value."""
        return self._study

    def claim(
        self, trial_id: str, group: Group, names: list[Hashable]
    ) -> tuple[dict[Hashable, ray.ObjectRef], list[Hashable]]:
        """The fits that are ready, and at most one that this trial should now compute."""
        fits, taken = self._fits[group], set(self._leases.values())
        mine = [name for name in names if name not in fits and (group, name) not in taken][:1]
        if mine:
            self._leases[trial_id] = group, mine[0]
        return {name: fits[name] for name in names if name in fits}, mine

    def publish(self, trial_id: str, fit: Fit) -> None:
        if trial_id in self._leases:
            group, name = self._leases.pop(trial_id)
            self._fits[group][name] = ray.put(fit)

    def release(self, trial_id: str) -> None:
        self._leases.pop(trial_id, None)

    def drop(self, group: Group) -> None:
        self._fits.pop(group, None)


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
                self._publish(recipes[mine[0]])
            elif len(ready) < len(missing):
                time.sleep(wait)
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)
        return fits

    def _publish(self, recipe: Any) -> None:
        try:
            ray.get(self.exchange.publish.remote(self.trial_id, recipe()))
        except BaseException:
            self.exchange.release.remote(self.trial_id)
            raise
