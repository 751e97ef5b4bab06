"""Kernel models of general and drug-specific sensitivity, which learn from all drugs together.

The constants were chosen on one split of GDSC2; docs/accuracy.md gives the errors on others.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrun.arrays import Flags, Floats
from gridrun.errors import CannotExist
from gridrun.learners.base import Learner, column_types, validate_screen
from gridrun.learners.completion import complete, noise_ratio, ridge_fits
from gridrun.learners.relevance import (
    BroadKernel,
    FocusedKernel,
    squared_correlations,
    whitening,
)
from gridrun.learners.space import Problem, Space
from gridrun.learners.spectrum import Spectrum
from gridrun.options import Count, NonNegative, check_options

MIN_LINES = 3
# Each kernel's weight in the sum, and the gamma of the Gaussian ones.
GENERAL_BROAD, GENERAL_FOCUSED, GENERAL_GAMMA = 0.85, 0.2, 1.5
SPECIFIC_BROAD, SPECIFIC_POOLED, SPECIFIC_FOCUSED, SPECIFIC_GAMMA = 0.25, 1.2, 0.3, 0.5
# A line's general sensitivity counts as no more than this many deviations from its prediction.
OUTLIER_LIMIT = 2
# Relevance is pooled over this many patterns of the drugs' specific responses.
PATTERNS = 40
WHITENING_NOISE = 3
# A pattern of standardised responses with less variance is rounding error.
LEAST_VARIANCE = 1e-12


class _Process(NamedTuple):
    """A Gaussian process's mean, on the sum of a kernel that is given and a focused one."""

    focused: FocusedKernel
    weight: float
    dual: Floats
    intercept: float

    @classmethod
    def fit(
        cls,
        X: Floats,
        given: Floats,
        focused: FocusedKernel,
        weight: float,
        y: Floats,
        noise: float,
    ) -> "_Process":
        measured = np.flatnonzero(~np.isnan(y))
        system = (given + weight * focused(X))[measured].take(measured, axis=1)
        system.flat[:: len(measured) + 1] += noise
        # Its transpose is the same matrix, in the order that LAPACK need not copy.
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        sides = np.column_stack([y[measured], np.ones(len(measured))])
        of_response, of_ones = cho_solve(factor, sides, check_finite=False).T
        intercept, dual = of_response.sum() / of_ones.sum(), np.zeros(len(y))
        dual[measured] = of_response - intercept * of_ones
        return cls(focused, weight, dual, intercept)

    def predict(self, X: Floats, given: Floats) -> Floats:
        return (given + self.weight * self.focused(X)) @ self.dual + self.intercept


class _Screen(NamedTuple):
    """The fitting lines as both stages see them. `responses` are complete and centred."""

    X: Floats
    broad: Floats
    spectrum: Spectrum
    responses: Floats
    missing: Flags


class _General:
    """Predicts the first principal component of the responses, and each drug's share of it."""

    def __init__(self, screen: _Screen, n_markers: int) -> None:
        self.loadings = np.linalg.svd(screen.responses, full_matrices=False).Vh[0]
        self.scores = screen.responses @ self.loadings
        errors = ridge_fits(screen.spectrum, self.scores[:, np.newaxis])[1][:, 0]
        limit = OUTLIER_LIMIT * errors.std()
        tamed = self.scores - errors + errors.clip(-limit, limit)
        tamed -= tamed.mean()
        relevance = squared_correlations(screen.X, tamed[:, np.newaxis])[:, 0] ** 3
        self.process = _Process.fit(
            screen.X,
            GENERAL_BROAD * screen.broad,
            FocusedKernel(screen.X, relevance, n_markers, GENERAL_GAMMA),
            GENERAL_FOCUSED,
            tamed,
            noise_ratio(screen.spectrum, self.scores),
        )

    def predict(self, X: Floats, broad: Floats) -> Floats:
        return np.outer(self.process.predict(X, GENERAL_BROAD * broad), self.loadings)


class _Specific:
    """Predicts what is left of each drug's response without the general sensitivity.

    That takes with it much noise that all drugs share, so a drug's own markers stand out.
    """

    def __init__(self, screen: _Screen, n_markers: int, smoothing: float) -> None:
        X, left = screen.X, screen.responses
        patterns, strengths, axes = np.linalg.svd(left, full_matrices=False)
        variances = strengths**2 / len(left)
        # A contrast between drugs that is faint in the responses is mostly error in predictions.
        kept = np.divide(
            variances, variances + smoothing, np.zeros(len(axes)), where=variances > LEAST_VARIANCE
        )
        self.smoother = axes.T * kept, axes

        targets = np.hstack([left, patterns[:, :PATTERNS]])
        evidence = squared_correlations(X, targets, whitening(screen.spectrum, WHITENING_NOISE))
        of_drugs, of_patterns = np.hsplit(evidence, [left.shape[1]])
        pooled = of_patterns @ strengths[:PATTERNS]
        self.pooled = FocusedKernel(X, pooled**3, X.shape[1], SPECIFIC_GAMMA)

        common, relevances = self._common(X, screen.broad), _backed(of_drugs, left).T * pooled
        measured = np.where(screen.missing, np.nan, left).T
        self.processes = [
            _Process.fit(
                X,
                common,
                FocusedKernel(X, relevance, n_markers, SPECIFIC_GAMMA),
                SPECIFIC_FOCUSED,
                y,
                noise_ratio(screen.spectrum, y),
            )
            for y, relevance in zip(measured, relevances, strict=True)
        ]

    def predict(self, X: Floats, broad: Floats) -> Floats:
        common, (inward, outward) = self._common(X, broad), self.smoother
        return np.column_stack([p.predict(X, common) for p in self.processes]) @ inward @ outward

    def _common(self, X: Floats, broad: Floats) -> Floats:
        return SPECIFIC_BROAD * broad + SPECIFIC_POOLED * self.pooled(X)


