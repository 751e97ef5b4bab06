"""Which features the reducers choose and the models use."""

from collections.abc import Sequence

import pandas as pd

from gridrun.analysis.feature_sets import WITH_SIGNATURES
from gridrun.analysis.picks import Pick, best, favourite
from gridrun.analysis.run import Run, Unsupported, require

SHARE_TOLERANCE = 1e-5
TOP_COUNTS = (1, 2, 3, 5, 8, 10, 15, 20)
# The reducers whose lists differ by drug, and are in order even with `k: all`.
RANKING = ("mrmr", "correlation", "enrichment", "stability", "forest_importance")


def marker_frequency(run: Run, reducer: str, k: int = 50) -> pd.DataFrame:
    """For each feature, the drugs with it in a reducer's first `k`, and its rank (Eckhart 6A).

    A drug's repeats share its one count. `k` is cut to the longest list that a drug's trials used.
    """
    trials = _choosing(run, reducer)
    in_order = trials.k.notna().any() or trials.reducer_method.isin(RANKING).any()
    if not in_order:
        raise Unsupported(f"It needs ranked features, and `{reducer}` gave an unordered set.")
    lists = trials.groupby(["drug_id", "reducer", "repeat"]).n_features.max().clip(upper=k)
    lists = lists.reset_index()
    ranks = run.query(
        """
        SELECT feature, rank, weight FROM features JOIN lists USING (drug_id, reducer, repeat)
        WHERE rank <= n_features ORDER BY ALL
        """,
        lists=lists.assign(weight=_weights(lists)),
    )
    table = _tally(require(ranks, f"the reducer `{reducer}`"))
    return table.assign(of_drugs=lists.drug_id.nunique(), k=lists.n_features.max())


def marker_signs(run: Run, reducer: str, pick: Pick = "cv", top: int | None = None) -> pd.DataFrame:
    """For each feature, its coefficients in the drugs' best elastic nets (Eckhart 6B).

    `n_drugs` have a non-zero one, `positive` is their share with more of the feature meaning a
    higher response (resistance), and `mean_rank` is by absolute size. With `top`, only that many
    of each net's largest coefficients count.
    """
    trials = _choosing(run, reducer)
    needed = f"the reducer `{reducer}` with the learner `elastic_net`"
    picked = best(require(trials[trials.learner_method == "elastic_net"], needed), pick=pick)
    used = require(run.rows_of("importances", ["feature", "importance"], picked), needed)
    used = used.merge(picked[["trial_id"]].assign(weight=_weights(picked)))
    used["rank"] = used.importance.abs().groupby(used.trial_id).rank(ascending=False)
    used = used if top is None else require(used[used["rank"] <= top], needed)
    table = _tally(used).assign(of_drugs=picked.drug_id.nunique())
    positive = (used.weight * (used.importance > 0)).groupby(used.feature).sum()
    return table.assign(positive=table.feature.map(positive) / table.n_drugs)


def top_features(run: Run, trials: pd.DataFrame, n: int = 10) -> pd.DataFrame:
    """The `n` most important features of each drug and model in `trials`.

    Give one trial for each repeat, as `favourite` does. Importances are averaged over them, with
    zero where a feature is unused, and ranked by absolute size. They are `signed` coefficients,
    unless they are shares: none negative, and summing to one.
    """
    group = ["drug_id", "drug", "model"]
    weighted = trials[["trial_id", *group]].assign(weight=_weights(trials, group))
    used = weighted.merge(run.rows_of("importances", ["feature", "type", "importance"], trials))
    own = used.groupby("trial_id").importance
    shares = (own.transform("min") >= 0) & ((own.transform("sum") - 1).abs() < SHARE_TOLERANCE)
    used["signed"] = (~shares).groupby([used.drug_id, used.model]).transform("any")
    used["importance"] *= used.weight
    table = used.groupby([*group, "feature", "type", "signed"], as_index=False).importance.sum()
    sizes = table.importance.abs().groupby([table.drug_id, table.model])
    table["rank"] = sizes.rank(method="first", ascending=False).astype(int)
    return table[table["rank"] <= n].sort_values([*group, "rank"], ignore_index=True)


def type_shares(run: Run, pick: Pick = "cv", n_drugs: int = 50) -> pd.DataFrame:
    """Each data type's `share` of the `top` features of the models with signatures (Koras 6).

    It takes each drug's best such model that holds every type, and the drugs with the highest r.
    """
    needed = "`targets_signatures` or `pathway_signatures`, with a learner that has importances"
    trials = require(run.explained[run.explained.reducer_method.isin(WITH_SIGNATURES)], needed)
    held = run.query(
        """
        SELECT drug_id, reducer, count(DISTINCT type) AS n_types
        FROM features SEMI JOIN lists USING (drug_id, reducer, repeat) GROUP BY ALL
        """,
        lists=trials[["drug_id", "reducer", "repeat"]].drop_duplicates(),
    )
    chosen = favourite(trials.merge(held[held.n_types == held.n_types.max()]), pick)
    leading = chosen.groupby("drug_id").test_pearson.mean().nlargest(n_drugs).index
    top = top_features(run, chosen[chosen.drug_id.isin(leading)], max(TOP_COUNTS))
    require(top, needed)
    shares = {n: top.type[top["rank"] <= n].value_counts(normalize=True) for n in TOP_COUNTS}
    table = pd.concat(shares, names=["top", "type"]).rename("share").reset_index()
    return table.assign(n_drugs=top.drug_id.nunique())


def _choosing(run: Run, reducer: str) -> pd.DataFrame:
    """The trials of a reducer whose features can be read as markers."""
    require(run.trials[run.trials.reducer == reducer], f"the reducer `{reducer}`")
    trials = run.gene_selecting[run.gene_selecting.reducer == reducer]
    needed = f"a reducer that selects genes, and not at random, which `{reducer}` is not"
    return require(trials[trials.reducer_method != "random"], needed)


def _weights(rows: pd.DataFrame, group: Sequence[str] = ("drug_id",)) -> pd.Series:
    """One over the number of repeats."""
    return 1 / rows.groupby(list(group))["repeat"].transform("nunique")


def _tally(ranks: pd.DataFrame) -> pd.DataFrame:
    sums = ranks.assign(ranked=ranks["rank"] * ranks.weight).groupby("feature")
    count = sums.weight.sum()
    table = pd.DataFrame({"n_drugs": count, "mean_rank": sums.ranked.sum() / count}).reset_index()
    return table.sort_values(["n_drugs", "mean_rank"], ascending=[False, True], ignore_index=True)
