"""The best cut of a node's rows on each drawn feature, sixteen features at a time.

Every cut is tried and nothing is sorted. A row's bootstrap count and its centred response are
packed into one integer, so one addition sums both, and sums do not depend on their order: features
that part the rows alike get the very same score. A cut is a rank, and rows up to it go left.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gridrun.arrays import Floats
from gridrun.learners.forest_lanes import (
    LANES,
    count_bits,
    fill,
    gather,
    load,
    store,
    to_float,
    where,
)

Ints = NDArray[np.int64]
Rows = NDArray[np.uint32]
Words = NDArray[np.signedinteger]

# Kernels allocate nothing, so Numba's reference counting (_nrt) would be pure cost.
KERNEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
step = register_jitable(forceinline=True, **KERNEL_OPTIONS)

NO_CUT = -1.0
# With fewer rows than this, 32 bits hold a score to about four digits, at twice the speed of 64.
SHORT_WORD_ROWS = 1024
# Up to this many distinct rows in a node, or values in every feature, comparing each row with each
# cut beats putting the rows in order.
FEW_ROWS = 64
FEW_LEVELS = 16
_CUTS_AT_ONCE = 4
_RANKED_AT_ONCE = 256


class Ranks(NamedTuple):
    """Each value's position among its feature's distinct values, in both memory orders.

    Small nodes read many features of a few rows, and large nodes many rows of a feature.
    """

    by_row: NDArray[np.unsignedinteger]  # (n_rows, n_features padded to whole lanes)
    by_feature: NDArray[np.unsignedinteger]  # (n_features, n_rows)
    n_levels: Ints  # (n_features,): the number of distinct values
    most_levels: int


class Scratch(NamedTuple):
    """Working memory of the split search. `table` and `bitmap` are zero between uses."""

    packed: Words  # for each row of the node
    slots: Rows
    features: NDArray[np.uint32]  # those drawn, padded to whole lanes
    counting: NDArray[np.uint32]  # 0, 1, 2, ... between uses
    scores: NDArray[np.floating]  # for each drawn feature, and behind those for all in order
    cuts: Words
    tile: Words  # (n_rows, LANES) ranks, flat
    levels: Words  # (FEW_LEVELS, LANES) flat, each row holding its number
    table: Words  # (n_rows, LANES) packed sums, flat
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
    by_row = np.zeros((n_rows, n_features + -n_features % LANES), by_feature.dtype)
    by_row[:, :n_features] = by_feature.T
    return Ranks(by_row, by_feature, n_levels, int(n_levels.max()))


def new_scratch(n_rows: int, n_features: int) -> Scratch:
    word, real = (np.int32, np.float32) if n_rows < SHORT_WORD_ROWS else (np.int64, np.float64)
    levels = _aligned_zeros((FEW_LEVELS + _CUTS_AT_ONCE) * LANES, word)
    levels += np.arange(len(levels)) // LANES
    return Scratch(
        packed=_aligned_zeros(n_rows, word),
        slots=np.zeros(n_rows, np.uint32),
        features=_aligned_zeros(n_features + LANES, np.uint32),
        counting=np.arange(n_features, dtype=np.uint32),
        scores=_aligned_zeros(2 * (n_features + LANES), real),
        cuts=_aligned_zeros(2 * (n_features + LANES), word),
        tile=_aligned_zeros((n_rows + _CUTS_AT_ONCE) * LANES, word),
        levels=levels,
        table=_aligned_zeros(n_rows * LANES, word),
        bitmap=np.zeros(n_rows // 64 + 1, np.uint64),
        bits_before=np.zeros(n_rows // 64 + 1, np.uint64),
    )


def _aligned_zeros(size: int, dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no load of lanes straddles two needlessly."""
    padded = np.zeros(size + LANES, dtype)
    start = -padded.ctypes.data % 64 // padded.itemsize
    return padded[start : start + size]


@step
def pack_responses(
    packed: Words, rows: Rows, counts: Ints, y: Floats, mean: float, reach: float, weights: Weights
) -> float:
    """Pack the node's rows, and return the size of one integer step of the response.

    No sum of centred responses may exceed `reach`. A quarter of the word is left for rounding.
    """
    per_unit = (3 << (8 * packed.itemsize - 3 - weights.bits)) / reach
    total = 0
    for i in range(len(rows)):
        count = counts[rows[i]]
        response = int((y[rows[i]] - mean) * count * per_unit)
        packed[i] = (response << weights.bits) + count
        total += response
    # With a total of exactly zero, the left sum alone gives a cut's score.
    packed[0] -= total << weights.bits
    return 1 / per_unit


@step
def _score(left: Any, weights: Weights) -> Any:
    """The drop in squared error over the node's count, from the packed sums left of a cut."""
    left_sum = to_float(left >> weights.bits)
    left_count = to_float(left & ((1 << weights.bits) - 1))
    balance = left_count * (fill(left_count, weights.total) - left_count)
    # Both children are large enough just when the product of their counts is.
    allowed = balance >= weights.least * (weights.total - weights.least)
    return where(allowed, left_sum * left_sum / balance, NO_CUT)


@step
def _keep_better(best: tuple[Any, Any], left: Any, cut: Any, weights: Weights) -> tuple[Any, Any]:
    """The highest scores so far and their cuts, after one more cut."""
    score = _score(left, weights)
    return where(score > best[0], score, best[0]), where(score > best[0], cut, best[1])


