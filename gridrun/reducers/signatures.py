"""A drug's known genes, together with the scores of expression signatures."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from gridrun.arrays import Floats, Indices
from gridrun.data.annotations import Knowledge
from gridrun.errors import InputError
from gridrun.options import Count
from gridrun.reducers.base import Needs, centre, checked_columns, inverse_scales
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.submatrix import Submatrix
from gridrun.reducers.targets import Aliases, FromTargets


class TargetsSignatures(FromTargets):
    """The columns of `Targets`, then a score for each coherent signature: Koras et al.'s OT+S.

    A line's score is the mean z-score of the signature's genes. Means, deviations and coherence
    come from the fitting lines, and a gene that is constant there is left out.

    Parameters
    ----------
    aliases, columns
        As for `Targets`.
    min_coherence : float
        The lowest mean correlation between a signature's genes at which it is kept.
    signatures : mapping
        The columns of each signature's genes. `arguments` finds them from gene symbols.

    Attributes
    ----------
    coherence_ : ndarray of shape (n_signatures,)
        NaN for a signature with fewer than two genes that vary.
    kept_ : list of str
        The coherent signatures, in the order given.
    """

    needs = Needs(drug=True, inputs=("compounds", "signatures"))
    supplied: ClassVar[tuple[str, ...]] = ("columns", "signatures")

    def __init__(
        self,
        k: Count | None = None,
        aliases: Aliases = None,
        min_coherence: Annotated[float, Field(ge=-1, le=1)] = 0.1,
        columns: Any = (),
        signatures: Any = None,
    ) -> None:
        self.k = k
        self.aliases = aliases
        self.min_coherence = min_coherence
        self.columns = columns
        self.signatures = signatures

    def arguments(self, knowledge: Knowledge) -> dict[str, Any]:
        signatures = GeneIndex.of(knowledge).signatures
        if not signatures:
            raise InputError(
                "No signature has two genes whose expression is measured. Check data.signatures, "
                "and keep expression among the reducer's `types`."
            )
        return super().arguments(knowledge) | {"signatures": signatures}

    def depth(self, n_samples: int, n_features: int) -> int:
        return len(self.columns) + len(self.signatures or ())

    def working_memory(self, n_samples: int, n_features: int) -> int:
        output = 24 * n_samples * self.depth(n_samples, n_features)
        return super().working_memory(n_samples, n_features) + output

    def feature_types_out(self, input_types: Sequence[str]) -> list[str]:
        types = [input_types[column] for column in self.columns_] + ["signature"] * len(self.kept_)
        return types[: self.n_features_out_]

    def _fit(self, X: Submatrix, y: Floats) -> int:
        self.columns_ = checked_columns("columns", self.columns, X.shape[1])
        genes, membership = _membership(self.signatures or {}, X.shape[1])
        mean, weight, sums = _summed_z_scores(X.narrowed(genes), membership)
        sizes = membership @ (weight > 0)
        # The variance of a sum of g z-scores is g + g (g - 1) times their mean correlation.
        self.coherence_ = np.full(len(sizes), np.nan)
        pairs = sizes * (sizes - 1)
        np.divide((sums**2).mean(axis=1) - sizes, pairs, out=self.coherence_, where=pairs > 0)

        kept = np.flatnonzero(self.coherence_ >= self.min_coherence)
        names = list(self.signatures or ())
        self.kept_ = [names[position] for position in kept]
        used = np.unique(membership[kept].indices)
        self.genes_, self.mean_ = genes[used], mean[used]
        self.weights_ = (
            membership[kept][:, used].multiply(weight[used]).multiply(1 / sizes[kept, None]).tocsc()
        )
        return len(self.columns_) + len(kept)

    def _transform(self, X: Submatrix, k: int) -> Floats:
        scores = np.zeros((len(self.kept_), X.shape[0]))
        for span, block in X.narrowed(self.genes_).blocks():
            scores += self.weights_[:, span] @ (block - self.mean_[span]).T
        return np.ascontiguousarray(np.hstack([X.take(self.columns_), scores.T])[:, :k])

    def _names(self, features: Sequence[str]) -> Sequence[str]:
        names = [features[column] for column in self.columns_]
        # A signature may be named after its gene.
        return names + [f"{name}_signature" if name in names else name for name in self.kept_]


class PathwaySignatures(TargetsSignatures):
    """The columns of `PathwayGenes`, then the signature scores: Koras et al.'s PG+S."""

    needs = Needs(drug=True, inputs=("compounds", "pathways", "signatures"))
    widened = True


def _membership(signatures: dict[str, Any], n_features: int) -> tuple[Indices, sparse.csr_array]:
    """The columns in any signature, and a 0/1 matrix of shape (n_signatures, n_columns)."""
    members = [checked_columns(name, own, n_features) for name, own in signatures.items()]
    genes, positions = np.unique(
        np.concatenate([np.empty(0, np.intp), *members]), return_inverse=True
    )
    starts = np.cumsum([0, *map(len, members)])
    shape = len(members), len(genes)
    return genes, sparse.csr_array((np.ones(len(positions)), positions, starts), shape=shape)


def _summed_z_scores(X: Submatrix, membership: sparse.csr_array) -> tuple[Floats, Floats, Floats]:
    """Each gene's mean and 1 / deviation (0 if constant), and each signature's sum by line."""
    n_lines, n_genes = X.shape
    mean, weight = np.zeros(n_genes), np.zeros(n_genes)
    sums, by_gene = np.zeros((membership.shape[0], n_lines)), membership.tocsc()
    for span, block in X.blocks():
        mean[span], squares = centre(block)
        weight[span] = inverse_scales(squares / n_lines)
        block *= weight[span]
        sums += by_gene[:, span] @ block.T
    return mean, weight, sums
