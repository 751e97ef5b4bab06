"""Tell whether new expression is on the training lines' scale, and put it there.

Everywhere, `known` has shape (n_lines, n_genes) and `new` (n_samples, n_genes), with NaN for gaps.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.linalg import eigh
from scipy.stats import rankdata

from gridrun.arrays import Flags, Floats
from gridrun.data.findings import count
from gridrun.errors import InputError, name_some

Harmonise = Literal["sample", "cohort", "off"]

# A sample is off scale this many standard deviations from the known lines' median...
MAX_DEVIATIONS = 6
# ...if that is also this much, in a gene's standard deviations: normalised lines hardly differ.
MIN_OFFSET = 0.15
# The largest offset per gene, in its standard deviations, that a whole file may share.
MAX_SHARED_OFFSET = 0.4
MAX_COMPONENTS = 50
# A few genes that only one line expresses must not make it an outlier.
MAX_Z = 3
# With fewer, a gene's mean is too uncertain to correct.
MIN_COHORT = 10
# With fewer, another scale may pass for biology.
MIN_GENES = 100
NEIGHBOURS = 10
# Below this correlation with the known lines' mean, a sample's genes are not in a natural order.
MIN_PROFILE_CORRELATION = 0.3
PROFILE_LINES = 200
# A greater difference in skewness means that one side is not on a log scale.
MAX_SKEW = 1.5
# Passes over the known lines take this many values at a time, so that they work in the cache.
VALUES_AT_ONCE = 1 << 17


class Scale:
    """The known lines' distribution: each gene's own, and the patterns in which genes covary."""

    def __init__(self, known: Floats) -> None:
        self.known, self.mean = known, known.mean(axis=0)
        squares = sum(((lines - self.mean) ** 2).sum(axis=0) for lines in _in_groups(known))
        self.sd = np.sqrt(squares / len(known))
        self.weight = np.divide(1, self.sd, out=np.zeros_like(self.sd), where=self.sd > 1e-9)
        self.usual_summaries = usual = self._summaries(known)
        self.unit = float(np.sqrt(np.mean(self.sd**2)))
        self.span = float(usual["highest value"].max() - usual["lowest value"].min())
        # Some lines stay out, to show how far a line that the patterns never saw lies from them.
        Z = self._z([line for number, line in enumerate(known) if number % 4 != 3])
        n_components = max(1, min(MAX_COMPONENTS, min(Z.shape) // 10))
        values, vectors = eigh(Z @ Z.T, subset_by_index=(len(Z) - n_components, len(Z) - 1))
        values = np.maximum(values, 1e-9)
        self.patterns, self.variances = Z.T @ vectors / np.sqrt(values), values / len(Z)
        del Z
        self.usual_novelty = self._novelty(self._z(known[3::4]))

    def problem(self, new: Floats, ids: Sequence[str]) -> str | None:
        """Why `new` is not on this scale, or None if it is."""
        return self._range_problem(new, ids) or self._pattern_problem(new, ids)

    def _range_problem(self, new: Floats, ids: Sequence[str]) -> str | None:
        summaries = self._summaries(np.where(np.isnan(new), self.mean, new))
        for name, usual in self.usual_summaries.items():
            own = summaries[name]
            # Extremes rest on one gene, so they only catch a wild value.
            least = self.span / 2 if name.endswith("value") else MIN_OFFSET * self.unit
            distances = np.abs(own - np.median(usual))
            far = distances > _tolerance(usual, least)
            if len(new) >= MIN_COHORT and not far.any():
                # One sample may lie beyond every known line, but not most of many.
                beyond = distances > max(np.abs(usual - np.median(usual)).max(), least)
                far = beyond & (beyond.mean() > 0.5)
            if far.any():
                return (
                    f"the {name} of {_which(ids, far)} is {own[far][0]:.4g}, where the training "
                    f"lines have {usual.min():.4g} to {usual.max():.4g}"
                )
        return None

    def _summaries(self, values: Floats) -> dict[str, Floats]:
        groups = _in_groups(values)
        return {
            "mean": values.mean(axis=1),
            "standard deviation": np.concatenate([lines.std(axis=1) for lines in groups]),
            "median offset from the genes' means": np.concatenate(
                [np.median(lines - self.mean, axis=1, overwrite_input=True) for lines in groups]
            ),
            "highest value": values.max(axis=1),
            "lowest value": values.min(axis=1),
        }

    def _pattern_problem(self, new: Floats, ids: Sequence[str]) -> str | None:
        Z, usual = self._z(new), float(np.median(self.usual_novelty))
        novelty = self._novelty(Z)
        if (far := novelty - usual > _tolerance(self.usual_novelty, MIN_OFFSET)).any():
            return (
                f"{_which(ids, far)} lie {novelty[far][0] / max(usual, 1e-9):.1f} times as far "
                "from the training lines' patterns as usual"
            )
        if len(new) < MIN_COHORT or new.shape[1] < MIN_GENES:
            return None
        # Tissues differ along the patterns, but a batch moves genes every which way.
        of_mean = self._novelty(Z.mean(axis=0, keepdims=True))[0] ** 2
        shared = of_mean - (np.mean(novelty**2) - of_mean) / (len(new) - 1)
        # Replicates of one line share all that is its own, but are no further off than it is.
        shared = min(shared, np.median(novelty) ** 2 - usual**2)
        if shared > MAX_SHARED_OFFSET**2:
            return (
                f"the samples share an offset of {np.sqrt(shared):.2g} standard deviations per "
                "gene, as another batch or platform would"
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
        weights = np.ones(len(self.known), dtype=np.intp)
        if self.has_profile(new):
            new = new if self._is_alike_in_form(new) else self.by_sample(new)
            similarity = _unit_rows(self._deviations(new)) @ _unit_rows(self.known - self.mean).T
            nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :NEIGHBOURS]
            weights = np.bincount(nearest.ravel(), minlength=len(self.known))
        mean = np.average(self.known, axis=0, weights=weights)
        sd = np.sqrt(np.average((self.known - mean) ** 2, axis=0, weights=weights))
        centred, own_sd = new - np.nanmean(new, axis=0), np.nanstd(new, axis=0)
        return mean + centred * np.divide(sd, own_sd, out=np.zeros_like(sd), where=own_sd > 1e-9)

    def has_profile(self, new: Floats) -> bool:
        """Whether genes that are high in the known lines are high here too, unlike in z-scores."""
        ranks = rankdata(new, axis=1, nan_policy="omit")
        ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=1, keepdims=True))
        agreement = _unit_rows(ranks) @ _unit_rows(rankdata(self.mean)[np.newaxis])[0]
        return bool(np.median(agreement) >= MIN_PROFILE_CORRELATION)

    def _is_alike_in_form(self, new: Floats) -> bool:
        """Not so for counts, which are skewed and whose samples differ in depth."""
        forms = []
        for values in (self.known, new):
            centred = values - np.nanmean(values, axis=1, keepdims=True)
            spread = np.nanstd(centred) or 1.0
            skew = np.nanmean((centred / spread) ** 2 * centred) / spread
            forms.append((skew, np.nanmean(values, axis=1).std() / spread))
        (usual_skew, usual_depths), (skew, depths) = forms
        return bool(abs(skew - usual_skew) < MAX_SKEW and depths <= 2 * usual_depths)

    def _deviations(self, new: Floats) -> Floats:
        """Samples less the known mean, and less the part of their own mean that is no biology."""
        # In the known lines' units, so that a shift or another logarithm counts for nothing.
        new = (new - np.nanmean(new)) / (
            np.nanstd(new) or 1.0
        ) * self.known.std() + self.mean.mean()
        centre = np.nanmean(new, axis=0)
        offset = (centre - self.mean) * self.weight
        scores, noise = offset @ self.patterns, self._novelty(offset[np.newaxis])[0] ** 2
        # What a batch adds outside the patterns tells how much it adds along each of them.
        biology = self.patterns @ (scores * self.variances / (self.variances + noise))
        return np.nan_to_num(new - centre) + biology * self.sd

    def _z(self, values: Floats | list[Floats]) -> Floats:
        Z = np.array(values)
        for lines in _in_groups(Z):
            np.clip((lines - self.mean) * self.weight, -MAX_Z, MAX_Z, out=lines)
            lines[np.isnan(lines)] = 0
        return Z

    def _novelty(self, Z: Floats) -> Floats:
        """The root mean square of each row outside the patterns."""
        outside = np.einsum("ij,ij->i", Z, Z) - ((Z @ self.patterns) ** 2).sum(axis=1)
        return np.sqrt(np.maximum(outside, 0) / Z.shape[1])


def on_scale(
    known: Floats, new: Floats, ids: Sequence[str], harmonise: Harmonise | None, notes: list[str]
) -> Floats:
    """`new`, harmonised as asked. Raises `InputError` if it is off scale and nothing is asked."""
    scale = Scale(known)
    if known.shape[1] < MIN_GENES:
        notes.append(
            f"Warning: {count(known.shape[1], 'gene')} cannot show reliably whether the expression "
            "is on the training lines' scale, nor be harmonised well. Give all measured genes."
        )
    if harmonise in ("sample", "cohort"):
        new = _harmonised(scale, new, harmonise == "cohort", notes)
    problem = scale.problem(new, ids)
    if problem and harmonise is None:
        raise InputError(
            f"The expression is not on the training lines' scale: {problem}. "
            f"{_remedy(scale, new, ids)} If the difference is biological, the value `off` "
            "predicts the numbers as they are."
        )
    if problem:
        better = f" Try --harmonise cohort, on {MIN_COHORT} or more samples."
        notes.append(
            f"Warning: predictions and intervals may be far off, because {problem}."
            + ("" if harmonise == "cohort" else better)
        )
    return new


def _harmonised(scale: Scale, new: Floats, together: bool, notes: list[str]) -> Floats:
    ranked = scale.has_profile(new)
    if together:
        if len(new) < MIN_COHORT:
            raise InputError(
                f"--harmonise cohort needs {MIN_COHORT} samples to learn each gene's level, but "
                f"has {len(new)}. Add samples that were measured alike, or use --harmonise sample."
            )
        mixed = " Genes have lost their levels, so this assumes the training lines' mix of tissues."
        notes.append(
            "Harmonised by cohort: each prediction depends on all the samples, and the intervals "
            f"are not guaranteed.{'' if ranked else mixed}"
        )
        return scale.by_cohort(new)
    if not ranked:
        raise InputError(
            "--harmonise sample needs values that rank a sample's genes as the training lines' "
            "do, which z-scores and fold changes do not. Give the values before that step, or use "
            f"--harmonise cohort on {MIN_COHORT} or more samples."
        )
    notes.append("Harmonised by sample: the intervals are not guaranteed.")
    return scale.by_sample(new)


def _remedy(scale: Scale, new: Floats, ids: Sequence[str]) -> str:
    """The least that mends this file."""
    ranked = scale.has_profile(new)
    if ranked and not scale.problem(scale.by_sample(new), ids):
        return "Add --harmonise sample, which maps each sample to their quantiles."
    if len(new) >= MIN_COHORT:
        return "Add --harmonise cohort, which matches each gene's mean and spread to theirs."
    more = f"--harmonise cohort, with {MIN_COHORT} or more samples that were measured alike"
    if ranked:
        return f"Add --harmonise sample for a rough answer; better is {more}."
    return f"Give the values as measured, not as z-scores, or use {more}."


def _in_groups(values: Floats) -> list[Floats]:
    """Views of a few rows each."""
    size = max(1, VALUES_AT_ONCE // values.shape[1])
    return [values[start : start + size] for start in range(0, len(values), size)]


def _tolerance(usual: Floats, least: float) -> float:
    furthest = np.abs(usual - np.median(usual)).max()
    return float(max(MAX_DEVIATIONS * usual.std(), 1.5 * furthest, least))


def _which(ids: Sequence[str], chosen: Flags) -> str:
    names = np.array(ids)[chosen]
    return f"{len(names):,} of {count(len(ids), 'sample')} ({name_some(names, 3)})"


def _unit_rows(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.divide(centred, lengths, out=np.zeros_like(centred), where=lengths > 0)
