"""The best cut of a node's rows on each drawn feature, eight features at a time.

Every cut is tried and nothing is sorted. A row's bootstrap count and its centred response are
packed into one int64, so one addition sums both, and sums do not depend on their order: features
that part the rows alike get the very same score. A cut is a rank, and rows up to it go left.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gridrun.learners.base import Floats
from gridrun.learners.lanes import LANES, count_bits, fill, gather, load, store, to_float, where

Ints = NDArray[np.int64]
Rows = NDArray[np.uint32]

# Kernels allocate nothing, so Numba's reference counting (_nrt) would be pure cost.
KERNEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
step = register_jitable(forceinline=True, **KERNEL_OPTIONS)

NO_CUT = -1.0
# Up to this many distinct rows, comparing all pairs beats putting the rows in order.
FEW_ROWS = 40
_RANKED_AT_ONCE = 256


class Ranks(NamedTuple):
    """Each value's position among its feature's distinct values, in both memory orders.

    Small nodes read many features of a few rows, and large nodes many rows of a feature.
    """

    by_row: NDArray[np.unsignedinteger]  # (n_rows, n_features)
    by_feature: NDArray[np.unsignedinteger]  # (n_features, n_rows)
    n_levels: Ints  # (n_features,): the number of distinct values


class Scratch(NamedTuple):
    """Working memory of the split search. `table` and `bitmap` are zero between uses."""

    packed: Ints  # for each row of the node
    slots: Rows
    features: Ints  # for each drawn feature, padded to whole lanes
    scores: Floats
    cuts: Ints
    tile: Ints  # (FEW_ROWS + 1, LANES) ranks, flat
    table: Ints  # (n_rows, LANES) packed sums, flat
    bitmap: NDArray[np.uint64]  # a bit for each rank
    bits_before: NDArray[np.uint64]  # for each word of the bitmap


class Weights(NamedTuple):
    """A node's bootstrap count, the least that a child may have, and the low bits it takes."""

    total: int
    least: int
    bits: int


def rank_features(X: Floats) -> Ranks:
    n_rows, n_features = X.shape
    by_feature = np.empty((n_features, n_rows), np.uint16 if n_rows < 2**16 else np.uint32)
    for start in range(0, n_features, _RANKED_AT_ONCE):
        block = slice(start, start + _RANKED_AT_ONCE)
        columns = np.ascontiguousarray(X[:, block].T)
        order = columns.argsort(axis=1)
        ascending = np.take_along_axis(columns, order, axis=1)
        ranks = np.zeros_like(by_feature[block])
        np.cumsum(ascending[:, 1:] > ascending[:, :-1], axis=1, dtype=ranks.dtype, out=ranks[:, 1:])
        np.put_along_axis(by_feature[block], order, ranks, axis=1)
    n_levels = by_feature.max(axis=1).astype(np.int64) + 1
    return Ranks(np.ascontiguousarray(by_feature.T), by_feature, n_levels)


