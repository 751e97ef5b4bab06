"""A tree's random draws, which follow from the seed, the tree's number and a node's path.

So a tree is the same whenever it is grown, and whichever of its subtrees are skipped.
"""

from typing import Any

import numpy as np

from gridrun.learners.forest_split import Ints, Scratch, step

# What a node draws random numbers for. Its features take the numbers from _FEATURES on.
_LEFT, _RIGHT, _FEATURES = range(3)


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
    return np.int64(_random(key, 0))


@step
def draw_features(key: Any, mtry: int, scratch: Scratch) -> None:
    """The start of a Fisher-Yates shuffle, so that a smaller `mtry` draws the first of these."""
    pool, features = scratch.counting, scratch.features
    for i in range(mtry):
        at = np.uint64(i) + _random_below(key, _FEATURES + i, len(pool) - i)
        features[i] = pool[at]
        pool[at] = pool[i]
    for i in range(mtry):
        pool[features[i]] = features[i]


@step
def child_keys(key: Any) -> tuple[Any, Any]:
    return np.int64(_random(key, _LEFT)), np.int64(_random(key, _RIGHT))
