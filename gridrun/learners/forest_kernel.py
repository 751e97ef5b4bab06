"""Grow regression trees on bootstrap samples, and predict with them.

A node's random draws follow from the seed, the tree's number and the node's path from the root.
So a tree is the same whenever it is grown, and whichever of its subtrees are skipped.
"""

import inspect
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gridrun.learners import forest_split, lanes
from gridrun.learners.base import Floats
from gridrun.learners.forest_split import (
    KERNEL_OPTIONS,
    NO_CUT,
    Ints,
    Ranks,
    Rows,
    Scratch,
    Weights,
    cut_rank,
    new_scratch,
    pack_responses,
    rank_features,
    score_features,
    step,
)

# `value` is a leaf's prediction or a split's threshold. The right child follows the left.
NODE = np.dtype([("value", np.float64), ("feature", np.int32), ("left", np.int32)])
LEAF = -1
_NODES_AT_ONCE = 2**20

# A node that waits to be grown, with its stretches of the fitting and the held-out rows.
_PENDING = np.dtype(
    [(name, np.int64) for name in ("node", "depth", "start", "stop", "held_start", "held_stop")]
    + [("key", np.uint64)]
)
# What a node draws random numbers for. Its features take the numbers from _FEATURES on.
_LEFT, _RIGHT, _TIE, _FEATURES = range(4)

Nodes = NDArray[np.void]


class Rules(NamedTuple):
    """How trees grow. Sizes count bootstrap duplicates."""

    mtry: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    seed: int


class Trees(NamedTuple):
    """Whole trees. A node's `left` counts from its tree's root."""

    nodes: Nodes
    sizes: Ints


class _Sample(NamedTuple):
    X: Floats
    y: Floats
    X_held: Floats
    ranks: Ranks
    counts: Ints  # how often the tree's bootstrap drew each row
    rows: Rows  # the distinct rows drawn, grouped by node
    held: Rows
    taken: NDArray[np.bool_]  # for each feature; False between nodes
    tied: Ints
    pending: NDArray[np.void]


