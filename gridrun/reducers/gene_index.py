"""Which columns belong to a gene, and which genes belong together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from gridrun.arrays import Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError, name_some
from gridrun.reducers.target_aliases import ALIASES

# Neither HLA-A nor NKX2-1, which are single genes.
_FUSION = re.compile(r"([A-Z]\w{2,})(?:-|::)([A-Z]\w{2,})")
# A tiny pathway lies within many others by chance, so the smaller ones must make up this share of
# a parent. On Reactome it gives sets of about the sizes that Koras et al. report.
PARENT_SHARE = 0.25
RECENT_INDEXES = 8
_recent: list["GeneIndex"] = []


class GeneIndex:
    """What the input files say of the columns that a reducer gets, the same for every drug."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.features, self.annotations = knowledge.features, knowledge.annotations
        self._parents: dict[frozenset[str], bool] = {}
        self._by_type: dict[str, dict[str, int]] = {}
        types = knowledge.types or ["expression"] * len(self.features)
        for column, (name, kind) in enumerate(zip(self.features, types, strict=True)):
            self._by_type.setdefault(kind, {})[name] = column

    @classmethod
    def of(cls, knowledge: Knowledge) -> "GeneIndex":
        """Reuses the index of the same objects, since every drug and fold asks for it."""
        for index in _recent:
            if index.features is knowledge.features and index.annotations is knowledge.annotations:
                return index
        index = cls(knowledge)
        _recent[:] = [index, *_recent[: RECENT_INDEXES - 1]]
        return index

    def of_type(self, kind: str) -> dict[str, int]:
        """The column of each feature of one type."""
        return self._by_type.get(kind, {})

    def columns(self, genes: Iterable[str]) -> list[int]:
        """Each gene's expression, its mutations, and the copy-number segments that hold it."""
        return sorted({column for gene in genes for column in self.by_gene.get(gene, ())})

    @cached_property
    def by_gene(self) -> dict[str, list[int]]:
        by_gene = {gene: [column] for gene, column in self.of_type("expression").items()}
        for gene, column in (*self._segment_genes(), *self._mutated_genes()):
            by_gene.setdefault(gene, []).append(column)
        return by_gene

    @cached_property
    def pathway_members(self) -> set[str]:
        """Reactome lists some numbers too, which are no symbols."""
        return {gene for pathway in self._pathways for gene in pathway if not gene.isdecimal()}

    def neighbours(self, genes: Iterable[str]) -> set[str]:
        """The members of each gene's lowest-level pathways.

        A GMT file has no hierarchy, but a parent holds all the genes of its children. So a gene's
        pathway is left out when it is a parent, and a smaller pathway within it has the gene too.
        """
        found: set[str] = set()
        for gene in genes:
            own = [pathway for pathway in self._pathways if gene in pathway]
            for pathway in own:
                if not (any(other < pathway for other in own) and self._is_parent(pathway)):
                    found |= pathway
        return found

    @cached_property
    def signatures(self) -> dict[str, Indices]:
        """The expression columns of each signature that has two or more."""
        measured = self.of_type("expression")
        columns = {
            name: sorted({measured[gene] for gene in genes if gene in measured})
            for name, genes in self.annotations.get("signatures", {}).items()
        }
        return {name: np.array(own, dtype=np.intp) for name, own in columns.items() if len(own) > 1}

    @cached_property
    def _pathways(self) -> list[frozenset[str]]:
        return [frozenset(genes) for genes in self.annotations.get("pathways", {}).values()]

    def _is_parent(self, pathway: frozenset[str]) -> bool:
        if pathway not in self._parents:
            covered = set[str]().union(*(other for other in self._pathways if other < pathway))
            self._parents[pathway] = len(covered) >= PARENT_SHARE * len(pathway)
        return self._parents[pathway]

    def _mutated_genes(self) -> list[tuple[str, int]]:
        """A fusion, such as BCR-ABL_mut, counts for both partners."""
        pairs = []
        for feature, column in self.of_type("mutation").items():
            names = [feature.removesuffix("_mut")]
            if names[0] not in self.of_type("expression") and (both := _FUSION.fullmatch(names[0])):
                fused = [*names, *both.groups()]
                names = [gene for name in fused for gene in ALIASES.get(name, [name])]
            pairs += [(gene, column) for gene in names]
        return pairs

    def _segment_genes(self) -> list[tuple[str, int]]:
        calls = self.of_type("copy_number")
        if not calls:
            return []
        if "segments" not in self.annotations:
            raise InputError(
                "Copy number is in use, but which genes each segment holds is unknown. Set "
                "data.segments, or leave copy_number out of the reducer's `types`."
            )
        segments: Mapping[str, Sequence[str]] = self.annotations["segments"]
        pairs = [
            (gene, column)
            for feature, column in calls.items()
            for name in _segment_names(feature)
            for gene in segments.get(name, ())
        ]
        if not pairs:
            raise InputError(
                f"No copy-number feature ({name_some(calls, 2)}) is named after a segment in "
                f"data.segments ({name_some(segments, 3)}). Use the same names in both files."
            )
        return pairs


def _segment_names(feature: str) -> set[str]:
    """A feature may merge segments, as in "loss_cnaPANCAN1_(TP53), loss_cnaPANCAN2"."""
    bare = re.sub(r"(?i)\b(gain|loss)[_.: ]|_?\([^()]*\)", "", feature)
    # A gene's own copy number is named GENE_copy_number when its expression is measured too.
    bare = bare.removesuffix("_copy_number")
    return {feature, *map(str.strip, bare.split(",")), *re.findall(r"cna[A-Za-z]+\d+", feature)}
