"""Pathway activity score learning: components that each lie within one gene set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError, name_some
from gridrun.options import Count, Positive, Share
from gridrun.reducers.base import Needs, Reducer, centre, checked_columns, inverse_scales
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.pasl_eigen import aligned
from gridrun.reducers.pasl_kernel import dictionary, find_atoms
from gridrun.reducers.submatrix import Submatrix

MIN_GENES = 2
# Atoms are dependent along eigenvalues of their Gram matrix below this share of the largest.
RANK_TOLERANCE = 1e-10


class PASL(Reducer):
    """Score lines on the first `k` atoms of PASL (Karagiannaki et al. 2020), without discovery.

    An atom is the leading component of one gene set on the standardised features, less the
    earlier atoms. All `atoms` are fitted whatever `k` is: they are not orthogonal, so each score
    depends on all of them. There are fewer when the sets run out of variance. A column is named
    after its set, as `NAME`, then `NAME#2` and so on. Tied sets go in their given order.

    Parameters
    ----------
    k : int or None
        How many scores to keep.
    atoms : int
        How many atoms to fit.
    threshold : float
        The queue of eigenvalues is rebuilt when a set has no more than this share of its queued
        value left.
    box_cox : float
        An eigenvalue of a set of g genes is divided by (g^box_cox - 1) / box_cox.
    gene_sets : mapping of str to sequence of int
        The columns of each set. `arguments` finds them from gene symbols. Sets of fewer than two
        are ignored.
    """

    needs = Needs(inputs=("pathways",))
    supplied = ("gene_sets",)

    def __init__(
        self,
        k: Count | None = None,
        atoms: Count = 500,
        threshold: Share = 0.9,
        box_cox: Positive = 1 / 3,
        gene_sets: Mapping[str, Any] | None = None,
    ) -> None:
        self.k = k
        self.atoms = atoms
        self.threshold = threshold
        self.box_cox = box_cox
        self.gene_sets = gene_sets

    @classmethod
    def arguments(cls, knowledge: Knowledge) -> dict[str, Any]:
        index = GeneIndex.of(knowledge)
        gene_sets = _usable(
            {
                name: index.columns(genes)
                for name, genes in knowledge.annotations.get("pathways", {}).items()
            }
        )
        if not gene_sets:
            raise InputError(
                f"No gene set holds {MIN_GENES} of the measured genes "
                f"({name_some(knowledge.features, 3)}). Set data.pathways to files that name "
                "genes as the expression file does."
            )
        return {"gene_sets": gene_sets}

    def depth(self, n_samples: int, n_features: int) -> int:
        return self.atoms

    def working_memory(self, n_samples: int, n_features: int) -> int:
        # The sets' genes as a residual and its two snapshots, and then the atoms' Gram matrix.
        n_genes = len(set[int]().union(*(self.gene_sets or {}).values()))
        return 30 * n_samples * n_genes + 64 * self.atoms**2

    def _fit(self, X: Submatrix, y: Floats) -> int:
        gene_sets = _usable(self.gene_sets or {})
        if not gene_sets:
            raise InputError(f"gene_sets should hold a set of at least {MIN_GENES} columns.")
        members = np.unique(np.concatenate(list(gene_sets.values())))
        columns = checked_columns("gene_sets", members, X.shape[1])
        genes, mean, inverse_length = _unit_rows(X.narrowed(columns))
        sets = [np.searchsorted(columns, members) for members in gene_sets.values()]
        atoms = find_atoms(genes, sets, self.atoms, self.threshold, self.box_cox)
        if not atoms:
            return 0
        names = list(gene_sets)
        self.pathways_ = [names[atom.owner] for atom in atoms]
        loadings = dictionary(atoms, sets, len(columns))
        used = np.unique(loadings.indices)
        self.columns_, self.components_ = columns[used], loadings[:, used]
        self.mean_ = mean[used]
        self.inverse_scale_ = inverse_length[used] * np.sqrt(X.shape[0] - 1)
        # pinv(D) = D' pinv(DD'), which keeps D sparse.
        gram = (loadings @ loadings.T).toarray()
        self.unmixing_ = np.linalg.pinv(gram, rtol=RANK_TOLERANCE, hermitian=True)
        return len(atoms)

    def _transform(self, X: Submatrix, k: int) -> Floats:
        scaled = X.take(self.columns_)
        scaled -= self.mean_
        scaled *= self.inverse_scale_
        return (self.components_ @ scaled.T).T @ self.unmixing_[:, :k]

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        seen: Counter[str] = Counter()
        names: dict[str, None] = {}
        for pathway in self.pathways_:
            name = pathway
            while name in names:
                seen[pathway] += 1
                name = f"{pathway}#{seen[pathway] + 1}"
            names[name] = None
        return list(names)


def _usable(gene_sets: Mapping[str, Any]) -> dict[str, Indices]:
    distinct = {name: np.unique(np.asarray(given, np.intp)) for name, given in gene_sets.items()}
    return {name: members for name, members in distinct.items() if len(members) >= MIN_GENES}


def _unit_rows(X: Submatrix) -> tuple[Floats, Floats, Floats]:
    """Each column as a centred row of length 1 (0 if constant), its mean and its scale factor."""
    n_samples, n_features = X.shape
    # Padding with lines of zeros changes no component, and keeps every row aligned.
    rows = aligned(n_features, n_samples + -n_samples % 16)
    rows[:, n_samples:] = 0
    mean, inverse_length = np.zeros((2, n_features))
    for span, block in X.blocks():
        mean[span], squares = centre(block)
        inverse_length[span] = inverse_scales(squares)
        rows[span, :n_samples] = (block * inverse_length[span]).T
    return rows, mean, inverse_length
