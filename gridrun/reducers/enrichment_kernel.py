"""Unweighted running-sum enrichment: its scores and their exact tail probabilities."""

import numpy as np
from numba import njit
from scipy.special import gammaln

from gridrun.arrays import Flags, Floats, Indices


def running_sum_scores(members: Flags) -> tuple[Indices, Indices]:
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
def _walk(members: Flags, sizes: Indices, running: Indices, scores: Indices) -> None:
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


@njit(cache=True)
def _log_chance(members: int, others: int, share: float, log_factorials: Floats) -> float:
    """Of reaching a point by steps that are each a member with probability `share`."""
    steps = members * np.log(share) + others * np.log1p(-share)
    return _log_paths(members, others, log_factorials) + steps


@njit(cache=True, fastmath={"reassoc"})
def _carried(
    first: Floats, rescale: float, slack: Indices, own_slack: int, short: Floats, long: Floats
) -> float:
    """Rescale `first`, and sum what goes on from those corners to the one with `own_slack`."""
    total = 0.0
    for i in range(len(first)):
        first[i] *= rescale
        if_short, if_long = short[i], long[i]
        total += first[i] * (if_long if own_slack < slack[i] else if_short)
    return total


@njit(cache=True, error_model="numpy")
def _log_tails(sizes: Indices, heights: Indices, log_factorials: Floats, tails: Floats) -> None:
    """Count lattice paths by their first corner (Hodges 1958), in size^2 steps and not n * size.

    Corner j is the point after j members and as many other lines as leave the sum at the height
    or above. A path reaches the height exactly when it visits a corner. Counts are held as
    logarithms or as shares, so none overflows and no tail underflows.

    Between corners d members apart lie floor(d * rest / size) other lines, or one more. So two
    tables, `short` and `long`, hold every leg's chance at `size - d`, for all tests of one size.
    """
    n_lines = len(log_factorials) - 1
    short, long = np.empty(n_lines + 1), np.empty(n_lines + 1)
    slack = np.empty(n_lines + 1, dtype=np.intp)  # How far above the height the sum is at a corner.
    # The chance of visiting a corner and no earlier one, over that of visiting the latest corner.
    first = np.empty(n_lines + 1)
    for test in range(len(sizes)):
        size, height = sizes[test], heights[test]
        rest, share = n_lines - size, size / n_lines
        if test == 0 or size != sizes[test - 1]:
            for d in range(1, size):
                between = d * rest // size
                short[size - d] = np.exp(_log_chance(d, between, share, log_factorials))
                long[size - d] = np.exp(_log_chance(d, between + 1, share, log_factorials))
        start = (height + rest - 1) // rest
        largest, total, chance = -np.inf, 0.0, -np.inf
        for j in range(start, size + 1):
            others, slack[j] = divmod(j * rest - height, size)
            last_chance, chance = chance, _log_chance(j, others, share, log_factorials)
            rescale, legs = np.exp(last_chance - chance), size - j + start
            first[j] = 1 - _carried(
                first[start:j], rescale, slack[start:j], slack[j], short[legs:], long[legs:]
            )
            through = chance + _log_chance(size - j, rest - others, share, log_factorials)
            if through > largest:
                largest, total = through, total * np.exp(largest - through)
            total += first[j] * np.exp(through - largest)
        tails[test] = largest + np.log(total) - _log_chance(size, rest, share, log_factorials)