class Grower:
    """Grows trees on one set of rows, whose features are ranked once."""

    def __init__(self, X: Floats, y: Floats, X_held: Floats | None = None) -> None:
        n_rows, n_features = X.shape
        X_held = X[:0] if X_held is None else X_held
        self._scratch = new_scratch(n_rows, n_features)
        self._sample = _Sample(
            X=_read_only(X),
            y=_read_only(y),
            X_held=_read_only(X_held),
            ranks=rank_features(X),
            counts=np.zeros(n_rows, np.int64),
            rows=np.zeros(n_rows, np.uint32),
            held=np.arange(len(X_held), dtype=np.uint32),
            taken=np.zeros(n_features, np.bool_),
            tied=np.zeros(n_features, np.int64),
            pending=np.zeros(n_rows + 1, _PENDING),
        )

    def grow(self, rules: Rules, n_trees: int) -> tuple[Trees, Floats]:
        """Whole trees, and each feature's total drop in squared error."""
        n_rows, n_features = self._sample.X.shape
        at_once = min(n_trees, max(1, _NODES_AT_ONCE // (2 * n_rows)))
        room = np.empty(at_once * 2 * n_rows, NODE)
        sizes, gains, batches = np.zeros(n_trees, np.int64), np.zeros(n_features), []
        for first in range(0, n_trees, at_once):
            batch = Trees(room, sizes[first : first + at_once])
            _grow(self._sample, self._scratch, rules, first, batch, gains, np.zeros((2, 0)), True)
            batches.append(room[: batch.sizes.sum()].copy())
        return Trees(np.concatenate(batches), sizes), gains

    def add_predictions(self, rules: Rules, first: int, stop: int, moments: Floats) -> None:
        """Grow trees `first` to `stop - 1` only where held-out rows go.

        `moments`, of shape (2, n_held), gains the sum of their predictions, and the sum of the
        predictions' squared distances from `y[0]`.
        """
        n_rows, n_features = self._sample.X.shape
        trees = Trees(np.empty(2 * n_rows, NODE), np.zeros(stop - first, np.int64))
        _grow(
            self._sample, self._scratch, rules, first, trees, np.zeros(n_features), moments, False
        )


def _read_only(array: NDArray[Any], dtype: Any = np.float64) -> NDArray[Any]:
    """One array type for Numba, which compiles anew for writable and for strided arrays."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


def _kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, and cache under a name that follows the code inlined from elsewhere.

    Numba itself notices changes to this file only, and stale code could write out of bounds.
    """
    inlined = inspect.getsource(forest_split) + inspect.getsource(lanes)
    function.__qualname__ += f"_{zlib.crc32(inlined.encode()):08x}"
    return njit(cache=True, nogil=True, **KERNEL_OPTIONS)(function)


@step
def _random(key: Any, number: int) -> Any:
    """Output `number` of the SplitMix64 stream that starts at `key`."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@step
def _random_below(key: Any, number: int, bound: int) -> Any:
    return ((_random(key, number) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)


@step
def draw_bootstrap(seed: int, tree: int, counts: Ints) -> Any:
    """Count how often a tree draws each row, and return the key of its root."""
    key = _random(seed, tree)
    for row in range(len(counts)):
        counts[row] = 0
    for draw in range(len(counts)):
        counts[_random_below(key, draw + 1, len(counts))] += 1
    return _random(key, 0)


@step
def _draw_features(key: Any, mtry: int, taken: NDArray[np.bool_], features: Ints) -> None:
    """Floyd's sampling without replacement. With every feature drawn, they come in order."""
    for i in range(mtry):
        newest = np.uint64(len(taken) - mtry + i)
        drawn = _random_below(key, _FEATURES + i, len(taken) - mtry + i + 1)
        # Arithmetic, as a branch here could not be predicted.
        feature = drawn + (newest - drawn) * np.uint64(taken[drawn])
        taken[feature] = True
        features[i] = feature
    for i in range(mtry):
        taken[np.uint64(features[i])] = False


@step
def _draw_winner(key: Any, mtry: int, scores: Floats, highest: float, tied: Ints) -> int:
    """One of the drawn features with the highest score: in small nodes there are many."""
    n_tied = 0
    for i in range(mtry):
        tied[np.uint64(n_tied)] = i
        n_tied += scores[i] == highest
    return tied[_random_below(key, _TIE, n_tied)]


@step
def _summarise(rows: Rows, counts: Ints, y: Floats) -> tuple[int, float, float]:
    """A node's count, and the mean and the range of its responses."""
    origin = low = high = y[rows[0]]
    count, total = 0, 0.0
    for i in range(len(rows)):
        row = rows[i]
        count += counts[row]
        total += counts[row] * (y[row] - origin)
        low, high = min(low, y[row]), max(high, y[row])
    return count, origin + total / count, high - low


@step
def _partition(rows: Rows, column: Any, limit: Any) -> int:
    """Move the rows whose value is at most `limit` to the front, and count them."""
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i] = rows[np.uint64(n_left)]
        rows[np.uint64(n_left)] = row
        n_left += column[row] <= limit
    return n_left


@step
def _threshold(rows: Rows, ranks: Any, cut: int, values: Floats) -> float:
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
def _settle(
    sample: _Sample, scratch: Scratch, rules: Rules, rows: Rows, task: Any, gains: Floats
) -> tuple[int, float, int]:
    """A node's feature, threshold and number of left rows, or `LEAF` and its prediction."""
    count, mean, span = _summarise(rows, sample.counts, sample.y)
    too_small = count < rules.min_samples_split or count // 2 < rules.min_samples_leaf
    if too_small or span == 0 or task.depth >= rules.max_depth:
        return LEAF, mean, 0
    bits = 1
    while count >> bits:
        bits += 1
    weights = Weights(count, rules.min_samples_leaf, bits)
    unit = pack_responses(scratch.packed, rows, sample.counts, sample.y, mean, span, weights)
    _draw_features(task.key, rules.mtry, sample.taken, scratch.features)
    highest = score_features(sample.ranks, rows, rules.mtry, weights, scratch)
    if highest == NO_CUT:
        return LEAF, mean, 0
    winner = _draw_winner(task.key, rules.mtry, scratch.scores, highest, sample.tied)
    feature, cut = (
        scratch.features[winner],
        cut_rank(sample.ranks, rows, rules.mtry, winner, scratch),
    )
    gains[feature] += highest * count * unit * unit
    ranks = sample.ranks.by_feature[feature]
    threshold = _threshold(rows, ranks, cut, sample.X[:, feature])
    return feature, threshold, _partition(rows, ranks, cut)


@step
def _assign(task: Any, node: int, depth: int, key: Any, stretches: tuple[int, ...]) -> None:
    task.node, task.depth, task.key = node, depth, key
    task.start, task.stop, task.held_start, task.held_stop = stretches


@_kernel
def _grow(
    sample: _Sample,
    scratch: Scratch,
    rules: Rules,
    first: int,
    trees: Trees,
    gains: Floats,
    moments: Floats,
    whole: bool,
) -> None:
    """Grow trees from number `first` on, depth first. Only whole trees are kept."""
    pending, root = sample.pending, 0
    for tree in range(len(trees.sizes)):
        key = draw_bootstrap(rules.seed, first + tree, sample.counts)
        n_drawn = 0
        for row in range(len(sample.counts)):
            sample.rows[n_drawn] = row
            n_drawn += sample.counts[row] > 0
        _assign(pending[0], 0, 0, key, (0, n_drawn, 0, len(sample.held)))
        n_pending = n_nodes = 1
        while n_pending:
            n_pending -= 1
            task = pending[n_pending]
            start, stop, held_start, held_stop = (
                task.start,
                task.stop,
                task.held_start,
                task.held_stop,
            )
            rows, held = sample.rows[start:stop], sample.held[held_start:held_stop]
            feature, value, n_left = _settle(sample, scratch, rules, rows, task, gains)
            node = trees.nodes[root + task.node]
            node.feature, node.value, node.left = feature, value, n_nodes
            if feature == LEAF:
                for i in range(len(held)):
                    moments[0, held[i]] += value
                    moments[1, held[i]] += (value - sample.y[0]) * (value - sample.y[0])
                continue
            middle = start + n_left
            held_middle = held_start + _partition(held, sample.X_held[:, feature], value)
            depth, key = task.depth + 1, task.key
            right = (middle, stop, held_middle, held_stop)
            _assign(pending[n_pending], n_nodes + 1, depth, _random(key, _RIGHT), right)
            n_pending += whole | (held_middle < held_stop)
            left = (start, middle, held_start, held_middle)
            _assign(pending[n_pending], n_nodes, depth, _random(key, _LEFT), left)
            n_pending += whole | (held_start < held_middle)
            n_nodes += 2
        trees.sizes[tree] = n_nodes
        root += n_nodes * whole


def predict(trees: Trees, X: Floats) -> Floats:
    """The mean of the trees' predictions for each row of `X`."""
    totals = np.zeros(len(X))
    _add_leaves(
        _read_only(trees.nodes, NODE), _read_only(trees.sizes, np.int64), _read_only(X), totals
    )
    return totals / len(trees.sizes)


@_kernel
def _add_leaves(nodes: Nodes, sizes: Ints, X: Floats, totals: Floats) -> None:
    root = 0
    for tree in range(len(sizes)):
        for row in range(len(X)):
            node = nodes[root]
            while node.feature != LEAF:
                node = nodes[root + node.left + (X[row, node.feature] > node.value)]
            totals[row] += node.value
        root += sizes[tree]