def new_scratch(n_rows: int, n_features: int) -> Scratch:
    return Scratch(
        packed=_aligned_zeros(n_rows),
        slots=np.zeros(n_rows, np.uint32),
        features=_aligned_zeros(n_features + LANES),
        scores=np.zeros(n_features + LANES),
        cuts=_aligned_zeros(n_features + LANES),
        tile=_aligned_zeros((FEW_ROWS + 1) * LANES),
        table=_aligned_zeros(n_rows * LANES),
        bitmap=np.zeros(n_rows // 64 + 1, np.uint64),
        bits_before=np.zeros(n_rows // 64 + 1, np.uint64),
    )


def _aligned_zeros(size: int) -> Ints:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    padded = np.zeros(size + LANES, np.int64)
    start = -padded.ctypes.data // 8 % LANES
    return padded[start : start + size]


@step
def pack_responses(
    packed: Ints, rows: Rows, counts: Ints, y: Floats, mean: float, span: float, weights: Weights
) -> float:
    """Pack the node's rows, and return the size of one integer step of the response.

    The step is 2**-42 of the node's range of responses at 1,000 rows, and 2**-22 at a million.
    """
    n_steps = float((1 << (62 - weights.bits)) // weights.total)
    total = 0
    for i in range(len(rows)):
        count = counts[rows[i]]
        response = int((y[rows[i]] - mean) / span * n_steps * count)
        packed[i] = (response << weights.bits) + count
        total += response
    # With a total of exactly zero, the left sum alone gives a cut's score.
    packed[0] -= total << weights.bits
    return span / n_steps


@step
def _score(left: Any, weights: Weights) -> Any:
    """The drop in squared error over the node's count, from the packed sums left of a cut."""
    left_sum = to_float(left >> weights.bits)
    left_count = to_float(left & ((1 << weights.bits) - 1))
    balance = left_count * (fill(float(weights.total)) - left_count)
    # Both children are large enough just when the product of their counts is.
    allowed = balance >= float(weights.least * (weights.total - weights.least))
    return where(allowed, left_sum * left_sum / balance, NO_CUT)


@step
def _keep_better(best: Any, best_cut: Any, score: Any, cut: Any) -> tuple[Any, Any]:
    return where(score > best, score, best), where(score > best, cut, best_cut)


@step
def _cut_by_pairs(
    ranks: Ranks, rows: Rows, first: int, weights: Weights, scratch: Scratch
) -> tuple[Any, Any]:
    """Take each row's rank as a cut, and sum the rows up to it. Nothing branches on the data."""
    tile, packed, n_rows = scratch.tile, scratch.packed, len(rows)
    features = load(scratch.features, first)
    for i in range(n_rows):
        store(tile, i * LANES, gather(ranks.by_row, rows[i] * ranks.by_row.shape[1], features))
    # Cuts go two at a time, which halves the loads; an odd one out meets the first again.
    store(tile, n_rows * LANES, load(tile, 0))
    best, best_cut = fill(NO_CUT), fill(0)
    for i in range(0, n_rows, 2):
        cut, next_cut = load(tile, i * LANES), load(tile, (i + 1) * LANES)
        left, next_left = fill(0), fill(0)
        for j in range(n_rows):
            rank = load(tile, j * LANES)
            left = where(rank <= cut, left + packed[j], left)
            next_left = where(rank <= next_cut, next_left + packed[j], next_left)
        best, best_cut = _keep_better(best, best_cut, _score(left, weights), cut)
        best, best_cut = _keep_better(best, best_cut, _score(next_left, weights), next_cut)
    return best, best_cut


@step
def _is_sparse(n_levels: int, n_rows: int, mtry: int) -> bool:
    """Whether closing the gaps between a node's ranks costs less than scanning them."""
    return 2 * n_levels > n_rows * (2 + min(mtry, LANES))


@step
def _close_gaps(column: Any, n_levels: int, rows: Rows, scratch: Scratch) -> int:
    """Rank `rows` among themselves into `scratch.slots`, and return the number of slots."""
    bitmap, bits_before, slots = scratch.bitmap, scratch.bits_before, scratch.slots
    one, six, low_six = np.uint64(1), np.uint64(6), np.uint64(63)
    n_words = (n_levels + 63) >> 6
    for i in range(len(rows)):
        rank = np.uint64(column[rows[i]])
        bitmap[rank >> six] |= one << (rank & low_six)
    n_slots = np.uint64(0)
    for word in range(n_words):
        bits_before[word] = n_slots
        n_slots += count_bits(bitmap[word])
    for i in range(len(rows)):
        rank = np.uint64(column[rows[i]])
        below = bitmap[rank >> six] & ((one << (rank & low_six)) - one)
        slots[i] = bits_before[rank >> six] + count_bits(below)
    for word in range(n_words):
        bitmap[word] = 0
    return np.int64(n_slots)  # type: ignore[return-value]


@step
def _cut_by_table(
    ranks: Ranks, rows: Rows, first: int, mtry: int, weights: Weights, scratch: Scratch
) -> tuple[Any, Any]:
    """Add each row to its slot of a table, where ties meet, and scan the slots in order."""
    table, packed = scratch.table, scratch.packed
    n_slots = 0
    for lane in range(min(LANES, mtry - first)):
        feature = scratch.features[first + lane]
        column, n_levels = ranks.by_feature[feature], ranks.n_levels[feature]
        if _is_sparse(n_levels, len(rows), mtry):
            n_slots = max(n_slots, _close_gaps(column, n_levels, rows, scratch))
            for i in range(len(rows)):
                table[np.uint64(scratch.slots[i] * LANES + lane)] += packed[i]
        else:
            n_slots = max(n_slots, n_levels)
            for i in range(len(rows)):
                table[np.uint64(column[rows[i]] * LANES + lane)] += packed[i]
    best, best_cut, left = fill(NO_CUT), fill(0), fill(0)
    for slot in range(n_slots):
        left = left + load(table, slot * LANES)
        store(table, slot * LANES, fill(0))
        best, best_cut = _keep_better(best, best_cut, _score(left, weights), fill(slot))
    return best, best_cut


@step
def score_features(
    ranks: Ranks, rows: Rows, mtry: int, weights: Weights, scratch: Scratch
) -> float:
    """Fill `scratch.scores` for the drawn features, and return the highest, or `NO_CUT`."""
    for first in range(0, mtry, LANES):
        if len(rows) <= FEW_ROWS:
            scores, cuts = _cut_by_pairs(ranks, rows, first, weights, scratch)
        else:
            scores, cuts = _cut_by_table(ranks, rows, first, mtry, weights, scratch)
        store(scratch.scores, first, scores)
        store(scratch.cuts, first, cuts)
    highest = NO_CUT
    for i in range(mtry):
        highest = max(highest, scratch.scores[i])
    return highest


@step
def cut_rank(ranks: Ranks, rows: Rows, mtry: int, drawn: int, scratch: Scratch) -> int:
    """The highest rank that goes left at the best cut of `scratch.features[drawn]`."""
    feature, cut = scratch.features[drawn], scratch.cuts[drawn]
    column, n_levels = ranks.by_feature[feature], ranks.n_levels[feature]
    if len(rows) > FEW_ROWS and _is_sparse(n_levels, len(rows), mtry):
        _close_gaps(column, n_levels, rows, scratch)
        for i in range(len(rows)):
            if scratch.slots[i] == cut:
                return np.int64(column[rows[i]])  # type: ignore[return-value]
    return cut
