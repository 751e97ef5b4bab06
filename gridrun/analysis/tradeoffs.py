"""What fewer features, or simpler ones, cost."""

import pandas as pd

from gridrun.analysis.picks import Pick, best, scores
from gridrun.analysis.run import require

PAPER_REFERENCE_K = 300


def with_k(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials with a number for k, of the drugs that ran more than one."""
    trials = trials[trials.k.notna()]
    varied = trials.groupby("drug_id").k.transform("nunique") > 1
    return require(trials[varied.astype(bool)], "two values in `grid.k`")


def ratio_by_k(trials: pd.DataFrame, pick: Pick = "cv") -> pd.DataFrame:
    """The best model's scores for each drug and k; see `mse_ratio` (Eckhart 3A)."""
    return scores(with_k(trials), ["k"], pick)


def k_tradeoff(
    trials: pd.DataFrame, pick: Pick = "cv", reference: int | None = None
) -> pd.DataFrame:
    """The `ratio` of the best test MSE at each smaller k to that at `reference` (Eckhart 3B).

    The reference is by default the paper's 300, or else the largest k.
    """
    picked = best(with_k(trials), ["k"], pick)
    if reference is None:
        reference = PAPER_REFERENCE_K if (picked.k == PAPER_REFERENCE_K).any() else picked.k.max()
    ratios = _ratios(picked[picked.k < reference], picked[picked.k == reference], [])
    return require(ratios, f"k={reference} and a smaller k").assign(reference_k=reference)


def reducer_tradeoff(
    trials: pd.DataFrame, reducer: str, reference: str, pick: Pick = "cv"
) -> pd.DataFrame:
    """The `ratio` of the best test MSE with `reducer` to that with `reference` (Eckhart 3C, 3D).

    One row for each drug and k, from the learners that finished both.
    """
    pair = trials[trials.reducer.isin([reducer, reference])]
    sides = pair.groupby(["drug_id", "repeat", "k", "learner"], dropna=False).k.transform("size")
    picked = best(pair[sides == 2], ["k", "reducer"], pick)
    ratios = _ratios(picked[picked.reducer == reducer], picked[picked.reducer == reference], ["k"])
    return require(ratios, f"the reducers {reducer} and {reference} at the same k")


def _ratios(top: pd.DataFrame, bottom: pd.DataFrame, shared: list[str]) -> pd.DataFrame:
    on = ["drug_id", "repeat", *shared]
    paired = top.merge(bottom[[*on, "test_mse"]].rename(columns={"test_mse": "reference_mse"}))
    means = paired.groupby(["drug_id", "drug", "k"], dropna=False)[["test_mse", "reference_mse"]]
    table = means.mean().reset_index()
    return table.assign(ratio=table.test_mse / table.reference_mse.where(table.reference_mse > 0))


def smallest_k(trials: pd.DataFrame, loss: float = 0.05) -> pd.DataFrame:
    """For each drug, the smallest k whose cross-validation error is within `loss` of the best k's.

    `test_loss` is what that choice then cost on the test lines, as a share of the best k's MSE.
    Over repeats, `k` and `best_k` are the upper medians.
    """
    if not loss >= 0:
        raise ValueError(f"The loss is {loss}, but should be a share from 0, such as 0.05.")
    at_k = best(with_k(trials), ["k"])
    top = best(at_k)[["drug_id", "repeat", "k", "cv_mse", "test_mse"]]
    both = at_k.merge(top.set_axis(["drug_id", "repeat", "best_k", "best_cv", "best_mse"], axis=1))
    enough = both[both.cv_mse <= (1 + loss) * both.best_cv].sort_values("k")
    grouped = enough.drop_duplicates(["drug_id", "repeat"]).groupby(["drug_id", "drug"])
    table = grouped[["k", "best_k"]].quantile(0.5, interpolation="higher").astype(int)
    table["test_loss"] = grouped.test_mse.mean() / grouped.best_mse.mean() - 1
    return table.reset_index()
