"""Known cancer driver genes, in the order of a driver table."""

from typing import Any

import numpy as np

from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError, name_some
from gridrun.options import Count
from gridrun.reducers.base import Needs, Selector
from gridrun.reducers.submatrix import Floats, Indices, Submatrix


class DriverGenes(Selector):
    """Keep the first `k` measured genes of a driver table, such as IntOGen's.

    Parameters
    ----------
    k : int or None
        How many genes to keep.
    drivers : sequence of int
        The drivers' columns, best first. `arguments` finds them from gene symbols.
    """

    needs = Needs(inputs=("drivers",))
    supplied = ("drivers",)

    def __init__(self, k: Count | None = None, drivers: Any = ()) -> None:
        self.k = k
        self.drivers = drivers

    @classmethod
    def arguments(cls, knowledge: Knowledge) -> dict[str, Any]:
        genes = knowledge.annotations.get("drivers", {}).get("genes", [])
        column_of = {feature: column for column, feature in enumerate(knowledge.features)}
        drivers = [column_of[gene] for gene in dict.fromkeys(genes) if gene in column_of]
        if not drivers:
            raise InputError(
                f"No driver gene ({name_some(genes, 3) or 'none given'}) is among the measured "
                f"genes ({name_some(knowledge.features, 3)}). Set data.drivers to a table that "
                "names genes as the expression file does."
            )
        return {"drivers": drivers}

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(len(self.drivers), n_features)

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        order = np.array(list(dict.fromkeys(self.drivers)), dtype=np.intp)
        if len(order) == 0 or order.min() < 0 or order.max() >= X.shape[1]:
            raise InputError(
                f"drivers should list columns below n_features={X.shape[1]}, "
                f"but holds {name_some(order) or 'none'}."
            )
        return order