def _backed(evidence: Floats, responses: Floats) -> Floats:
    """Each drug's evidence for each feature, squared, times that of the drugs like it."""
    likeness = squared_correlations(responses, responses) * (responses.T @ responses > 0)
    return evidence**2 * (evidence @ likeness)


class Ensemble(Learner):
    """The sum of a model of general sensitivity and a model of each drug's departure from it.

    Both are Gaussian processes whose kernels weight features by their relevance, and whose noise
    levels come from the fitting lines' likelihood, so nothing needs a search. Lines without any
    response are ignored. A drug with under three lines, or one value, is predicted as its mean; one
    with none, as the mean of all responses.

    Parameters
    ----------
    feature_types : sequence of str, optional
        Each column's type, such as "expression" or "mutation". By default all are of one type.
    markers : int
        How many features each drug's own kernel uses.
    smoothing : float
        How far drugs' predictions are drawn toward those of similar drugs: a pattern of the
        standardised responses with this variance is halved.
    """

    multi_drug = True
    all_types = True
    supplied: ClassVar[tuple[str, ...]] = ("feature_types",)

    def __init__(
        self,
        feature_types: Sequence[str] | None = None,
        markers: Count = 256,
        smoothing: NonNegative = 0.08,
    ) -> None:
        self.feature_types = feature_types
        self.markers = markers
        self.smoothing = smoothing

    @classmethod
    def default_space(cls, problem: Problem) -> Space:
        return {}

    def working_memory(self, n_samples: int, n_features: int, n_folds: int) -> int:
        # One round at a time: its features with their ranks, and several kernels.
        return 56 * n_samples * (n_features + n_samples)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from responses of shape (n_lines, n_drugs) or (n_lines,), NaN where unmeasured."""
        check_options(self)
        features, Y = validate_screen(self, X, y)
        types = column_types(self.feature_types, features.shape[1])
        self.response_shape_, responses = Y.shape[1:], np.ma.masked_invalid(Y.reshape(len(Y), -1))
        if not responses.count():
            raise CannotExist("No fitting line has a response.")
        self.mean_ = responses.mean(axis=0).filled(responses.mean())
        varies = np.ma.ptp(responses, axis=0).filled(0) > 0
        self.drugs_ = np.flatnonzero(varies & (responses.count(axis=0) >= MIN_LINES))
        self.stages_: list[_General | _Specific] = []
        if len(self.drugs_):
            modelled = responses[:, self.drugs_].filled(np.nan)
            lines = ~np.isnan(modelled).all(axis=1)
            self._fit_stages(features[lines], modelled[lines], types)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        predicted = np.tile(self.mean_, (len(features), 1))
        if self.stages_:
            features = features.take(self.columns_, axis=1)
            broad = self.broad_(features)
            standardised = sum(stage.predict(features, broad) for stage in self.stages_)
            predicted[:, self.drugs_] += self.scale_ * standardised
        return predicted.reshape(len(features), *self.response_shape_)

    def _fit_stages(self, X: Floats, Y: Floats, types: NDArray[np.str_]) -> None:
        self.columns_ = np.flatnonzero((X[0] != X).any(axis=0))
        if not len(self.columns_):
            return
        X = X.take(self.columns_, axis=1)
        self.broad_ = BroadKernel(X, types[self.columns_])
        broad = self.broad_(X)
        spectrum = Spectrum.of_kernel(broad)

        self.scale_ = np.nanstd(Y, axis=0)
        responses = complete(spectrum, (Y - self.mean_[self.drugs_]) / self.scale_)
        # The measured lines need not be typical of all.
        shift = responses.mean(axis=0)
        self.mean_[self.drugs_] += self.scale_ * shift
        screen = _Screen(X, broad, spectrum, responses - shift, np.isnan(Y))

        general = _General(screen, self.markers)
        self.stages_.append(general)
        left = screen.responses - np.outer(general.scores, general.loadings)
        if left.var(axis=0).max() > LEAST_VARIANCE:
            self.stages_.append(
                _Specific(screen._replace(responses=left), self.markers, self.smoothing)
            )
