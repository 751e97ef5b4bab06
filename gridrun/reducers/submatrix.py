"""Rows and columns of a shared matrix, read piece by piece so that it is never copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridrun.arrays import Floats, Indices

# Wide enough for BLAS to run at full speed, narrow enough to stay in the cache.
BLOCK_WIDTH = 256
# The most cells that are picked by an index as large as the result.
MAX_PICKED = 1 << 20


@dataclass(frozen=True)
class Submatrix:
    """Stands for `matrix[rows][:, columns]`. Whatever it returns is a C-ordered copy."""

    matrix: Floats
    rows: Indices
    columns: Indices

    @classmethod
    def whole(cls, matrix: Floats) -> "Submatrix":
        return cls(matrix, np.arange(matrix.shape[0]), np.arange(matrix.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def narrowed(self, positions: Indices) -> "Submatrix":
        """With only the columns at `positions`."""
        return Submatrix(self.matrix, self.rows, self.columns[positions])

    def take(self, positions: Indices | slice = slice(None)) -> Floats:
        """The columns at `positions`; all of them by default."""
        columns = self.columns[positions]
        if len(columns) and (np.diff(columns) == 1).all():
            # A slice copies whole runs, several times faster than picking cell by cell.
            return np.ascontiguousarray(self.matrix[self.rows, columns[0] : columns[-1] + 1])
        if self.matrix.flags.c_contiguous and len(self.rows) * len(columns) <= MAX_PICKED:
            # Each cell may miss the cache, so those of other rows are not read.
            return self.matrix.take(np.add.outer(self.rows * self.matrix.shape[1], columns))
        return self.matrix.take(columns, axis=1)[self.rows]

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Consecutive groups of columns, each with its position."""
        for start in range(0, len(self.columns), BLOCK_WIDTH):
            span = slice(start, start + BLOCK_WIDTH)
            yield span, self.take(span)
