"""Passes over the rows of one node."""

import math
from typing import Any

import numpy as np

from gridrun.arrays import Floats
from gridrun.learners.forest_split import Ints, Rows, step


@step
def summarise(rows: Rows, counts: Ints, y: Floats) -> tuple[int, float, float]:
    """A node's count, its mean response, and a bound on any sum of its centred responses."""
    origin = y[rows[0]]
    count, total, squares = 0, 0.0, 0.0
    for i in range(len(rows)):
        row = rows[i]
        count += counts[row]
        total += counts[row] * (y[row] - origin)
        squares += counts[row] * (y[row] - origin) * (y[row] - origin)
    return count, origin + total / count, math.sqrt(count * squares - total * total) / 2


@step
def partition(rows: Rows, column: Any, limit: Any) -> int:
    """Move the rows whose value is at most `limit` to the front, and count them."""
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i] = rows[np.uint64(n_left)]
        rows[np.uint64(n_left)] = row
        n_left += column[row] <= limit
    return n_left


@step
def threshold_at(rows: Rows, ranks: Any, cut: int, values: Floats) -> float:
    """Midway between the node's nearest values on either side of the cut."""
    # Ranks in the high half carry their rows along. Distances wrap round on the wrong side.
    edge, half = np.uint64(cut + 1) << np.uint64(32), np.uint64(32)
    below, above = np.uint64(0), ~np.uint64(0)
    for i in range(len(rows)):
        distance = ((np.uint64(ranks[rows[i]]) << half) | np.uint64(rows[i])) - edge
        below, above = max(below, distance), min(above, distance)
    low, high = values[np.uint32(below)], values[np.uint32(above)]
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@step
def copy_rows(source: Rows, target: Rows) -> None:
    for i in range(len(source)):
        target[i] = source[i]
