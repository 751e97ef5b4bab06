"""Tests and intervals across drugs. Each takes a table of drugs (rows) by methods (columns)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from gridrun.analysis.run import Unsupported
from gridrun.arrays import Floats

ALPHA = 0.05
RESAMPLES = 10_000
MIN_DRUGS = 3


@dataclass(frozen=True)
class Ranking:
    """Friedman's test, with Nemenyi's for the pairs.

    Attributes
    ----------
    ranks : Series
        Each method's mean rank over the drugs, best (lowest) first.
    critical_difference : float
        Mean ranks further apart than this differ, with all pairs corrected for together.
    """

    ranks: pd.Series
    statistic: float
    p: float
    critical_difference: float
    n_drugs: int

    def groups(self) -> list[list[str]]:
        """The longest runs of methods that cannot be told apart; all, if Friedman finds nothing."""
        if not self.p < ALPHA:
            return [list(self.ranks.index)]
        ranks = self.ranks.to_numpy()
        ends = np.searchsorted(ranks, ranks + self.critical_difference, side="right")
        return [
            list(self.ranks.index[start:end])
            for start, end in enumerate(ends)
            if end > start + 1 and (start == 0 or end > ends[start - 1])
        ]


def friedman(errors: pd.DataFrame) -> Ranking:
    """Rank the methods within each drug, lowest error first. Ties share their ranks."""
    n, m = _checked(errors).shape
    ranks = errors.rank(axis=1) - (m + 1) / 2
    # In this form the statistic is corrected for ties, and holds for two methods too.
    spread = float((ranks**2).sum().sum())
    statistic = (m - 1) * float((ranks.sum() ** 2).sum()) / spread if spread else 0.0
    critical = stats.studentized_range.ppf(1 - ALPHA, m, np.inf) * np.sqrt(m * (m + 1) / (12 * n))
    means = (ranks.mean() + (m + 1) / 2).sort_values(kind="stable")
    return Ranking(means, statistic, float(stats.chi2.sf(statistic, m - 1)), float(critical), n)


def paired_differences(errors: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """For each pair, how much higher the error of `other` is than that of the better `method`.

    `low` and `high` bound the mean `difference` by a 95% percentile bootstrap over drugs, for
    that pair alone. `p` is Wilcoxon's signed-rank test, and `p_holm` corrects it for all pairs.
    """
    errors = _checked(errors)[errors.mean().sort_values(kind="stable").index]
    values, n = errors.to_numpy(), len(errors)
    counts = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    resampled = values.T @ counts.T / n
    rows = []
    for a, b in combinations(range(values.shape[1]), 2):
        gaps = values[:, b] - values[:, a]
        low, high = np.quantile(resampled[b] - resampled[a], [ALPHA / 2, 1 - ALPHA / 2])
        rows.append(
            {"method": errors.columns[a], "other": errors.columns[b], "n_drugs": n}
            | {"n_better": int((gaps > 0).sum()), "difference": gaps.mean()}
            | {"low": low, "high": high, "p": signed_rank_p(gaps)}
        )
    table = pd.DataFrame(rows)
    return table.assign(p_holm=holm(table.p))


def signed_rank_p(differences: ArrayLike) -> float:
    """Wilcoxon's two-sided test, without the zeros."""
    values = np.asarray(differences, float)
    return float(stats.wilcoxon(values[values != 0]).pvalue) if values.any() else 1.0


def holm(p: ArrayLike) -> Floats:
    p = np.asarray(p, float)
    order = np.argsort(p)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def correlation_p(r: ArrayLike, n: ArrayLike) -> Floats:
    """Student's two-sided test of a Pearson correlation on `n` points; 1 where it is undefined."""
    r, freedom = np.asarray(r, float), np.asarray(n, float) - 2
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(r) * np.sqrt(freedom / (1 - r**2))
    return np.nan_to_num(2 * stats.t.sf(t, freedom), nan=1.0)


def _checked(errors: pd.DataFrame) -> pd.DataFrame:
    if errors.isna().any().any():
        raise ValueError("Every method needs a value for every drug: drop the incomplete rows.")
    if len(errors) < MIN_DRUGS or errors.shape[1] < 2:
        raise Unsupported(f"It needs {MIN_DRUGS} drugs that two methods have both finished.")
    return errors
