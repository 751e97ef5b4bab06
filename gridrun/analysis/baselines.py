"""Each drug's best model beside the baselines, within tissue, and on a second screen."""

import pandas as pd

from gridrun.analysis.picks import best
from gridrun.analysis.run import Run, require

MODEL, TISSUE_MEAN = "best_model", "tissue_mean"
SENSITIVITY, AGREEMENT = "general_sensitivity", "screen_agreement"
CORRELATIONS = ["test_pearson", "within_tissue_pearson", "external_pearson"]
NEEDS = {
    TISSUE_MEAN: "each line's tissue: set `data.tissues`",
    SENSITIVITY: "a second drug in the response file",
    AGREEMENT: "a second screen with these drugs: set `data.external_response`",
}


def beside_baselines(run: Run) -> pd.DataFrame:
    """A row for each drug and `predictor`: `best_model`, picked by cross-validation, or a baseline.

    Scores are means over the repeats that have a finished trial. `mse_ratio` is the test MSE over
    the training mean's. A `yardstick` reads the test lines' measurements, so it is no model.
    """
    picked = best(require(run.trials, "a finished trial"))
    splits = picked[["drug_id", "drug", "repeat", "baseline_mse"]]
    others = splits.merge(run.baselines).rename(columns={"baseline": "predictor"})
    others["mse_ratio"] = others.test_mse / others.baseline_mse.where(others.baseline_mse > 0)
    key, scores = ["drug_id", "drug", "predictor", "yardstick"], ["mse_ratio", *CORRELATIONS]
    rows = pd.concat([picked.assign(predictor=MODEL, yardstick=False), others])
    return rows.groupby(key, as_index=False)[scores].mean()


def against(beside: pd.DataFrame, baseline: str, score: str = "mse_ratio") -> pd.DataFrame:
    """From `beside_baselines`, each drug's `score` in the columns `best_model` and `baseline`."""
    require(beside[beside.predictor == baseline], NEEDS[baseline])
    wide = beside.set_index(["drug_id", "drug", "predictor"])[score].unstack()
    paired = wide[[MODEL, baseline]].dropna().rename_axis(columns=None).reset_index()
    return require(paired, "a drug for which both scores are defined")


def within_tissue(beside: pd.DataFrame) -> pd.DataFrame:
    """The best model's r overall and within tissue, for the drugs that have both."""
    require(beside[beside.predictor == TISSUE_MEAN], NEEDS[TISSUE_MEAN])
    table = beside.loc[beside.predictor == MODEL, ["drug_id", "drug", *CORRELATIONS[:2]]].dropna()
    return require(table, "predictions that vary among the test lines of a tissue")


def cross_screen(beside: pd.DataFrame) -> pd.DataFrame:
    """The best model's r on its own screen and on the second, and the `screen_agreement`."""
    own = beside.loc[beside.predictor == MODEL, ["drug_id", "test_pearson"]]
    table = against(beside, AGREEMENT, "external_pearson").merge(own)
    return table.rename(columns={MODEL: "external_pearson"})
