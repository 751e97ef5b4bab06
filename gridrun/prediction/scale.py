"""Tell whether new expression is on the training lines' scale, and put it there.

Everywhere, `known` has shape (n_lines, n_genes) and `new` (n_samples, n_genes), with NaN for gaps.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from gridrun.data.findings import count
from gridrun.errors import InputError, name_some
from gridrun.learners.base import Floats
from gridrun.reducers.pca import ScaledPCA

Harmonise = Literal["sample", "cohort", "off"]

# A sample is off scale this many standard deviations from the known lines' median...
MAX_DEVIATIONS = 6
# ...if that is also this much, in a gene's standard deviations: normalised lines hardly differ.
MIN_OFFSET = 0.15
# The largest offset per gene, in its standard deviations, that a whole file may share.
MAX_SHARED_OFFSET = 0.5
MAX_COMPONENTS = 50
# With fewer, a gene's mean is too uncertain to correct.
MIN_COHORT = 10
NEIGHBOURS = 10
# Below this correlation with the known lines' mean, a sample's genes are not in a natural order.
MIN_PROFILE_CORRELATION = 0.3
PROFILE_LINES = 200


class Scale:
    """The known lines' distribution, against which samples are judged."""

    def __init__(self, known: Floats) -> None:
        self.known, self.mean, self.sd = known, known.mean(axis=0), known.std(axis=0)
        self.unit = float(np.sqrt(np.mean(self.sd**2))) or 1.0
        # Some lines stay out, to show how far a line that the components never saw lies from them.
        unseen = np.arange(len(known)) % 4 == 3
        self.components = ScaledPCA().fit(
            known[~unseen] if known[~unseen].std(axis=0).any() else known
        )
        self.components.n_features_out_ = max(
            1, min(MAX_COMPONENTS, self.components.n_features_out_ // 10)
        )
        self.usual_novelty = self._novelty(known[unseen])

    def problem(self, new: Floats, ids: Sequence[str]) -> str | None:
        """Why `new` is not on this scale, or None if it is."""
        filled = np.where(np.isnan(new), self.mean, new)
        novelty = self._novelty(filled)
        checks = {
            "mean": (self.known.mean(axis=1), filled.mean(axis=1), self.unit),
            "standard deviation across genes": (
                self.known.std(axis=1), filled.std(axis=1), self.unit
            ),
        }  # fmt: skip
        for name, (usual, own, unit) in checks.items():
            if (far := np.abs(own - np.median(usual)) > _tolerance(usual, unit)).any():
                return (
                    f"{_which(ids, far)} a {name} such as {own[far][0]:.4g}, where the training "
                    f"lines have {usual.min():.4g} to {usual.max():.4g}"
                )
        usual = self.usual_novelty
        if (far := novelty - np.median(usual) > _tolerance(usual, 1)).any():
            return (
                f"{_which(ids, far)} genes {novelty[far][0] / np.median(usual):.1f} times as far "
                "from the training lines' patterns as a line's usually are"
            )
        if (shared := self._shared_offset(filled, novelty)) > MAX_SHARED_OFFSET:
            return (
                f"the samples share an offset of {shared:.2g} standard deviations per gene that "
                "no group of training lines has, as another batch or platform would"
            )
        return None

    def by_sample(self, new: Floats) -> Floats:
        """Give each sample the known lines' quantiles, keeping the order of its own genes."""
        lines = self.known[:: -(-len(self.known) // PROFILE_LINES)]
        mapped, present, quantiles = np.full(new.shape, np.nan), np.empty(0, bool), np.empty(0)
        for target, values in zip(mapped, new, strict=True):
            if not np.array_equal(present, ~np.isnan(values)):
                present = ~np.isnan(values)
                quantiles = np.sort(lines[:, present], axis=1).mean(axis=0)
            if present.any():
                ranks = rankdata(values[present]) - 1
                target[present] = np.interp(ranks, np.arange(len(quantiles)), quantiles)
        return mapped

    def by_cohort(self, new: Floats) -> Floats:
        """Give each gene the mean and deviation that it has in the known lines most like these.

        All known lines would be the wrong reference for a cohort of one tissue, whose true
        difference from the rest would be taken for a batch effect.
        """
        reference = self.known
        if self.has_profile(new):
            new = self.by_sample(new)
            similarity = self._directions(new) @ self._directions(self.known).T
            nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :NEIGHBOURS]
            weights = np.bincount(nearest.ravel(), minlength=len(self.known))
        else:
            weights = np.ones(len(reference), dtype=np.intp)
        mean = np.average(reference, axis=0, weights=weights)
        sd = np.sqrt(np.average((reference - mean) ** 2, axis=0, weights=weights))
        centred, own_sd = new - np.nanmean(new, axis=0), np.nanstd(new, axis=0)
        return mean + centred * np.divide(sd, own_sd, out=np.zeros_like(sd), where=own_sd > 1e-9)

    def has_profile(self, new: Floats) -> bool:
        """Whether genes that are high in the known lines are high here too, unlike in z-scores."""
        ranks = np.nan_to_num(rankdata(new, axis=1, nan_policy="omit"), nan=new.shape[1] / 2)
        agreement = _unit_rows(ranks) @ _unit_rows(rankdata(self.mean)[np.newaxis])[0]
        return bool(np.median(agreement) >= MIN_PROFILE_CORRELATION)

    def _directions(self, values: Floats) -> Floats:
        return _unit_rows(np.nan_to_num(values - self.mean))

    def _novelty(self, values: Floats) -> Floats:
        """The root mean square of each row's z-scores outside the leading components."""
        pca = self.components
        total = (((values - pca.mean_) * pca.inverse_scale_) ** 2).sum(axis=1)
        outside = total - (pca.transform(values) ** 2).sum(axis=1)
        return np.sqrt(np.maximum(outside, 0) / values.shape[1])

    def _shared_offset(self, new: Floats, novelty: Floats) -> float:
        """Tissues differ along the components; a batch moves genes every which way."""
        if len(new) < MIN_COHORT:
            return 0.0
        total, of_mean = np.mean(novelty**2), self._novelty(new.mean(axis=0)[np.newaxis])[0] ** 2
        shared = of_mean - (total - of_mean) / (len(new) - 1)
        # Replicates of one line share all that is its own, but are no further off than it is.
        excess = np.median(novelty) ** 2 - np.median(self.usual_novelty) ** 2
        return float(np.sqrt(max(0, min(shared, excess))))


def on_scale(
    known: Floats, new: Floats, ids: Sequence[str], harmonise: Harmonise | None, notes: list[str]
) -> Floats:
    """`new`, harmonised as asked. Raises `InputError` if it is off scale and nothing is asked."""
    scale = Scale(known)
    if harmonise is None:
        if problem := scale.problem(new, ids):
            raise InputError(
                f"The expression is not on the training lines' scale: {problem}. "
                f"{_remedy(scale, new, ids)}"
            )
        return new
    if harmonise == "cohort" and len(new) < MIN_COHORT:
        raise InputError(
            f"--harmonise cohort needs {MIN_COHORT} samples to learn each gene's level, and there "
            f"are {len(new)}. Add samples that were measured alike, or use --harmonise sample."
        )
    if harmonise == "sample" and not scale.has_profile(new) and scale.has_profile(known):
        raise InputError(
            "--harmonise sample needs values that rank a sample's genes from low to high, which "
            "z-scores and fold changes do not. Give the values before that step, or use "
            f"--harmonise cohort on {MIN_COHORT} or more samples."
        )
    if harmonise != "off":
        new = scale.by_cohort(new) if harmonise == "cohort" else scale.by_sample(new)
        together = ", and each prediction depends on all the samples" * (harmonise == "cohort")
        notes.append(f"Harmonised by {harmonise}: the intervals are not guaranteed{together}.")
    if problem := scale.problem(new, ids):
        notes.append(
            f"Warning: predictions and intervals may be far off, because {problem}."
            + f" Try --harmonise cohort, on {MIN_COHORT} or more samples." * (harmonise != "cohort")
        )
    return new


def _remedy(scale: Scale, new: Floats, ids: Sequence[str]) -> str:
    """The least that mends this file."""
    ranked = scale.has_profile(new)
    if ranked and not scale.problem(scale.by_sample(new), ids):
        return "Add --harmonise sample, which maps each sample to their quantiles."
    if len(new) >= MIN_COHORT:
        return "Add --harmonise cohort, which gives each gene its mean and spread in those lines."
    more = f"--harmonise cohort, with {MIN_COHORT} or more samples that were measured alike"
    if ranked:
        return f"Add --harmonise sample for a rough answer; better is {more}."
    return f"Give the values as measured, not as z-scores, or use {more}."


def _tolerance(usual: Floats, unit: float) -> float:
    furthest = np.abs(usual - np.median(usual)).max()
    return float(max(MAX_DEVIATIONS * usual.std(), 1.5 * furthest, MIN_OFFSET * unit))


def _which(ids: Sequence[str], chosen: NDArray[np.bool_]) -> str:
    names = np.array(ids)[chosen]
    verb = "has" if len(names) == 1 else "have"
    return f"{len(names):,} of {count(len(ids), 'sample')} ({name_some(names, 3)}) {verb}"


def _unit_rows(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.divide(centred, lengths, out=np.zeros_like(centred), where=lengths > 0)
