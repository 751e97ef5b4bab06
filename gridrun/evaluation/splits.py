"""Which cell lines fit a model, which score it in cross-validation, and which test it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridrun.arrays import Flags, Indices
from gridrun.errors import CannotExist
from gridrun.evaluation.keys import derive_seed

TEST = 0
UNUSED = -1
MIN_TEST_LINES = 2
MIN_LINES_PER_FOLD = 2


def part_name(part: int) -> str:
    """As the tables and split files write it."""
    return "test" if part == TEST else str(part)


@dataclass(frozen=True)
class Split:
    """Each cell line's part: `TEST`, a fold from 1 to `n_folds`, or `UNUSED`.

    A round of fitting is named by the part that it holds out, so the final fit is round `TEST`.
    """

    parts: NDArray[np.int16]
    n_folds: int

    @property
    def rounds(self) -> list[int]:
        """The folds, then the final fit."""
        return [*range(1, self.n_folds + 1), TEST]

    def fitting(self, held_out: int) -> Indices:
        return np.flatnonzero((self.parts > TEST) & (self.parts != held_out))

    def held(self, held_out: int) -> Indices:
        return np.flatnonzero(self.parts == held_out)

    def within(self, kept: Flags) -> "Split":
        return Split(np.where(kept, self.parts, UNUSED).astype(np.int16), self.n_folds)

    def check_usable(self) -> None:
        """Raise `CannotExist` unless every round has enough lines to score."""
        n_test, *fold_sizes = np.bincount(self.parts[self.parts >= 0], minlength=self.n_folds + 1)
        n_train = sum(fold_sizes)
        needed = MIN_LINES_PER_FOLD * self.n_folds
        if n_train < needed or n_test < MIN_TEST_LINES:
            raise CannotExist(
                f"too few measured lines: {n_train} to train and {n_test} to test, where "
                f"{self.n_folds} folds need {needed} and {MIN_TEST_LINES}"
            )
        if 0 in fold_sizes:
            raise CannotExist(
                f"too few measured lines: none of its {n_train} training lines is in fold "
                f"{fold_sizes.index(0) + 1} (split.per_drug: true spreads them evenly)"
            )


@dataclass(frozen=True)
class Splitter:
    """Draws the split for each repeat, and for each drug when `per_drug` is set.

    `given` is a split file's part for each line, which then stands for every drug. With `tissues`,
    a code for each line, every part is made of whole tissues. A line with the code -1 could be of
    any of them, so it is not used.
    """

    test_fraction: float = 0.2
    folds: int = 5
    seed: int = 0
    per_drug: bool = False
    given: Sequence[int] | None = None
    tissues: Indices | None = None

    def split(self, repeat: int, drug_id: str, measured: Flags) -> Split:
        """The split that a drug's trials use. A shared one covers its unmeasured lines too.

        Raises `CannotExist` when a drug's own split lacks tissues.
        """
        if self.given is not None:
            return Split(np.array(self.given, dtype=np.int16), max(self.given))
        own = drug_id if self.per_drug else None
        if self.tissues is not None:
            tissues = np.where(measured, self.tissues, -1) if self.per_drug else self.tissues
            return self._by_tissue(tissues, repeat, own)
        seed = derive_seed("split", self.seed, repeat, own)
        lines = np.flatnonzero(measured) if self.per_drug else np.arange(len(measured))
        shuffled = np.random.default_rng(seed).permutation(lines)
        n_test = round(self.test_fraction * len(lines))
        parts = np.full(len(measured), UNUSED, dtype=np.int16)
        parts[shuffled[:n_test]] = TEST
        parts[shuffled[n_test:]] = np.arange(len(lines) - n_test) % self.folds + 1
        return Split(parts, self.folds)

    def _by_tissue(self, tissues: Indices, repeat: int, drug_id: str | None) -> Split:
        """Deal the tissues into as many test sets as fit, which consecutive repeats take in turn.

        So no tissue is tested twice before that deal is used up, and the next is drawn anew.
        """
        counts = np.bincount(tissues[tissues >= 0]).tolist()
        sizes = {tissue: n for tissue, n in enumerate(counts) if n}
        if len(sizes) <= self.folds:
            raise CannotExist(
                f"too few tissues: its measured lines are of {len(sizes)}, where {self.folds} "
                f"folds and the test set need {self.folds + 1}"
            )
        n_sets = int(min(1 / self.test_fraction + 1e-9, len(sizes)))
        deal, turn = divmod(repeat, n_sets)
        rng = np.random.default_rng(derive_seed("test tissues", self.seed, deal, drug_id))
        tested = _deal(sizes, n_sets, self.test_fraction, len(sizes) - self.folds, rng)[turn]
        training = {tissue: n for tissue, n in sizes.items() if tissue not in tested}
        rng = np.random.default_rng(derive_seed("tissue folds", self.seed, repeat, drug_id))
        folds = _deal(training, self.folds, 1 / self.folds, len(training), rng)
        # The spare last place is where the code -1 points.
        part_of = np.full(len(counts) + 1, UNUSED, dtype=np.int16)
        for part, members in enumerate([tested, *folds], start=TEST):
            part_of[members] = part
        return Split(part_of[tissues], self.folds)


def _deal(
    sizes: Mapping[int, int], n_hands: int, share: float, most: int, rng: np.random.Generator
) -> list[list[int]]:
    """Hands of 1 to `most` tissues, each with about `share` of the lines. Some may be left over.

    A tissue goes where most lines are lacking. Large ones go first, which keeps the hands even,
    but only roughly so, or every seed would put the same tissues together.
    """
    weights = np.array(list(sizes.values())) * rng.uniform(0.5, 1.5, len(sizes))
    order = np.array(list(sizes))[np.argsort(-weights, kind="stable")].tolist()
    total = sum(sizes.values())
    hands = [[tissue] for tissue in order[:n_hands]]
    lacking = [share * total - sizes[tissue] for tissue in order[:n_hands]]
    spare = (1 - n_hands * share) * total
    for tissue in order[n_hands:]:
        rooms = [n if len(h) < most else -math.inf for n, h in zip(lacking, hands, strict=True)]
        hand = rooms.index(max(rooms))
        if rooms[hand] < spare:
            spare -= sizes[tissue]
        else:
            hands[hand].append(tissue)
            lacking[hand] -= sizes[tissue]
    return [hands[hand] for hand in rng.permutation(n_hands)]
