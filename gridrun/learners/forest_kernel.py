"""Grow regression trees on bootstrap samples, and predict with them.

A node draws its features one by one, and the first with the best score wins. Trees that differ only
in `mtry` therefore have the same node until a feature that only some of them drew wins it. They are
grown as one until then, which saves about half of the work for a grid of values.
"""

import inspect
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gridrun.arrays import Floats
from gridrun.learners import forest_draws, forest_lanes, forest_rows, forest_split
from gridrun.learners.forest_draws import child_keys, draw_bootstrap, draw_features
from gridrun.learners.forest_rows import copy_rows, partition, summarise, threshold_at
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


Nodes = NDArray[np.void]


class Rules(NamedTuple):
    """How trees grow. Sizes count bootstrap duplicates."""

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


class _Task(NamedTuple):
    """A node that waits to be grown, for the trees of `mtrys[low:high]`.

    Its rows are `rows[low, start:stop]` and `held[low, held_start:held_stop]`.
    """

    node: int
    depth: int
    key: int
    low: int
    high: int
    start: int
    stop: int
    held_start: int
    held_stop: int


class _Job(NamedTuple):
    """The trees to grow at once, their working memory, and where the results go."""

    rules: Rules
    mtrys: Ints  # ascending
    rows: Rows  # (n_mtrys, n_rows): the distinct rows drawn, grouped by node
    held: Rows  # (n_mtrys, n_held)
    pending: Ints  # a stack of tasks
    moments: Floats
    gains: Floats
    whole: bool  # Whole trees are kept, for one mtry. Others grow only where held-out rows go.


