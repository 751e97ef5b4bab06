"""Which cell lines fit a model, which score it in cross-validation, and which test it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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

    def fitting(self, held_out: int) -> NDArray[np.intp]:
        return np.flatnonzero((self.parts > TEST) & (self.parts != held_out))

    def held(self, held_out: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.parts == held_out)

    def within(self, kept: NDArray[np.bool_]) -> "Split":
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

    `given` is a split file's part for each line, which then stands for every drug.
    """

    test_fraction: float = 0.2
    folds: int = 5
    seed: int = 0
    per_drug: bool = False
    given: Sequence[int] | None = None

    def split(self, repeat: int, drug_id: str, measured: NDArray[np.bool_]) -> Split:
        """The split that a drug's trials use. A shared one covers its unmeasured lines too."""
        if self.given is not None:
            return Split(np.array(self.given, dtype=np.int16), max(self.given))
        seed = derive_seed("split", self.seed, repeat, drug_id if self.per_drug else None)
        lines = np.flatnonzero(measured) if self.per_drug else np.arange(len(measured))
        shuffled = np.random.default_rng(seed).permutation(lines)
        n_test = round(self.test_fraction * len(lines))
        parts = np.full(len(measured), UNUSED, dtype=np.int16)
        parts[shuffled[:n_test]] = TEST
        parts[shuffled[n_test:]] = np.arange(len(lines) - n_test) % self.folds + 1
        return Split(parts, self.folds)
