"""Estimate the responses that a screen lacks, from a line's features and its other drugs."""

import numpy as np
from scipy.special import softmax

from gridrun.arrays import Floats
from gridrun.learners.spectrum import Spectrum

# Ratios of noise to signal, for a kernel whose mean diagonal is 1.
NOISE_RATIOS = np.geomspace(0.03, 30, 13)
FACTORS, EM_STEPS = 20, 10
# In lines: how firmly loadings are held to zero, and a drug's own variance to its total.
PRIOR_LINES = 5


def noise_ratio(spectrum: Spectrum, y: Floats) -> float:
    """The posterior geometric mean of the ridge penalty, from the lines where `y` is not NaN."""
    belief = softmax(-spectrum.solve(y, NOISE_RATIOS).deviance / 2)
    return float(np.exp(belief @ np.log(NOISE_RATIOS)))


def ridge_fits(spectrum: Spectrum, Y: Floats) -> tuple[Floats, Floats]:
    """Each column's fitted values on all lines, and its leave-one-out errors (NaN where it is).

    The errors use the leverages of a complete column, so with gaps they are a little too small.
    """
    penalties = np.array([noise_ratio(spectrum, y) for y in Y.T])
    projected = spectrum.vectors * spectrum.values
    paths = [spectrum.solve(y, [penalty]) for y, penalty in zip(Y.T, penalties, strict=True)]
    fitted = projected @ np.vstack([path.weights for path in paths]).T
    fitted += np.concatenate([path.intercepts for path in paths])
    return fitted, (Y - fitted) / (1 - spectrum.leverages(penalties))


def complete(spectrum: Spectrum, Y: Floats) -> Floats:
    """`Y`, of shape (n_lines, n_drugs), with an estimate in place of each NaN.

    The estimate is the drug's ridge prediction, plus the error that the line's errors on other
    drugs lead one to expect. Where drugs are unrelated, refitting on it changes nothing.
    """
    missing = np.isnan(Y)
    if not missing.any():
        return Y
    fitted, errors = ridge_fits(spectrum, Y)
    scale = np.sqrt(np.nanmean(errors**2, axis=0))
    return np.where(missing, fitted + scale * common_part(errors / scale), Y)


def common_part(values: Floats) -> Floats:
    """What a factor analysis expects of each cell, for columns of variance 1 with NaN for gaps."""
    seen, filled = (~np.isnan(values)).astype(np.float64), np.nan_to_num(values)
    counts, squares = seen.sum(axis=0), (filled**2).sum(axis=0)
    rank = min(FACTORS, min(values.shape) - 1)
    # Start from probabilistic PCA.
    _, singular, axes = np.linalg.svd(filled / np.sqrt(counts), full_matrices=False)
    excess = singular[:rank] ** 2 - np.mean(singular[rank:] ** 2)
    loadings = axes[:rank].T * np.sqrt(np.maximum(excess, 0))
    explained, identity = (loadings**2).sum(axis=1) * counts, np.eye(rank)
    for _ in range(EM_STEPS):
        own_variance = (squares - explained + PRIOR_LINES) / (counts + PRIOR_LINES)
        weighted = loadings / own_variance[:, np.newaxis]
        spread = np.linalg.inv(identity + np.tensordot(seen, _outer(weighted, loadings), 1))
        scores = np.einsum("ijk,ik->ij", spread, filled @ weighted)
        moments = np.tensordot(seen.T, spread + _outer(scores, scores), 1)
        products = filled.T @ scores
        loadings = np.linalg.solve(moments + PRIOR_LINES * identity, products[..., np.newaxis])
        loadings = loadings[..., 0]
        explained = (loadings * products).sum(axis=1)
    return scores @ loadings.T


def _outer(left: Floats, right: Floats) -> Floats:
    """Row by row."""
    return left[:, :, np.newaxis] * right[:, np.newaxis]
