"""The user's own genes, in the user's order."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError, name_some, suggest
from gridrun.options import Count
from gridrun.reducers.base import Selector, checked_columns
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.submatrix import Submatrix

MAX_NAMED = 100


class GeneList(Selector):
    """Keep the first `k` measured genes of a list.

    Parameters
    ----------
    k : int or None
        How many features to keep.
    genes : sequence of str, optional
        The list itself. One text is split at commas and spaces.
    name : str, optional
        In place of `genes`, one of the lists in `data.gene_lists`; by default the first.
    columns : sequence of int
        The genes' columns, in order. `arguments` finds them from the symbols.
    """

    supplied = ("columns",)
    blockwise = True

    def __init__(
        self,
        k: Count | None = None,
        genes: list[str | int] | str | None = None,
        name: str | int | None = None,
        columns: Any = (),
    ) -> None:
        self.k = k
        self.genes = genes
        self.name = name
        self.columns = columns

    def arguments(self, knowledge: Knowledge) -> dict[str, Any]:
        found = self._columns_by_gene(knowledge)
        columns = list(dict.fromkeys(column for own in found.values() for column in own))
        if not columns:
            raise InputError(
                f"No gene of a gene list ({name_some(found, 3) or 'it is empty'}) is among the "
                f"measured genes ({name_some(knowledge.features, 3)}). Name genes as the "
                "expression file does; a file of genes goes under data.gene_lists."
            )
        return {"columns": columns}

    def notes(self, knowledge: Knowledge, drug_ids: Sequence[str]) -> list[str]:
        found = self._columns_by_gene(knowledge)
        unknown = [gene for gene, columns in found.items() if not columns]
        origin = "" if self.genes is not None else f" of the list {self._list_name(knowledge)}"
        note = f"{len(found) - len(unknown):,} of the {len(found):,} genes{origin} are measured"
        return [f"{note}; left out: {name_some(unknown, MAX_NAMED)}." if unknown else f"{note}."]

    def fingerprint(self, knowledge: Knowledge) -> str:
        names = [knowledge.features[column] for column in self.arguments(knowledge)["columns"]]
        return f"{name_some(names, 3)} ({hashlib.sha256(repr(names).encode()).hexdigest()[:12]})"

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(len(self.columns), n_features)

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        return checked_columns("columns", self.columns, X.shape[1])

    def _columns_by_gene(self, knowledge: Knowledge) -> dict[str, list[int]]:
        """A gene's features; failing that, a feature of that name, in any letter case."""
        index, features = GeneIndex.of(knowledge), knowledge.features
        exact = {name: [column] for column, name in enumerate(features)} | index.by_gene
        folded = {name.casefold(): columns for name, columns in exact.items()}
        return {
            gene: sorted(exact.get(gene) or folded.get(gene.casefold(), []))
            for gene in self._listed(knowledge)
        }

    def _listed(self, knowledge: Knowledge) -> list[str]:
        if self.genes is None:
            name = self._list_name(knowledge)
            return knowledge.annotations["gene_lists"][name]
        if self.name is not None:
            raise InputError(f"A gene list has both `genes` and `name: {self.name}`. Keep one.")
        if isinstance(self.genes, str):
            return re.findall(r"[^\s,;]+", self.genes)
        return [str(gene).strip() for gene in self.genes]

    def _list_name(self, knowledge: Knowledge) -> str:
        lists = knowledge.annotations.get("gene_lists")
        if not lists:
            raise InputError(
                "A gene list needs its genes: write `gene_list: {genes: [TP53, KRAS]}`, or set "
                "data.gene_lists to a file."
            )
        name = next(iter(lists)) if self.name is None else str(self.name)
        if name not in lists:
            raise InputError(f"data.gene_lists has no list named {name!r}.{suggest(name, lists)}")
        return name
