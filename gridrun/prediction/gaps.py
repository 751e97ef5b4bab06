"""Fill the features that samples lack, and measure what that costs each model.

A count of missing genes says little: one gene may be a fifth of a model, and a thousand may be
none of it. So each model also predicts some known lines, as they are and with the same gaps.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gridrun.arrays import Flags, Floats, Indices
from gridrun.data.findings import count
from gridrun.data.panel import Panel
from gridrun.errors import InputError, name_some
from gridrun.prediction.refit import Refit
from gridrun.prediction.samples import Samples

IfMissing = Literal["refuse", "skip", "fill"]

# Gaps may move a model's predictions by this share of their standard deviation.
MAX_SHIFT = 0.25
PROBE_LINES = 100
# Samples with more patterns of gaps than this are all judged as if they had every gap.
MAX_PATTERNS = 20
MAX_NAMED = 20


@dataclass(frozen=True)
class Gaps:
    """`missing` has shape (n_samples, n_features), and `known` (n_lines, n_features)."""

    known: Floats
    missing: Flags

    @property
    def absent(self) -> Indices:
        """The features that no sample has."""
        return np.flatnonzero(self.missing.all(axis=0))

    @cached_property
    def _patterns(self) -> tuple[list[Flags], Indices]:
        """The distinct sets of gaps, the empty one first, and which of them each sample has."""
        nothing = np.zeros(self.missing.shape[1], dtype=bool)
        distinct = {row.tobytes(): row for row in (nothing, *self.missing)}
        if len(distinct) > MAX_PATTERNS + 1:
            union = np.asarray(self.missing.any(axis=0))
            return [nothing, union], np.asarray(self.missing.any(axis=1), dtype=np.intp)
        number = {name: position for position, name in enumerate(distinct)}
        return list(distinct.values()), np.array([number[row.tobytes()] for row in self.missing])

    def rows(self, new: Floats) -> Floats:
        """What each model is to predict: `new` with the known means in its gaps, then probes."""
        if not self.missing.any():
            return new
        mean, probes = self.known.mean(axis=0), self.known[:: -(-len(self.known) // PROBE_LINES)]
        masked = (np.where(pattern, mean, probes) for pattern in self._patterns[0])
        return np.vstack([np.where(self.missing, mean, new), *masked])

    def shifts(self, predicted: Floats) -> Floats:
        """How far each sample's gaps move a model, given its predictions for `rows`."""
        if not self.missing.any():
            return np.zeros(len(self.missing))
        patterns, own = self._patterns
        probed = predicted[len(self.missing) :].reshape(len(patterns), -1)
        moved = np.sqrt(((probed - probed[0]) ** 2).mean(axis=1))
        # The floor keeps rounding from counting against a model that predicts a constant.
        return moved[own] / max(probed[0].std(), 1e-6 * np.abs(probed[0]).max(), 1e-300)


def find_gaps(samples: Samples, panel: Panel, used: set[str], notes: list[str]) -> Gaps:
    """The gaps in the feature types that some model uses, named in the notes."""
    missing = np.isnan(samples.matrix) & np.isin(panel.feature_types, list(used))
    gaps, features = Gaps(panel.matrix, missing), np.array(panel.features)
    if len(absent := gaps.absent):
        notes.append(
            f"Missing {count(len(absent), 'feature')} of the run's "
            f"{len(panel.columns(*used)):,}: {name_some(features[absent], MAX_NAMED)}."
        )
    scattered = missing & ~missing.all(axis=0)
    if scattered.any():
        ids = np.array(samples.ids)[scattered.any(axis=1)]
        notes.append(
            f"Missing values in {count(len(ids), 'sample')} ({name_some(ids)}): "
            f"{name_some(features[scattered.any(axis=0)], MAX_NAMED)}."
        )
    return gaps


def judge_gaps(
    refits: Mapping[str, Refit],
    gaps: Gaps,
    samples: Samples,
    panel: Panel,
    if_missing: IfMissing,
    notes: list[str],
) -> dict[str, Floats]:
    """Each drug's predictions for the samples, once `if_missing` has had its say."""
    shifts = np.array([gaps.shifts(refit.predicted) for refit in refits.values()])
    predicted = np.array([refit.predicted[: len(samples.ids)] for refit in refits.values()])
    if (harmed := shifts > MAX_SHIFT).any():
        drugs = np.array(list(refits))[harmed.any(axis=1)]
        ids = np.array(samples.ids)[harmed.any(axis=0)]
        lacking = np.array(panel.features)[gaps.missing[harmed.any(axis=0)].any(axis=0)].tolist()
        # Those that the models take as they are come first.
        direct = {name for drug_id in drugs for name in refits[drug_id].features}
        lacking.sort(key=lambda name: name not in direct)
        problem = (
            f"Too much is missing for {count(len(drugs), 'drug')} ({name_some(drugs)}) in "
            f"{count(len(ids), 'sample')} ({name_some(ids, 3)}): the lack of "
            f"{count(len(lacking), 'feature')} ({name_some(lacking, MAX_NAMED)}) moves predictions "
            f"by up to {shifts.max():.0%} of their spread, and the limit is {MAX_SHIFT:.0%}."
        )
        if if_missing == "refuse":
            raise InputError(
                f"{problem} Add them, or give --if-missing skip to leave those predictions empty."
            )
        if if_missing == "skip":
            predicted[harmed] = np.nan
        outcome = "are left empty" if if_missing == "skip" else "and their intervals may be far off"
        notes.append(f"{problem} Those predictions {outcome}.")
    elif gaps.missing.any():
        notes.append(
            "The training lines' means stand in for what is missing, which moves predictions by "
            f"at most {shifts.max():.0%} of their spread."
        )
    return dict(zip(refits, predicted, strict=True))
