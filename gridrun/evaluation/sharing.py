"""The contract for fits that many trials share, so that each is computed once."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol

# Arrays, lists and numbers only, so that whoever stores a fit needs none of the methods' code.
Fit = dict[str, Any]
Recipes = Mapping[Hashable, Callable[[], Fit]]


class Group(NamedTuple):
    """The fits that the same trials need. A field is None when they do not depend on it."""

    reducer: str
    repeat: int
    drug_id: str | None
    k: int | None
    learner: str | None = None


class SharedFits(Protocol):
    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        """Each named fit, following only the recipes that nobody has followed yet."""


class LocalFits:
    """Shares fits within one process."""

    def __init__(self) -> None:
        self.groups: dict[Group, dict[Hashable, Fit]] = {}

    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        fits = self.groups.setdefault(group, {})
        fits.update({name: recipe() for name, recipe in recipes.items() if name not in fits})
        return fits
