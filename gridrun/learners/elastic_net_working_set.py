"""The columns that a wide elastic net is solved on, as they come and go."""

import numpy as np

from gridrun.arrays import Floats, Indices


class WorkingSet:
    """Some `columns` of a matrix, their values `Z`, and their `gram` matrix over the row count."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.columns: Indices = np.arange(0)
        self.Z: Floats = matrix[:, :0]
        self.gram: Floats = np.empty((0, 0))

    def choose(self, coef: Floats, slope: Floats, entry: float) -> None:
        """Take the columns in use, and the steepest of those whose slope exceeds `entry`."""
        chosen = coef != 0
        waiting = np.flatnonzero((np.abs(slope) > entry) & ~chosen)
        room = max(200, int(chosen.sum()) // 2)
        if len(waiting) > room:
            waiting = waiting[np.argpartition(-np.abs(slope[waiting]), room)[:room]]
        chosen[waiting] = True
        staying = np.flatnonzero(chosen[self.columns])
        chosen[self.columns] = False
        self._change(staying, np.flatnonzero(chosen))

    def _change(self, staying: Indices, new: Indices) -> None:
        """Most columns stay from round to round, and their products are not worked out again."""
        self.columns, n_staying = np.concatenate([self.columns[staying], new]), len(staying)
        self.Z = self.matrix.take(self.columns, axis=1)
        kept = self.gram[staying].take(staying, axis=1)
        old, fresh = self.Z[:, :n_staying], self.Z[:, n_staying:]
        across = fresh.T @ old / len(old)
        self.gram = np.block([[kept, across.T], [across, fresh.T @ fresh / len(old)]])
