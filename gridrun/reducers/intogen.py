"""Known cancer driver genes, in the order of a driver table."""

from typing import Any

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError, name_some
from gridrun.options import Count
from gridrun.reducers.base import Needs, Selector, checked_columns
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.submatrix import Submatrix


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
    blockwise = True

    def __init__(self, k: Count | None = None, drivers: Any = ()) -> None:
        self.k = k
        self.drivers = drivers

    @classmethod
    def arguments(cls, knowledge: Knowledge) -> dict[str, Any]:
        genes = knowledge.annotations.get("drivers", {}).get("genes", [])
        index = GeneIndex.of(knowledge)
        drivers = list(dict.fromkeys(column for gene in genes for column in index.columns([gene])))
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
        return checked_columns("drivers", self.drivers, X.shape[1])