class Grower:
    """Grows trees on one set of rows, whose features are ranked once."""

    def __init__(self, X: Floats, y: Floats, X_held: Floats | None = None) -> None:
        self._scratch = new_scratch(*X.shape)
        self._sample = _Sample(
            X=_read_only(X),
            y=_read_only(y),
            X_held=_read_only(X[:0] if X_held is None else X_held),
            ranks=rank_features(X),
            counts=np.zeros(len(X), np.int64),
        )

    def grow(self, rules: Rules, mtry: int, n_trees: int) -> tuple[Trees, Floats]:
        """Whole trees, and each feature's total drop in squared error."""
        n_rows = len(self._sample.y)
        job = self._job(rules, [mtry], np.zeros((1, 2, 0)), whole=True)
        at_once = min(n_trees, max(1, _NODES_AT_ONCE // (2 * n_rows)))
        room = np.empty(at_once * 2 * n_rows, NODE)
        sizes, batches = np.zeros(n_trees, np.int64), []
        for first in range(0, n_trees, at_once):
            batch = Trees(room, sizes[first : first + at_once])
            _grow(self._sample, self._scratch, job, first, batch)
            batches.append(room[: batch.sizes.sum()].copy())
        return Trees(np.concatenate(batches), sizes), job.gains

    def add_predictions(
        self, rules: Rules, mtrys: Sequence[int], trees: range, moments: Floats
    ) -> None:
        """Grow the numbered trees for each of `mtrys`, which ascend, to predict the held-out rows.

        `moments`, of shape (n_mtrys, 2, n_held), gains the sum of their predictions, and the sum of
        the predictions' squared distances from `y[0]`.
        """
        job = self._job(rules, mtrys, moments, whole=False)
        unkept = Trees(np.empty(0, NODE), np.zeros(len(trees), np.int64))
        _grow(self._sample, self._scratch, job, trees.start, unkept)

    def _job(self, rules: Rules, mtrys: Sequence[int], moments: Floats, whole: bool) -> _Job:
        n_rows, n_features = self._sample.X.shape
        return _Job(
            rules,
            np.array(mtrys, np.int64),
            rows=np.zeros((len(mtrys), n_rows), np.uint32),
            held=np.tile(np.arange(moments.shape[2], dtype=np.uint32), (len(mtrys), 1)),
            pending=np.empty((len(mtrys) * n_rows + 1, len(_Task._fields)), np.int64),
            moments=moments,
            gains=np.zeros(n_features),
            whole=whole,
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
    inlined = "".join(
        map(inspect.getsource, (forest_draws, forest_lanes, forest_rows, forest_split))
    )
    function.__qualname__ += f"_{zlib.crc32(inlined.encode()):08x}"
    return njit(cache=True, nogil=True, **KERNEL_OPTIONS)(function)


@step
def _first_best(scores: Any, mtry: int) -> int:
    """The draw with the highest score, or `LEAF` when none can be cut. Small nodes have ties."""
    winner, highest = LEAF, scores.dtype.type(NO_CUT)
    for i in range(mtry):
        winner = i if scores[i] > highest else winner
        highest = max(highest, scores[i])
    return winner


@step
def _push(pending: Ints, n_pending: int, task: _Task, wanted: bool) -> int:
    for field in range(len(task)):
        pending[np.uint64(n_pending), field] = task[field]
    return n_pending + wanted


@step
def _read_task(row: Ints) -> _Task:
    return _Task(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@step
def _score_node(
    sample: _Sample, scratch: Scratch, job: _Job, task: _Task
) -> tuple[float, int, float]:
    """A node's mean, the number of features scored, and the squared error in a unit of score."""
    rules, rows = job.rules, job.rows[task.low, task.start : task.stop]
    count, mean, reach = summarise(rows, sample.counts, sample.y)
    too_small = count < rules.min_samples_split or count // 2 < rules.min_samples_leaf
    if too_small or not reach > 0 or task.depth >= rules.max_depth:
        return mean, 0, 0.0
    bits = 1
    while count >> bits:
        bits += 1
    weights, mtry = Weights(count, rules.min_samples_leaf, bits), job.mtrys[task.high - 1]
    unit = pack_responses(scratch.packed, rows, sample.counts, sample.y, mean, reach, weights)
    draw_features(task.key, mtry, scratch)
    score_features(sample.ranks, rows, mtry, weights, scratch)
    return mean, mtry, count * unit * unit


@step
def _add_leaf(job: _Job, task: _Task, high: int, value: float, origin: float) -> None:
    held = job.held[task.low, task.held_start : task.held_stop]
    for tree in range(task.low, high):
        for i in range(len(held)):
            job.moments[np.uint64(tree), 0, held[i]] += value
            job.moments[np.uint64(tree), 1, held[i]] += (value - origin) * (value - origin)


@step
def _split(
    sample: _Sample, job: _Job, task: _Task, low: int, high: int, feature: int, cut: int, node: int
) -> tuple[float, _Task, _Task]:
    """Split a node for `mtrys[low:high]`. The children get the numbers from `node` on."""
    own, own_held = slice(task.start, task.stop), slice(task.held_start, task.held_stop)
    rows, held = job.rows[low, own], job.held[low, own_held]
    if low > task.low:
        # These trees part from the others here.
        copy_rows(job.rows[task.low, own], rows)
        copy_rows(job.held[task.low, own_held], held)
    ranks = sample.ranks.by_feature[feature]
    threshold = threshold_at(rows, ranks, cut, sample.X[:, feature])
    middle = task.start + partition(rows, ranks, cut)
    held_middle = task.held_start + partition(held, sample.X_held[:, feature], threshold)
    depth = task.depth + 1
    left_key, right_key = child_keys(task.key)
    return (
        threshold,
        _Task(node, depth, left_key, low, high, task.start, middle, task.held_start, held_middle),
        _Task(
            node + 1, depth, right_key, low, high, middle, task.stop, held_middle, task.held_stop
        ),
    )


@step
def _grow_tree(sample: _Sample, scratch: Scratch, job: _Job, root: _Task, nodes: Nodes) -> int:
    """Grow one tree for each mtry, depth first, and count the nodes."""
    pending, mtrys = job.pending, job.mtrys
    n_nodes = n_pending = _push(pending, 0, root, True)
    while n_pending:
        n_pending -= 1
        task = _read_task(pending[np.uint64(n_pending)])
        mean, n_scored, gain_per_score = _score_node(sample, scratch, job, task)
        rows, high = job.rows[task.low, task.start : task.stop], task.high
        # From the largest mtry down, take together the trees that drew the same winner.
        while high > task.low:
            winner = _first_best(scratch.scores, min(mtrys[high - 1], n_scored))
            if winner == LEAF:
                _add_leaf(job, task, high, mean, sample.y[0])
                if job.whole:
                    _keep(nodes[task.node], LEAF, mean, 0)
                break
            low = high - 1
            while low > task.low and mtrys[low - 1] > winner:
                low -= 1
            feature = scratch.features[winner]
            cut = cut_rank(sample.ranks, rows, n_scored, winner, scratch)
            threshold, left, right = _split(sample, job, task, low, high, feature, cut, n_nodes)
            if job.whole:
                _keep(nodes[task.node], feature, threshold, n_nodes)
                job.gains[feature] += scratch.scores[winner] * gain_per_score
            for child in (right, left):
                wanted = job.whole | (child.held_start < child.held_stop)
                n_pending = _push(pending, n_pending, child, wanted)
            n_nodes, high = n_nodes + 2, low
    return n_nodes


@step
def _keep(node: Any, feature: int, value: float, left: int) -> None:
    node.feature, node.value, node.left = feature, value, left


@_kernel
def _grow(sample: _Sample, scratch: Scratch, job: _Job, first: int, trees: Trees) -> None:
    """Grow trees from number `first` on."""
    n_kept = 0
    for tree in range(len(trees.sizes)):
        key = draw_bootstrap(job.rules.seed, first + tree, sample.counts)
        n_drawn = 0
        for row in range(len(sample.counts)):
            job.rows[0, n_drawn] = row
            n_drawn += sample.counts[row] > 0
        root = _Task(0, 0, key, 0, len(job.mtrys), 0, n_drawn, 0, job.held.shape[1])
        trees.sizes[tree] = _grow_tree(sample, scratch, job, root, trees.nodes[n_kept:])
        n_kept += trees.sizes[tree] * job.whole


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
