"""The leading components of a few rows of a matrix, without centring.

`genes` is (n_genes, n_lines), and `members` picks its rows. Small sets are decomposed whole.
Large ones use Lanczos iterations, which read the rows in place a few dozen times. These count an
exactly repeated eigenvalue once; its components are arbitrary in any case.
"""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import DTypeLike
from scipy.linalg.lapack import dstev, dsyev

from gridrun.arrays import Floats, Indices

# Up to this many genes, a full decomposition is the faster.
SMALL = 32
# Lanczos residuals, relative to the largest eigenvalue. A value's error is about the square.
VALUE_TOLERANCE = 1e-7
VECTOR_TOLERANCE = 1e-12
STEPS_PER_CHECK = 4
# Single precision moves a leading eigenvalue by about 1e-7 of itself.
SINGLE_PRECISION_MARGIN = 1e-4
CACHE_LINE_BYTES = 64


def aligned(n_rows: int, n_lines: int, dtype: DTypeLike = np.float64) -> Floats:
    """An unfilled matrix that starts on a cache line, so that vector loads do not straddle two."""
    buffer = np.empty(
        n_rows * n_lines * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, dtype=np.uint8
    )
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start - CACHE_LINE_BYTES].view(dtype).reshape(n_rows, n_lines)


def leading_variances(genes: Floats, members: Indices, count: int) -> Floats:
    """At least `count` of the largest eigenvalues of the rows' Gram matrix, or all that exist."""
    if len(members) > SMALL:
        return _lanczos(genes, members, count, VALUE_TOLERANCE)[0]
    rows = genes[members]
    return dsyev(rows @ rows.T, compute_v=False)[0][::-1]


def variance_bound(rounded: Floats, members: Indices) -> float:
    """Just above the largest eigenvalue, from single-precision rows, which take half the time."""
    return _lanczos(rounded, members, 1, VALUE_TOLERANCE)[0][0] * (1 + SINGLE_PRECISION_MARGIN)


def leading_component(genes: Floats, members: Indices) -> tuple[float, Floats]:
    """The largest eigenvalue and its unit loadings, which are zero if the rows are."""
    rows = genes[members]
    if len(members) > SMALL:
        values, direction = _lanczos(genes, members, 1, VECTOR_TOLERANCE)
        loadings = rows @ direction
        return values[0], loadings / (np.linalg.norm(loadings) or 1)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return values[-1], vectors[:, -1]


def _lanczos(
    genes: Floats, members: Indices, count: int, tolerance: float
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues, and the first one's direction among the lines."""
    n_lines = genes.shape[1]
    limit = min(len(members) + 1, n_lines)
    basis = aligned(limit + 1, n_lines, genes.dtype)
    basis[0] = _start(n_lines)
    diagonal, beside = np.empty(limit), np.empty(limit)
    size = 0
    while True:
        stop = min(max(size + STEPS_PER_CHECK, count + 4 * STEPS_PER_CHECK), limit)
        size = _extend(genes, members, basis, diagonal, beside, size, stop)
        values, vectors, _ = dstev(diagonal[:size], beside[: max(size - 1, 1)])
        residual = beside[size - 1] * np.abs(vectors[-1, -count:]).max()
        if size == limit or residual <= tolerance * abs(values[-1]):
            return values[::-1][:count], vectors[:, -1] @ basis[:size]


@cache
def _start(n_lines: int) -> Floats:
    """A fixed unit vector with no pattern that data could share."""
    vector = np.random.default_rng(0).normal(size=n_lines)
    return vector / np.linalg.norm(vector)


@njit(cache=True, fastmath=True, error_model="numpy")
def _extend(
    genes: Floats,
    members: Indices,
    basis: Floats,
    diagonal: Floats,
    beside: Floats,
    start: int,
    stop: int,
) -> int:
    """Grow the basis to `stop` vectors, or until it spans all that it can. Returns its size."""
    earlier = np.arange(stop)
    rounding = 10 * np.finfo(genes.dtype).eps
    for step in range(start, stop):
        current, following = basis[step], basis[step + 1]
        for line in range(len(following)):
            following[line] = 0.0
        _add_projections(following, 1.0, current, genes, members)
        diagonal[step] = _dot(following, current)
        # One pass leaves rounding error along the basis, which would bring false eigenvalues.
        for _ in range(2):
            _add_projections(following, -1.0, following, basis, earlier[: step + 1])
        beside[step] = np.sqrt(_dot(following, following))
        if beside[step] <= rounding * diagonal[0]:
            beside[step] = 0.0
            return step + 1
        scale = genes.dtype.type(1 / beside[step])
        for line in range(len(following)):
            following[line] *= scale
    return stop


@njit(cache=True, fastmath=True)
def _add_projections(
    target: Floats, sign: float, vector: Floats, matrix: Floats, rows: Indices
) -> None:
    """Add sign * (row . vector) * row for each row, four at a time to save loads and stores."""
    last, real = len(rows) - 1, matrix.dtype.type
    for i in range(0, len(rows), 4):
        a, b = matrix[rows[i]], matrix[rows[min(i + 1, last)]]
        c, d = matrix[rows[min(i + 2, last)]], matrix[rows[min(i + 3, last)]]
        on_a = on_b = on_c = on_d = real(0)
        for line in range(len(vector)):
            on_a += a[line] * vector[line]
            on_b += b[line] * vector[line]
            on_c += c[line] * vector[line]
            on_d += d[line] * vector[line]
        # Past the end, the last row stands in with no weight.
        on_a, on_b = real(on_a * sign), real(on_b * sign * (i + 1 <= last))
        on_c, on_d = real(on_c * sign * (i + 2 <= last)), real(on_d * sign * (i + 3 <= last))
        for line in range(len(target)):
            target[line] += on_a * a[line] + on_b * b[line] + on_c * c[line] + on_d * d[line]


@njit(cache=True, fastmath=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total