@step
def _fill_tile(by_row: Any, rows: Rows, first: int, in_order: bool, scratch: Scratch) -> None:
    """The rows' ranks in sixteen features, from number `first` of all or of the drawn ones."""
    tile, width = scratch.tile, by_row.shape[1]
    if in_order:
        for i in range(len(rows)):
            store(tile, i * LANES, load(by_row, rows[i] * width + first))
    else:
        features = load(scratch.features, first)
        for i in range(len(rows)):
            store(tile, i * LANES, gather(by_row, rows[i] * width, features))
    # Cuts that fill up the last batch repeat the first row's.
    for i in range(len(rows), len(rows) + _CUTS_AT_ONCE - 1):
        store(tile, i * LANES, load(tile, 0))


@step
def _cut_by_pairs(
    cuts: Words, n_cuts: int, n_rows: int, weights: Weights, scratch: Scratch
) -> tuple[Any, Any]:
    """Sum the tile's rows up to each of `cuts`. Nothing branches on the data."""
    tile, packed = scratch.tile, scratch.packed
    best = fill(scratch.scores, NO_CUT), fill(tile, 0)
    for at in range(0, n_cuts * LANES, _CUTS_AT_ONCE * LANES):
        # Four sums at once share their loads, and do not wait for each other.
        cut_a, cut_b = load(cuts, at), load(cuts, at + LANES)
        cut_c, cut_d = load(cuts, at + 2 * LANES), load(cuts, at + 3 * LANES)
        a = b = c = d = fill(tile, 0)
        for row in range(n_rows):
            rank = load(tile, row * LANES)
            a = where(rank <= cut_a, a + packed[row], a)
            b = where(rank <= cut_b, b + packed[row], b)
            c = where(rank <= cut_c, c + packed[row], c)
            d = where(rank <= cut_d, d + packed[row], d)
        best = _keep_better(_keep_better(best, a, cut_a, weights), b, cut_b, weights)
        best = _keep_better(_keep_better(best, c, cut_c, weights), d, cut_d, weights)
    return best


@step
def _suits_pairs(ranks: Ranks, n_rows: int) -> bool:
    return n_rows <= FEW_ROWS or ranks.most_levels <= FEW_LEVELS


@step
def _is_sparse(n_levels: int, n_rows: int, mtry: int, scratch: Scratch) -> bool:
    """Whether closing the gaps between a node's ranks costs less than scanning them."""
    # Long words scan several times as slowly.
    slowness = 1 if scratch.table.itemsize == 4 else 8
    return slowness * (n_levels - n_rows) > n_rows * min(mtry, LANES)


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
        if _is_sparse(n_levels, len(rows), mtry, scratch):
            n_slots = max(n_slots, _close_gaps(column, n_levels, rows, scratch))
            for i in range(len(rows)):
                table[np.uint64(scratch.slots[i] * LANES + lane)] += packed[i]
        else:
            n_slots = max(n_slots, n_levels)
            for i in range(len(rows)):
                table[np.uint64(column[rows[i]] * LANES + lane)] += packed[i]
    left = fill(table, 0)
    best = fill(scratch.scores, NO_CUT), left
    for slot in range(n_slots):
        left = left + load(table, slot * LANES)
        store(table, slot * LANES, fill(table, 0))
        best = _keep_better(best, left, fill(table, slot), weights)
    return best


@step
def score_features(ranks: Ranks, rows: Rows, mtry: int, weights: Weights, scratch: Scratch) -> None:
    """Fill `scratch.scores` and `scratch.cuts`. What a feature gets does not depend on `mtry`."""
    by_pairs, width = _suits_pairs(ranks, len(rows)), ranks.by_row.shape[1]
    # Reading every feature in order can cost less than picking out most of them.
    in_order = by_pairs and 2 * width <= 3 * (mtry + -mtry % LANES)
    cuts, n_cuts = scratch.tile, len(rows)
    if ranks.most_levels <= FEW_LEVELS:
        cuts, n_cuts = scratch.levels, ranks.most_levels - 1
    for first in range(0, width if in_order else mtry, LANES):
        if by_pairs:
            _fill_tile(ranks.by_row, rows, first, in_order, scratch)
            best = _cut_by_pairs(cuts, n_cuts, len(rows), weights, scratch)
        else:
            best = _cut_by_table(ranks, rows, first, mtry, weights, scratch)
        store(scratch.scores, first + width * in_order, best[0])
        store(scratch.cuts, first + width * in_order, best[1])
    for i in range(mtry * in_order):
        at = np.uint64(width + scratch.features[i])
        scratch.scores[i], scratch.cuts[i] = scratch.scores[at], scratch.cuts[at]


@step
def cut_rank(ranks: Ranks, rows: Rows, mtry: int, drawn: int, scratch: Scratch) -> int:
    """The highest rank that goes left at the best cut of `scratch.features[drawn]`."""
    feature, cut = scratch.features[drawn], scratch.cuts[drawn]
    column, n_levels = ranks.by_feature[feature], ranks.n_levels[feature]
    if not _suits_pairs(ranks, len(rows)) and _is_sparse(n_levels, len(rows), mtry, scratch):
        _close_gaps(column, n_levels, rows, scratch)
        for i in range(len(rows)):
            if scratch.slots[i] == cut:
                return np.int64(column[rows[i]])  # type: ignore[return-value]
    return np.int64(cut)  # type: ignore[return-value]
