"""The response below which a line counts as sensitive to a drug."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gridrun.arrays import Floats

# The published bandwidth.
LN_IC50_BANDWIDTH = 0.5
# The share of the resistant population that falls below the threshold.
QUANTILE = 0.05
# A boundary has under this share of the mode's density, and over this share of the mass below it.
MAX_DENSITY, MIN_MASS = 0.8, 0.05
POINTS_PER_BANDWIDTH = 50
# Beyond this many bandwidths a Gaussian kernel is below rounding error.
REACH = 9


def sensitivity_threshold(ln_ic50: ArrayLike, bandwidth: float = LN_IC50_BANDWIDTH) -> float:
    """A low quantile of the resistant population, after Knijnenburg et al. (2016).

    The resistant lines are taken to be normal around the mode of a kernel density. Their spread
    is the median distance to the mode of the values between it and a boundary: the nearest flat
    point below it, or else the nearest shoulder, or else the smallest value. The values are used
    as they are, without the paper's resampling from confidence intervals.

    Parameters
    ----------
    ln_ic50 : array of shape (n_lines,)
        One drug's responses. Missing and infinite values are left out.
    bandwidth : float
        The kernel's standard deviation, in the response's units. The default suits ln IC50.

    Returns
    -------
    float
        Lines strictly below it are sensitive: none if the values are all equal. NaN without values.
    """
    if not 0 < bandwidth < np.inf:
        raise ValueError(f"bandwidth is {bandwidth}, but should be a positive number.")
    values = np.asarray(ln_ic50, dtype=np.float64)
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0:
        return np.nan
    grid, (density, slope, curvature) = _density(values, bandwidth)
    peak = int(density.argmax())
    mode = grid[peak]
    mass = (density.cumsum() - density / 2) / density.sum()
    allowed = (density < MAX_DENSITY * density[peak]) & (mass > MIN_MASS)
    flat = np.diff(np.sign(slope)) != 0
    shoulder = np.diff(np.sign(curvature)) > 0
    boundary = values[0]
    for crossings in (flat, shoulder):
        found = np.flatnonzero((crossings & allowed[:-1])[:peak])
        if len(found):
            boundary = grid[found[-1]]
            break
    resistant = values[(values >= boundary) & (values <= mode)]
    spread = np.median(mode - resistant) if len(resistant) else 0.0
    return float(mode + ndtri(QUANTILE) * spread)


def _density(values: Floats, bandwidth: float) -> tuple[Floats, list[Floats]]:
    """A grid and, up to positive factors, the density and its first two derivatives on it."""
    reach = REACH * POINTS_PER_BANDWIDTH
    # Gaps that no kernel spans are shortened, so that a wild value does not stretch the grid.
    gaps = np.minimum(np.diff(values) / bandwidth * POINTS_PER_BANDWIDTH, 2 * reach)
    places = reach + np.concatenate([[0], gaps.cumsum()])
    points = np.arange(int(places[-1]) + reach + 2)
    # Each value is shared between the two points around it.
    below, upper_share = places.astype(np.intp), places % 1
    counts = np.bincount(below, 1 - upper_share, len(points))
    counts += np.bincount(below + 1, upper_share, len(points))
    z = np.arange(-reach, reach + 1) / POINTS_PER_BANDWIDTH
    bell = np.exp(-(z**2) / 2)
    curves = [
        np.convolve(counts, kernel, "same") for kernel in (bell, -z * bell, (z**2 - 1) * bell)
    ]
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, points)
    return values[nearest] + (points - places[nearest]) * bandwidth / POINTS_PER_BANDWIDTH, curves
