"""Coordinate descent for the elastic net, given the Gram matrix of standardised columns.

With G = Z'Z / n and c = Z'y / n, the objective is b'Gb / 2 - c'b + l1 |b|_1 + l2 |b|^2 / 2.
`slope` stands for c - Gb, each column's covariance with the residual. Sweeps leave it as
it was, and gather its change in `shift`, which is small enough for single precision.

Only `descend_path` and `solve_shifted` are called from Python, with writable C-ordered arrays,
so that each compiles once.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gridrun.arrays import Floats, Singles

Indices = NDArray[np.uint32]

_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_helper = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Single precision is trusted to shrink a violation by this factor, and then checked in double.
SINGLE_PRECISION_GAIN = 1e-4


@_helper
def _violation(coef: float, slope: float, l1: float, l2: float) -> float:
    """How far one coefficient is from its optimality (KKT) condition."""
    if coef == 0:
        return abs(slope) - l1
    return abs(slope - l2 * coef - (l1 if coef > 0 else -l1))


@_helper
def _sweep(
    gram: Singles,
    coef: Floats,
    slope: Floats,
    shift: Singles,
    l1: float,
    l2: float,
    order: Indices,
    seed: int,
) -> None:
    """Minimise over each coefficient that can move, once, in random order.

    A fixed order converges slowly when the columns share a strong factor, as genes do.
    """
    count = 0
    for j in range(len(coef)):
        order[count] = j
        count += (coef[j] != 0) | (abs(slope[j] + shift[j]) > l1)
    shrink = 1 / (1 + l2)
    for left in range(count, 0, -1):
        # A 32-bit linear congruential generator: cheap, and with no global state.
        seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
        drawn = (seed * left) >> 32
        at = order[drawn]
        order[drawn] = order[left - 1]
        target = coef[at] + slope[at] + shift[at]
        moved = (target - min(max(target, -l1), l1)) * shrink
        change = np.float32(moved - coef[at])
        coef[at] = moved
        for i in range(len(slope)):
            shift[i] -= change * gram[at, i]


@_helper
def _descend(
    gram: Singles, coef: Floats, slope: Floats, l1: float, l2: float, limit: float, budget: int
) -> int:
    """Sweep with Nesterov's momentum until no violation exceeds `limit`; count the sweeps."""
    k = len(coef)
    order = np.empty(k, np.uint32)
    last_coef = np.empty(k, np.float64)
    shift, last_shift = np.empty(k, np.float32), np.empty(k, np.float32)
    for j in range(k):
        last_coef[j], shift[j], last_shift[j] = coef[j], 0, 0
    sweeps = streak = 0
    while sweeps < budget:
        sweeps += 1
        _sweep(gram, coef, slope, shift, l1, l2, order, budget - sweeps)
        unsettled, rise = 0, 0.0
        for j in range(k):
            new, old = coef[j], last_coef[j]
            unsettled += _violation(new, slope[j] + shift[j], l1, l2) > limit
            rise += (new - old) * ((l2 * (new + old) - shift[j] - last_shift[j]) / 2 - slope[j])
            rise += l1 * (abs(new) - abs(old))
        if unsettled == 0:
            break
        # Momentum restarts when the objective rises, and builds slowly as the sweeps are noisy.
        streak = 0 if rise > 0 else streak + 1
        momentum = streak / (streak + 7)
        for j in range(k):
            # The slope is linear in the coefficients, so it is carried along for free.
            new, new_shift = coef[j], shift[j]
            coef[j] += momentum * (new - last_coef[j])
            shift[j] += np.float32(momentum) * (new_shift - last_shift[j])
            last_coef[j], last_shift[j] = new, new_shift
    return sweeps


@_kernel
def descend_path(
    gram: Floats,
    single_gram: Singles,
    covariance: Floats,
    coef: Floats,
    steps: Floats,
    max_sweeps: int,
    path: Floats,
) -> int:
    """Solve for each row (l1, l2, limit) of `steps` in turn, starting from `coef`.

    Sweeps read `single_gram`, which is half the size and so stays in cache; convergence is judged
    on `gram`. Writes the solutions to the rows of `path`, and returns how many did not converge.
    """
    k = len(coef)
    slope = np.empty(k, np.float64)
    failures = 0
    stale = True
    for step in range(len(steps)):
        l1, l2, limit = steps[step, 0], steps[step, 1], steps[step, 2]
        budget = max_sweeps
        while True:
            if stale:
                for i in range(k):
                    slope[i] = covariance[i]
                for j in range(k):
                    weight = coef[j]
                    if weight != 0:
                        for i in range(k):
                            slope[i] -= weight * gram[j, i]
            worst = 0.0
            for j in range(k):
                worst = max(worst, _violation(coef[j], slope[j], l1, l2))
            stale = worst > limit and budget > 0
            if not stale:
                break
            aim = max(0.95 * limit, SINGLE_PRECISION_GAIN * worst)
            budget -= _descend(single_gram, coef, slope, l1, l2, aim, budget)
        failures += worst > limit
        for j in range(k):
            path[step, j] = coef[j]
    return failures


@_kernel
def solve_shifted(diagonal: Floats, beside: Floats, shifts: Floats, sides: Floats) -> None:
    """Overwrite each row of `sides` with (T + shift I)^-1 row, for a symmetric tridiagonal T."""
    size = len(diagonal)
    pivots = np.empty(size, np.float64)
    for row in range(len(shifts)):
        pivots[0] = diagonal[0] + shifts[row]
        for i in range(1, size):
            factor = beside[i - 1] / pivots[i - 1]
            pivots[i] = diagonal[i] + shifts[row] - factor * beside[i - 1]
            sides[row, i] -= factor * sides[row, i - 1]
        sides[row, size - 1] /= pivots[size - 1]
        for i in range(size - 2, -1, -1):
            sides[row, i] = (sides[row, i] - beside[i] * sides[row, i + 1]) / pivots[i]
