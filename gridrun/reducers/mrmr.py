"""Minimum redundancy, maximum relevance: genes that tell of the response but not of each other."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridrun.arrays import Floats, Indices
from gridrun.options import Count, NonNegative
from gridrun.reducers.base import Needs, Selector, descending
from gridrun.reducers.mrmr_kernel import UNITS, Bits, Integers, binned, entropy, joint_entropy
from gridrun.reducers.submatrix import Submatrix

# Scores this close, in nats, are tied.
TIE = 1e-10


class MRMR(Selector):
    """Choose `k` features greedily by mutual information, as Kwak and Choi (2002) do.

    With response C and chosen features S, the next is the f that maximises
    I(C; f) - beta * sum over s in S of I(C; s) / H(s) * I(f; s). Ties go to the earlier column.
    Constant features, for which the weight is undefined, come last.

    Parameters
    ----------
    k : int or None
        How many features to keep; None orders all the candidates.
    bins : int
        Equal-width bins over the fitting range, for each feature and the response.
    candidates : int
        Only this many features, those with the largest I(C; f), can be chosen.
    beta : float
        The weight of redundancy.
    """

    needs = Needs(response=True)
    blockwise = True

    def __init__(
        self,
        k: Count | None = None,
        bins: Annotated[int, Field(ge=2)] = 6,
        candidates: Count = 1000,
        beta: NonNegative = 1.0,
    ) -> None:
        self.k = k
        self.bins = bins
        self.candidates = candidates
        self.beta = beta

    def depth(self, n_samples: int, n_features: int) -> int:
        return min(self.candidates, n_features)

    def working_memory(self, n_samples: int, n_features: int) -> int:
        # Two copies of a bit for each bin.
        bits = self.bins * (n_samples + 63) * n_features // 4
        return super().working_memory(n_samples, n_features) + bits

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        n_samples = len(y)
        genes = np.concatenate([binned(block, self.bins) for _, block in X.blocks()], axis=2)
        response = binned(y.reshape(-1, 1).copy(), self.bins)
        entropies = entropy(genes, n_samples)
        joint = joint_entropy(genes, response[:, :, 0], n_samples)
        relevance = entropies + entropy(response, n_samples) - joint
        best = descending(np.where(entropies > 0, relevance, -1))[: self.candidates]
        varying, constant = np.sort(best[entropies[best] > 0]), best[entropies[best] == 0]
        chosen = self._choose(
            genes.take(varying, axis=2), relevance[varying], entropies[varying], n_samples
        )
        return np.concatenate([varying[chosen], constant])[: self.k]

    def _choose(
        self, genes: Bits, relevance: Integers, entropies: Integers, n_samples: int
    ) -> Indices:
        scores = relevance.astype(np.float64)
        weights = self.beta * scores / entropies
        chosen = np.empty(min(self.k or len(scores), len(scores)), dtype=np.intp)
        for step in range(len(chosen)):
            chosen[step] = best = np.argmax(scores >= scores.max() - TIE * n_samples * UNITS)
            joint = joint_entropy(genes, genes[:, :, best], n_samples)
            scores -= weights[best] * (entropies + entropies[best] - joint)
            scores[best] = -np.inf
        return chosen
