"""Stability selection: the genes that the lasso keeps choosing on halves of the lines."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridrun.arrays import Floats, Indices
from gridrun.learners.elastic_net_path import TOLERANCE, elastic_net_path, gram_memory, standardise
from gridrun.options import Count, Positive, Seed, Share
from gridrun.reducers.base import Cut, Needs, Selector
from gridrun.reducers.correlation import descending_then_by_correlation
from gridrun.reducers.submatrix import Submatrix

# A standardised coefficient below this does not count as chosen.
SMALLEST_COEFFICIENT = 1e-5

Penalties = Annotated[tuple[Positive, ...], Field(min_length=1)] | Positive
Cutoffs = Annotated[tuple[Share, ...], Field(min_length=1)] | Share


class StabilitySelection(Selector):
    """Rank features by how often the lasso chooses them: Koras et al.'s GW SEL EN.

    A feature's stability is its highest share of the halves over the `alphas`. Among equals, the
    one more correlated with the response goes first, so the ranking covers every feature.

    Parameters
    ----------
    halves : int
        How many halves of the lines are drawn, each without replacement.
    alphas : float or sequence of float
        The lasso's penalties as scikit-learn counts them, in units of the response. The defaults
        are the paper's, for AUC; ln IC50 varies about ten times as much.
    cutoffs : float or sequence of float
        With `k: all`, an experiment keeps the features whose stability is strictly above one of
        these, and cross-validation picks which.
    tol : float
        As for the elastic net.

    Attributes
    ----------
    stability_ : ndarray of shape (n_features,)
    """

    needs = Needs(response=True)

    def __init__(
        self,
        k: Count | None = None,
        halves: Count = 100,
        alphas: Penalties = (0.0001, 0.001, 0.01),
        cutoffs: Cutoffs = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        tol: Positive = TOLERANCE,
        random_state: Seed = None,
    ) -> None:
        self.k = k
        self.halves = halves
        self.alphas = alphas
        self.cutoffs = cutoffs
        self.tol = tol
        self.random_state = random_state

    def n_cuts(self) -> int:
        return len(np.unique(self.cutoffs))

    def cuts(self) -> list[Cut]:
        # The highest first, so that of equally good sets the smallest wins.
        cutoffs = np.unique(self.cutoffs)[::-1].tolist()
        return [({"cutoff": cutoff}, int((self.stability_ > cutoff).sum())) for cutoff in cutoffs]

    def working_memory(self, n_samples: int, n_features: int) -> int:
        # The data, two copies of a half, and a working set's Gram matrices.
        return 18 * n_samples * n_features + gram_memory(n_samples // 2, n_features)

    def _rank(self, X: Submatrix, y: Floats) -> Indices:
        features, alphas = X.take(), np.unique(self.alphas).tolist()
        chosen = np.zeros((len(alphas), X.shape[1]), dtype=np.int64)
        for rows in draw_halves(len(y), self.halves, self.random_state):
            Z = standardise(features[rows])[0]
            coefficients = elastic_net_path(Z, y[rows], alphas, tol=self.tol)
            chosen += np.abs(coefficients) >= SMALLEST_COEFFICIENT
        self.stability_ = chosen.max(axis=0) / self.halves
        return descending_then_by_correlation(self.stability_, X, y)


def draw_halves(n_lines: int, count: int, seed: int | None) -> list[Indices]:
    rng = np.random.default_rng(seed)
    return [np.sort(rng.permutation(n_lines)[: max(1, n_lines // 2)]) for _ in range(count)]
