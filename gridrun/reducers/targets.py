"""Features chosen from what a drug is known to act on."""

from collections.abc import Sequence
from typing import Any, ClassVar

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import CannotExist, name_some
from gridrun.options import Count
from gridrun.reducers.base import Needs, Reducer, Selector, checked_columns
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.submatrix import Submatrix
from gridrun.reducers.target_matching import TargetMatcher

Aliases = dict[str, list[str] | str] | None


class FromTargets(Reducer):
    """Finds the columns of a drug's genes and of the tissues, for the reducers that keep them."""

    types = ("expression", "mutation", "copy_number", "tissue")
    ordered = False
    blockwise = True
    supplied: ClassVar[tuple[str, ...]] = ("columns",)
    # The genes that share a pathway with a target count too.
    widened: ClassVar[bool] = False
    aliases: Aliases
    columns: Any

    def arguments(self, knowledge: Knowledge) -> dict[str, Any]:
        index = GeneIndex.of(knowledge)
        text = knowledge.annotations.get("compounds", {}).get(knowledge.drug_id, "").strip()
        targets = self._matcher(index).match(text).genes
        if columns := self._columns(index, targets):
            return {"columns": [*columns, *index.of_type("tissue").values()]}
        if not text:
            raise CannotExist("no usable target: none is listed for this drug")
        if not targets:
            raise CannotExist(f"no usable target: {text!r} names no gene in the data")
        others = ", nor of a gene in the same pathway" if self.widened else ""
        raise CannotExist(f"no usable target: no measurement of {name_some(targets)}{others}")

    def notes(self, knowledge: Knowledge, drug_ids: Sequence[str]) -> list[str]:
        index, texts = GeneIndex.of(knowledge), knowledge.annotations.get("compounds", {})
        matcher = self._matcher(index)
        matches = {drug_id: matcher.match(texts.get(drug_id, "")) for drug_id in drug_ids}
        skipped = [d for d, match in matches.items() if not self._columns(index, match.genes)]
        unmatched = sorted({name for match in matches.values() for name in match.unmatched})
        unmeasured = sorted({g for m in matches.values() for g in m.genes} - index.by_gene.keys())
        notes = [
            f"drugs with a usable target: {len(matches) - len(skipped):,} of {len(matches):,}"
            + (f"; skipping {name_some(skipped)}." if skipped else ".")
        ]
        if unmatched:
            notes.append(
                f"no gene in the data matches the targets {', '.join(map(repr, unmatched))}. "
                "The option `aliases: {name: [genes]}` says what a name stands for."
            )
        if unmeasured:
            notes.append(f"no measurement of the target genes {', '.join(unmeasured)}.")
        return notes

    def _matcher(self, index: GeneIndex) -> TargetMatcher:
        aliases = {
            name: genes.replace(",", " ").split() if isinstance(genes, str) else genes
            for name, genes in (self.aliases or {}).items()
        }
        return TargetMatcher(index.by_gene.keys(), aliases, index.pathway_members)

    def _columns(self, index: GeneIndex, targets: list[str]) -> list[int]:
        """The targets' own columns come first."""
        neighbours = index.neighbours(targets) if self.widened else ()
        return list(dict.fromkeys(index.columns(targets) + index.columns(neighbours)))


class Targets(FromTargets, Selector):
    """Keep the features of a drug's target genes, and the tissues: Koras et al.'s OT.

    A gene gives its expression, its mutation column, and each copy-number segment that holds it.

    Parameters
    ----------
    aliases : mapping, optional
        The genes that a target's name stands for. These go before the built-in aliases.
    columns : sequence of int
        The columns to keep. `arguments` finds them from the drug's target text.
    """

    needs = Needs(drug=True, inputs=("compounds",))

    def __init__(self, k: Count | None = None, aliases: Aliases = None, columns: Any = ()) -> None:
        self.k = k
        self.aliases = aliases
        self.columns = columns

    def depth(self, n_samples: int, n_features: int) -> int:
        return len(self.columns)

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        return checked_columns("columns", self.columns, X.shape[1])


class PathwayGenes(Targets):
    """`Targets`, and the genes of each target's lowest-level pathways: Koras et al.'s PG."""

    needs = Needs(drug=True, inputs=("compounds", "pathways"))
    widened = True
