"""Unweighted running-sum enrichment: its scores and their exact tail probabilities."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import gammaln

from gridrun.reducers.submatrix import Floats, Indices


def running_sum_scores(members: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """The size and score of each set, a column of `members` (lines in order, sets).

    The sum gains n - m at each of the m members and loses m elsewhere. The score is the first of
    its values of largest magnitude.
    """
    sizes, running, scores = np.zeros((3, members.shape[1]), dtype=np.intp)
    _walk(members, sizes, running, scores)
    return sizes, scores


def log_tail(n_lines: int, sizes: Indices, heights: Indices) -> Floats:
    """The log probability that a random set of each size lifts the sum to its height or above.

    This is the exact one-sided Kolmogorov-Smirnov test. Reversing the order negates the sum, so it
    serves both directions. Each height must be positive and within reach.
    """
    log_factorials = gammaln(np.arange(n_lines + 1) + 1.0)
    stride = n_lines * n_lines
    distinct, inverse = np.unique(sizes * stride + heights, return_inverse=True)
    tails = np.empty(len(distinct))
    _log_tails(distinct // stride, distinct % stride, log_factorials, tails)
    return tails[inverse]


@njit(cache=True)
def _walk(members: NDArray[np.bool_], sizes: Indices, running: Indices, scores: Indices) -> None:
    n_lines, n_sets = members.shape
    for line in range(n_lines):
        for column in range(n_sets):
            sizes[column] += members[line, column]
    for line in range(n_lines):
        for column in range(n_sets):
            value = running[column] + n_lines * members[line, column] - sizes[column]
            running[column] = value
            scores[column] = value if abs(value) > abs(scores[column]) else scores[column]


@njit(cache=True)
def _log_paths(members: int, others: int, log_factorials: Floats) -> float:
    return log_factorials[members + others] - log_factorials[members] - log_factorials[others]


@njit(cache=True, error_model="numpy")
def _log_tails(sizes: Indices, heights: Indices, log_factorials: Floats, tails: Floats) -> None:
    """Count lattice paths by their first corner (Hodges 1958), in size^2 steps and not n * size.

    Corner j is the point after j members and as many other lines as leave the sum at the height
    or above. A path reaches the height exactly when it visits a corner. Counts are held as
    logarithms or as shares, so none overflows and no tail underflows.
    """
    n_lines = len(log_factorials) - 1
    others = np.empty(n_lines + 1, dtype=np.intp)
    arriving = np.empty(n_lines + 1)  # Log count of the paths from the origin to a corner.
    first = np.empty(n_lines + 1)  # The share of those that visit no earlier corner.
    for test in range(len(sizes)):
        size, height = sizes[test], heights[test]
        rest = n_lines - size
        start = (height + rest - 1) // rest
        largest, total = -np.inf, 0.0
        for j in range(start, size + 1):
            others[j] = (j * rest - height) // size
            arriving[j] = _log_paths(j, others[j], log_factorials)
            share = 1.0
            for i in range(start, j):
                between = _log_paths(j - i, others[j] - others[i], log_factorials)
                share -= first[i] * np.exp(arriving[i] + between - arriving[j])
            first[j] = share
            through = arriving[j] + _log_paths(size - j, rest - others[j], log_factorials)
            if through > largest:
                largest, total = through, total * np.exp(largest - through)
            total += share * np.exp(through - largest)
        tails[test] = largest + np.log(total) - _log_paths(size, rest, log_factorials)
