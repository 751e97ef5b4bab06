"""How well each drug can be predicted."""

import pandas as pd
from scipy import stats

from gridrun.analysis.picks import Pick, best, scores
from gridrun.analysis.run import Run, require
from gridrun.analysis.statistics import ALPHA, correlation_p

KORAS_MIN_REL_RMSE = 1.01


def significance(trials: pd.DataFrame, pick: Pick = "cv") -> pd.DataFrame:
    """Each drug's best scores, with the `p` of its r and Benjamini and Hochberg's `q` over drugs.

    Repeats overlap, so their mean r is tested as if it came from one test set.
    """
    table = scores(require(trials, "a finished trial"), pick=pick)
    table["p"] = correlation_p(table.test_pearson, table.n_test)
    table["q"] = stats.false_discovery_control(table.p) if len(table) else table.p
    return table.assign(significant=(table.q < ALPHA) & (table.test_pearson > 0))


def baseline_check(trials: pd.DataFrame) -> pd.DataFrame:
    """For each drug, whether anything predicts better than the training mean.

    `beats_baseline` is about the pick by cross-validation. `any_beats_baseline` also counts the
    luckiest setting on the test lines. `retained` is Koras' rule: some model has a RelRMSE above
    1.01 and a positive r.
    """
    table = optimism(trials)
    return table[["drug_id", "drug", "by_cv", "by_test"]].assign(
        beats_baseline=table.by_cv < 1,
        # A pick that changes between repeats can gain where no one setting does.
        any_beats_baseline=(table.by_test < 1) | (table.by_cv < 1),
        retained=table.drug_id.isin(retained_drugs(trials)),
    )


def retained_drugs(trials: pd.DataFrame) -> pd.Series:
    """The ids of the drugs that Koras' rule keeps. It reads test results."""
    models = scores(require(trials, "a finished trial"), ["model"])
    gaining = (models.rel_rmse > KORAS_MIN_REL_RMSE) & (models.test_pearson > 0)
    return models.drug_id[gaining].drop_duplicates()


def optimism(trials: pd.DataFrame, papers: Pick = "test") -> pd.DataFrame:
    """Each drug's score under both picks, and by how much the paper's flatters it.

    The score is the MSE ratio for Eckhart's pick, and r for Koras'.
    """
    score, sign = ("test_pearson", 1) if papers == "test_r" else ("mse_ratio", -1)
    honest = scores(require(trials, "a finished trial")).rename(columns={score: "by_cv"})
    flattered = scores(trials, pick=papers).rename(columns={score: "by_test"})
    table = honest[["drug_id", "drug", "n_constant", "by_cv"]]
    table = table.merge(flattered[["drug_id", "by_test"]], "left")
    return table.assign(optimism=sign * (table.by_test - table.by_cv))


def sensitive_errors(run: Run) -> pd.DataFrame:
    """Test MSE on `sensitive` and on `resistant` lines, under each `tuning` (Eckhart 4).

    Cross-validation picks the setting and its hyperparameters, by `mse` or by `balanced_mse`.
    Only the splits with both kinds of line, and a winner under both metrics, count.
    """
    names = {"metric": "tuning", "k": "n_features"}
    names |= {f"test_mse_{kind}": kind for kind in ("sensitive", "resistant")}
    columns = ["drug_id", "repeat", "cv_mse", "cv_balanced_mse", *names]
    winners = run.rows_of("winners", columns, run.trials).rename(columns=names)
    winners["cv_mse"] = winners.cv_mse.where(winners.tuning == "mse", winners.cv_balanced_mse)
    picked = best(winners, ["tuning"])
    picked = picked.dropna(subset=["sensitive", "resistant"])
    paired = picked[picked.duplicated(["drug_id", "repeat"], keep=False)]
    require(paired, "a drug with both sensitive and resistant lines among its test lines")
    means = paired.groupby(["drug_id", "tuning"])[["sensitive", "resistant"]].mean()
    return run.drugs[["drug_id", "drug"]].merge(means.reset_index())


def response_spread(run: Run) -> pd.DataFrame:
    """Each drug's standard deviation of the response, over all its lines (Koras 3b)."""
    return run.query("SELECT drug_id, stddev_samp(response) AS sd FROM responses GROUP BY ALL")


def responses_by_pathway(run: Run) -> pd.DataFrame:
    """Quantiles of the response in each target pathway, widest quartiles first (Koras 2c)."""
    table = run.query(
        """
        SELECT target_pathway, count(DISTINCT drug_id) AS n_drugs,
            quantile_cont(response, 0.05) AS low, quantile_cont(response, 0.25) AS q1,
            median(response) AS median, quantile_cont(response, 0.75) AS q3,
            quantile_cont(response, 0.95) AS high
        FROM responses JOIN drugs USING (drug_id) SEMI JOIN chosen USING (drug_id)
        WHERE target_pathway <> '' GROUP BY ALL ORDER BY q3 - q1 DESC, target_pathway
        """,
        chosen=run.trials[["drug_id"]].drop_duplicates(),
    )
    return require(table, "the drugs' target pathways: set `data.compounds`")
