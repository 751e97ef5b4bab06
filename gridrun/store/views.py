"""The views that SQL offers beside the tables."""


def best_trials(metric: str) -> str:
    """SQL for each drug's trial with the lowest cross-validated `metric`."""
    # Within each repeat: one repeat's test lines are training lines in another.
    return f"""
        SELECT * FROM trials
        QUALIFY row_number() OVER (
            PARTITION BY drug_id, repeat ORDER BY cv_{metric}, n_features, trial_id
        ) = 1
        ORDER BY try_cast(drug_id AS BIGINT), drug_id, repeat
    """


VIEWS = {
    "best": best_trials("mse"),
    # General sensitivity and the screens' agreement read the test lines: they are yardsticks.
    "best_vs_baselines": """
        SELECT drug_id, drug, repeat, reducer, k, learner, trial_id,
            test_mse, baseline_mse AS training_mean_mse, tissue_mean_mse, general_sensitivity_mse,
            test_pearson, within_tissue_pearson, tissue_mean_pearson, general_sensitivity_pearson,
            external_pearson, screen_agreement
        FROM best LEFT JOIN (
            SELECT drug_id, repeat,
                max(test_mse) FILTER (baseline = 'tissue_mean') AS tissue_mean_mse,
                max(test_pearson) FILTER (baseline = 'tissue_mean') AS tissue_mean_pearson,
                max(test_mse) FILTER (baseline = 'general_sensitivity') AS general_sensitivity_mse,
                max(test_pearson) FILTER (baseline = 'general_sensitivity')
                    AS general_sensitivity_pearson,
                max(external_pearson) FILTER (baseline = 'screen_agreement') AS screen_agreement
            FROM baselines GROUP BY ALL
        ) USING (drug_id, repeat)
        ORDER BY try_cast(drug_id AS BIGINT), drug_id, repeat
    """,
    "best_by_metric": """
        SELECT * FROM winners
        QUALIFY row_number() OVER (
            PARTITION BY drug_id, repeat, metric
            ORDER BY if(metric = 'mse', cv_mse, cv_balanced_mse), k, trial_id
        ) = 1
        ORDER BY try_cast(drug_id AS BIGINT), drug_id, repeat, metric
    """,
    "best_by_k": """
        SELECT drug_id, drug, repeat, k, reducer, learner, trial_id, cv_mse, test_mse,
            test_mse / baseline_mse AS mse_ratio, test_pearson
        FROM trials
        QUALIFY row_number() OVER (
            PARTITION BY drug_id, repeat, k ORDER BY cv_mse, n_features, trial_id
        ) = 1
        ORDER BY try_cast(drug_id AS BIGINT), drug_id, repeat, k
    """,
    # Within 5% of the best cross-validation error.
    "smallest_k": """
        SELECT * FROM (
            SELECT * FROM best_by_k WHERE k IS NOT NULL
            QUALIFY cv_mse <= 1.05 * min(cv_mse) OVER (PARTITION BY drug_id, repeat)
        )
        QUALIFY k = min(k) OVER (PARTITION BY drug_id, repeat)
        ORDER BY try_cast(drug_id AS BIGINT), drug_id, repeat
    """,
    "wins": """
        SELECT reducer, learner, sum(share) AS wins
        FROM (SELECT reducer, learner, 1 / count(*) OVER (PARTITION BY drug_id) AS share FROM best)
        GROUP BY ALL ORDER BY wins DESC, reducer, learner
    """,
    "no_gain": """
        SELECT drug_id, drug, avg(test_mse / baseline_mse) AS mse_ratio
        FROM best GROUP BY ALL HAVING mse_ratio >= 1 ORDER BY mse_ratio DESC, drug_id
    """,
    "markers": """
        SELECT reducer, feature, count(DISTINCT drug_id) AS n_drugs, avg(rank) AS mean_rank
        FROM features WHERE rank <= 50 AND type <> 'component'
            -- A reducer without an order has no k, and its ranks mean nothing.
            AND reducer IN (SELECT reducer FROM trials WHERE k IS NOT NULL)
            -- Nor do random ranks, which under another label show by their further draws.
            AND reducer <> 'random'
            AND reducer NOT IN (SELECT reducer FROM reductions WHERE draw > 0)
        GROUP BY ALL ORDER BY reducer, n_drugs DESC, mean_rank, feature
    """,
}
