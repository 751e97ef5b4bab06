"""PASL's queue of eigenvalues, rebuilt lazily but giving the same atoms as a full rebuild.

Removing an atom projects its set's genes off one direction u of the lines. With c = X'u, split
into a (the genes of that set) and b (the others), the Gram matrix of any set changes by
bb' - cc'. So an overlapping set's eigenvalues can rise, and an old value is no upper bound. But
the change has one positive eigenvalue, known from |a| and |b|, which limits the rise. A set is
looked at again only when its bound reaches the head of the queue: first in single precision, for a
tight bound, and then in full if that is still at the head.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gridrun.arrays import Floats, Indices
from gridrun.reducers.pasl_eigen import (
    SMALL,
    aligned,
    leading_component,
    leading_variances,
    variance_bound,
)

# Values within this share of each other are tied.
TIE = 1e-9
# A variance below this is rounding error: the genes started at 1.
EXHAUSTED = 1e-9


class Atom(NamedTuple):
    """The position of a set, a unit loading for each of its genes, and each line's score."""

    owner: int
    loadings: Floats
    scores: Floats


def find_atoms(
    genes: Floats, sets: Sequence[Indices], n_atoms: int, threshold: float, box_cox: float
) -> list[Atom]:
    """`n_atoms` atoms, or fewer when the sets have no variance left.

    `genes` (n_genes, n_lines) holds centred rows of length 1 or 0, and becomes the residual.
    """
    queue = Queue(genes, sets, box_cox)
    atoms: list[Atom] = []
    built = 0
    while len(atoms) < n_atoms:
        if pair := queue.pop():
            owner, queued = pair
            variance, loadings = leading_component(genes, sets[owner])
            if built == len(atoms) or variance > max(threshold * queued, EXHAUSTED):
                atoms.append(_remove(genes, sets[owner], owner, loadings))
                continue
        elif built == len(atoms):
            break
        queue.rebuild(genes, atoms[built:])
        built = len(atoms)
    return atoms


def _remove(genes: Floats, members: Indices, owner: int, loadings: Floats) -> Atom:
    # A component's sign is arbitrary: make its largest loading positive, the first if they tie.
    sizes = np.abs(loadings)
    loadings = loadings * np.sign(loadings[np.argmax(sizes >= sizes.max() * (1 - 1e-6))])
    scores = loadings @ genes[members]
    for gene, loading in zip(members, loadings, strict=True):
        genes[gene] -= loading * scores
    return Atom(owner, loadings, scores)


def dictionary(atoms: Sequence[Atom], sets: Sequence[Indices], n_genes: int) -> csr_array:
    """The atoms as rows, zero outside their sets."""
    loadings = np.concatenate([atom.loadings for atom in atoms])
    return _rows([sets[atom.owner] for atom in atoms], loadings, n_genes)


def _rows(sets: Sequence[Indices], values: Floats, n_genes: int) -> csr_array:
    starts = np.cumsum([0, *map(len, sets)])
    return csr_array((values, np.concatenate(sets), starts), shape=(len(sets), n_genes))


class Queue:
    """Every set's eigenvalues as they were at the last rebuild, largest normalised value first."""

    def __init__(self, genes: Floats, sets: Sequence[Indices], box_cox: float) -> None:
        self.sets = sets
        self.snapshot = aligned(len(genes), genes.shape[1])
        self.rounded = aligned(len(genes), genes.shape[1], np.float32)
        sizes = np.array([len(members) for members in sets])
        self.weights = box_cox / (sizes**box_cox - 1)
        self.membership = _rows(sets, np.ones(sizes.sum()), len(genes))
        # The leading eigenvalues that are known of each set, and a bound on the first.
        self.known: list[Floats] = [np.empty(0)] * len(sets)
        self.bounds = sizes.astype(np.float64)
        self.tight = np.zeros(len(sets), dtype=bool)
        self._restart(genes)

    def _restart(self, genes: Floats) -> None:
        self.snapshot[:] = self.rounded[:] = genes
        self.taken = [0] * len(self.sets)
        # Each set's next normalised eigenvalue where it is known, and otherwise a bound on it.
        self.heads = self.weights * self.bounds

    def rebuild(self, genes: Floats, atoms: Sequence[Atom]) -> None:
        """Start again from `genes`, which has lost `atoms` since the last rebuild."""
        scores = np.array([atom.scores for atom in atoms])
        lengths = np.linalg.norm(scores, axis=1, keepdims=True)
        directions = scores / lengths
        a = dictionary(atoms, self.sets, len(genes)).multiply(lengths).T.tocsr()
        # What the genes had along each direction just after its step: later steps are put back.
        b = genes @ directions.T + a @ np.tril(directions @ directions.T, -1)
        inside, outside = (self.membership @ a.power(2)).toarray(), self.membership @ b**2
        self.bounds += (np.sqrt(inside * (inside + 4 * outside)) - inside).sum(axis=1) / 2
        for touched in np.flatnonzero(inside.any(axis=1)):
            self.known[touched], self.tight[touched] = np.empty(0), False
        self._restart(genes)

    def pop(self) -> tuple[int, float] | None:
        """The next set and its queued eigenvalue; None when there are no more."""
        while self.heads[best := int(self.heads.argmax())] > 0:
            if self._is_known(best):
                best = int(np.argmax(self.heads >= self.heads[best] * (1 - TIE)))
            if not self._is_known(best):
                self._refine(best)
                continue
            queued = self.known[best][self.taken[best]]
            self.taken[best] += 1
            if self._is_known(best):
                self._advance(best)
            return best, queued
        return None

    def _is_known(self, index: int) -> bool:
        return self.taken[index] < len(self.known[index])

    def _refine(self, index: int) -> None:
        if self.tight[index] or len(self.sets[index]) <= SMALL:
            self._decompose(index)
        else:
            self.bounds[index] = variance_bound(self.rounded, self.sets[index])
            self.heads[index] = self.weights[index] * self.bounds[index]
            self.tight[index] = True

    def _decompose(self, index: int) -> None:
        count = self.taken[index] + 2
        values = leading_variances(self.snapshot, self.sets[index], count)
        if len(values) < count:
            values = np.append(values, np.zeros(count - len(values)))
        self.known[index] = np.where(values > EXHAUSTED, values, 0)
        self.bounds[index] = self.known[index][0]
        self._advance(index)

    def _advance(self, index: int) -> None:
        self.heads[index] = self.weights[index] * self.known[index][self.taken[index]]
