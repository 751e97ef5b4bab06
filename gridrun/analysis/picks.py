"""Picking each drug's best trial: by cross-validation, or by test results as the papers do."""

from collections.abc import Callable, Sequence
from typing import Literal

import pandas as pd

# `cv` is the only pick whose test scores are honest. `test` is Eckhart's: the lowest test MSE.
# `test_r` is Koras': the model with the highest test r, its k picked by cross-validation.
Pick = Literal["cv", "test", "test_r"]

SETTING = ["reducer", "k", "learner"]
SCORES = [
    "cv_mse", "test_mse", "baseline_mse", "mse_ratio", "test_pearson", "rel_rmse",
    "n_features", "n_train", "n_test",
]  # fmt: skip


def leaders(trials: pd.DataFrame, by: Sequence[str] = (), pick: Pick = "cv") -> pd.DataFrame:
    """Like `best`, with every trial that ties."""
    group = ["drug_id", *by]
    if pick == "cv":
        # Within each repeat: another repeat's training lines are this one's test lines.
        return trials[trials.cv_mse == _over(trials, [*group, "repeat"], trials.cv_mse, "min")]
    if pick == "test":
        setting, loss = _union(group, SETTING), trials.test_mse
    elif pick == "test_r":
        trials = best(trials, _union(by, ["model"]))
        setting, loss = _union(group, ["model"]), -trials.test_pearson
    else:
        raise ValueError(f"pick is {pick!r}, but should be 'cv', 'test' or 'test_r'.")
    if trials["repeat"].nunique() > 1:
        # A mean over fewer repeats would win by luck.
        repeats = _over(trials, setting, loss, "size")
        complete = repeats == _over(trials, group, repeats, "max")
        loss = _over(trials, setting, loss, "mean").where(complete)
    return trials[loss == _over(trials, group, loss, "min")]


def best(trials: pd.DataFrame, by: Sequence[str] = (), pick: Pick = "cv") -> pd.DataFrame:
    """The best trial for each drug, repeat and value of the columns `by`.

    A tie goes to the trial with fewer features.
    """
    tied = leaders(trials, by, pick).sort_values(["n_features", "trial_id"])
    return tied.drop_duplicates(["drug_id", "repeat", *by]).sort_index()


def scores(trials: pd.DataFrame, by: Sequence[str] = (), pick: Pick = "cv") -> pd.DataFrame:
    """The scores of `best`, averaged over the repeats, with the setting picked most often.

    `n_constant` counts the repeats that predicted a constant, which the mean of r leaves out.
    """
    picked, group = best(trials, by, pick), ["drug_id", *by]
    grouped = picked.groupby(group, dropna=False)
    means = grouped[SCORES].mean().assign(n_repeats=grouped.size())
    means["n_constant"] = means.n_repeats - grouped.test_pearson.count()
    named = _usual(picked, group)[_union(["drug_id", "drug", *by], ["model", *SETTING])]
    return named.merge(means.reset_index(), on=group).sort_values(group, ignore_index=True)


def constants_note(table: pd.DataFrame) -> str:
    """A sentence, if one is due, on the r that a table of `scores` lacks."""
    n = int(table.n_constant.sum())
    what = "prediction, which has" if n == 1 else "predictions, which have"
    return f" Left out: {n:,} constant {what} no r." if n else ""


def favourite(trials: pd.DataFrame, pick: Pick = "cv") -> pd.DataFrame:
    """For each drug, the trials of the one model picked most often, one for each repeat.

    For describing a model, as by its genes. Its test scores are no estimate: use `scores`.
    """
    usual = _usual(best(trials, pick=pick), ["drug_id"])[["drug_id", "model"]]
    return best(trials.merge(usual), pick="test" if pick == "test" else "cv")


def side_by_side(analysis: Callable[[Pick], pd.DataFrame], papers: Pick = "test") -> pd.DataFrame:
    """An analysis under the honest pick and under a paper's, told apart by the column `pick`."""
    picks: tuple[Pick, Pick] = ("cv", papers)
    return pd.concat([analysis(pick).assign(pick=pick) for pick in picks], ignore_index=True)


def _usual(picked: pd.DataFrame, group: list[str]) -> pd.DataFrame:
    times = _over(picked, _union(group, ["model"]), picked.cv_mse, "size")
    ordered = picked.assign(times=-times).sort_values(["times", "cv_mse", "trial_id"])
    return ordered.drop_duplicates(group)


def _over(trials: pd.DataFrame, group: list[str], values: pd.Series, how: str) -> pd.Series:
    return values.groupby([trials[column] for column in group], dropna=False).transform(how)


def _union(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
