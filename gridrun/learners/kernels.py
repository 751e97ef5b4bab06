"""Similarities between cell lines. Rows are any lines, and columns the fitting lines."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridrun.arrays import Floats
from gridrun.reducers.base import centre, inverse_scales
from gridrun.reducers.submatrix import Submatrix


class Products(NamedTuple):
    """Inner products, with the squared lengths of the rows' lines and of the columns'."""

    inner: Floats
    row_squares: Floats
    column_squares: Floats

    @classmethod
    def of(cls, lines: Floats, fitting: Floats) -> "Products":
        return cls(lines @ fitting.T, _squares(lines), _squares(fitting))

    def gaussian(self, rate: float) -> Floats:
        """exp(-rate * squared distance)."""
        exponent = self.inner * (2 * rate)
        exponent -= rate * self.row_squares[:, np.newaxis]
        exponent -= rate * self.column_squares
        return np.exp(exponent, out=exponent)


class Standardised:
    """The fitting lines with each feature at mean 0 and variance 1, read block by block.

    With `weights`, those are the features' variances. It keeps a reference to the fitting data.

    Attributes
    ----------
    mean, inverse_scale : ndarray of shape (n_features,)
        `inverse_scale` is 0 for a constant feature.
    """

    def __init__(self, fitting: Submatrix, weights: Floats | float = 1.0) -> None:
        self.fitting = fitting
        n_lines, n_features = fitting.shape
        self.mean, self.inverse_scale = np.empty(n_features), np.zeros(n_features)
        for span, block in fitting.blocks():
            self.mean[span], squares = centre(block)
            self.inverse_scale[span] = inverse_scales(squares / n_lines)
        self.inverse_scale *= np.sqrt(weights)

    def take(self, X: Submatrix) -> Floats:
        return np.hstack(list(self.blocks(X)))

    def products(self, X: Submatrix) -> Products:
        n_rows, n_columns = X.shape[0], self.fitting.shape[0]
        total = Products(np.zeros((n_rows, n_columns)), np.zeros(n_rows), np.zeros(n_columns))
        others = self.blocks(X)
        for block in self.blocks(self.fitting):
            # NumPy halves the work when both factors are one array.
            lines = block if X is self.fitting else next(others)
            for running, part in zip(total, Products.of(lines, block), strict=True):
                running += part
        return total

    def blocks(self, X: Submatrix) -> Iterator[Floats]:
        for span, block in X.blocks():
            block -= self.mean[span]
            block *= self.inverse_scale[span]
            yield block


def centred(kernel: Floats, column_means: Floats) -> Floats:
    """As if the fitting lines had mean 0 in the kernel's space, given their own kernel's means."""
    shifted = kernel - column_means
    return shifted - shifted.mean(axis=1, keepdims=True)


def _squares(lines: Floats) -> Floats:
    return np.einsum("ij,ij->i", lines, lines)
