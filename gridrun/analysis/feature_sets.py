"""Koras' question: are features from prior knowledge as good as the whole genome?"""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from gridrun.analysis.comparison import wins
from gridrun.analysis.drugs import retained_drugs
from gridrun.analysis.picks import Pick, best, favourite, scores
from gridrun.analysis.run import Run, require
from gridrun.analysis.statistics import holm, signed_rank_p

GENOME_WIDE, RESTRICTED = "genome-wide", "restricted"
WITH_SIGNATURES = ("targets_signatures", "pathway_signatures")
CLASSES = {
    **dict.fromkeys(("targets", "pathway_genes", *WITH_SIGNATURES), RESTRICTED),
    **dict.fromkeys(("genome_wide", "stability", "forest_importance"), GENOME_WIDE),
}
BOTH_CLASSES = "a restricted reducer, such as `targets`, beside `genome_wide`"
PAPER_SHOWCASE = ("Dabrafenib", "Linifanib", "Quizartinib")


def classed(run: Run) -> pd.DataFrame:
    """The trials of Koras' reducers, each with its `feature_class`."""
    trials = require(run.using(CLASSES), "Koras' reducers, such as `targets` and `genome_wide`")
    return trials.assign(feature_class=trials.reducer_method.map(CLASSES))


def genome_wide_net(run: Run) -> pd.DataFrame:
    """The trials of the paper's reference model, GW EN."""
    trials = run.using(["genome_wide"], ["elastic_net"])
    return require(trials, "the reducer `genome_wide` with the learner `elastic_net`")


def koras_wins(
    trials: pd.DataFrame, models: Sequence[str] | None = None, pick: Pick = "cv"
) -> pd.DataFrame:
    """Wins of each model among the drugs that Koras' rule retains (Koras 4b, 4d).

    `complete` tells the drugs that have all `models` from the rest, for which a model may not
    have run at all.
    """
    trials = trials if models is None else trials[trials.model.isin(models)]
    kept = retained_drugs(trials)
    complete = trials.groupby("drug_id").model.transform("nunique") == trials.model.nunique()
    retained = trials.assign(complete=complete)[trials.drug_id.isin(kept)]
    require(retained, "a drug for which some model beats the baseline")
    return wins(retained, ["reducer", "learner", "model"], ["complete"], pick)


def class_scores(run: Run, pick: Pick = "cv") -> pd.DataFrame:
    """The `scores` of each class's best model, for the drugs that have both classes."""
    bests = scores(classed(run), ["feature_class"], pick)
    return require(bests[bests.duplicated("drug_id", keep=False)], BOTH_CLASSES)


def class_gaps(run: Run, pick: Pick = "cv") -> pd.DataFrame:
    """Each drug's best r in each class, the `winner` by test r, and their `gap` (Koras 4c)."""
    bests = class_scores(run, pick)
    wide = bests.set_index(["drug_id", "drug", "feature_class"]).test_pearson.unstack()
    wide = wide.reindex(columns=[GENOME_WIDE, RESTRICTED]).rename_axis(columns=None).dropna()
    require(wide, BOTH_CLASSES)
    lead = wide[GENOME_WIDE] - wide[RESTRICTED]
    winner = (lead > 0).map({True: GENOME_WIDE, False: RESTRICTED})
    return wide.assign(winner=winner, gap=lead.abs()).reset_index()


def with_pathways(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    known = run.drugs.loc[run.drugs.target_pathway.fillna("") != "", ["drug_id", "target_pathway"]]
    return require(table.merge(known), "the drugs' target pathways: set `data.compounds`")


def pathway_scores(run: Run) -> pd.DataFrame:
    """The r of each retained drug and model, with its pathway and class (Koras 5).

    The r is missing where every repeat predicted a constant.
    """
    trials = classed(run)
    kept = trials[trials.drug_id.isin(retained_drugs(trials))]
    table = scores(kept, ["feature_class", "model"])
    columns = ["drug_id", "drug", "feature_class", "model", "test_pearson", "n_constant"]
    return with_pathways(run, require(table[columns], "a model that beats the baseline"))


def pathway_tests(by_model: pd.DataFrame) -> pd.DataFrame:
    """The paper's Mann-Whitney test in each pathway of `pathway_scores` (Koras 5a).

    `p_paper` is half the two-sided `p`, whichever class leads. Both count a drug's models as
    independent, which they are not: `pathway_paired_tests` is the valid test.
    """
    rows = []
    for pathway, group in by_model.dropna(subset="test_pearson").groupby("target_pathway"):
        wide, restricted = (
            group.test_pearson[group.feature_class == name] for name in (GENOME_WIDE, RESTRICTED)
        )
        if len(wide) and len(restricted):
            p = stats.mannwhitneyu(wide, restricted, method="asymptotic").pvalue
            rows.append((pathway, group.drug_id.nunique(), wide.median(), restricted.median(), p))
    columns = ["target_pathway", "n_drugs", GENOME_WIDE, RESTRICTED, "p"]
    table = require(pd.DataFrame(rows, columns=columns), BOTH_CLASSES)
    return table.assign(p_paper=table.p / 2)


def pathway_paired_tests(run: Run) -> pd.DataFrame:
    """In each pathway, the mean `lead` in r of genome-wide over restricted, one pair for a drug.

    `p` is Wilcoxon's signed-rank test, and `p_holm` corrects it for the number of pathways.
    """
    gaps = with_pathways(run, class_gaps(run))
    leads = (gaps[GENOME_WIDE] - gaps[RESTRICTED]).groupby(gaps.target_pathway)
    table = leads.agg(n_drugs="size", lead="mean", p=signed_rank_p).reset_index()
    return table.assign(p_holm=holm(table.p))


def showcase(run: Run, n_drugs: int = 3) -> pd.DataFrame:
    """GW EN and the best restricted model on one split, for a few drugs (Koras 8).

    The drugs are the paper's where the run has them, and then those where restricted leads most.
    """
    trials = classed(run)
    restricted = favourite(trials[trials.feature_class == RESTRICTED])
    pairs = restricted.merge(best(genome_wide_net(run)), on=["drug_id", "repeat"])
    pairs = require(pairs, BOTH_CLASSES).sort_values("repeat").drop_duplicates("drug_id")
    order = pairs.assign(
        unnamed=~pairs.drug_x.isin(PAPER_SHOWCASE), behind=pairs.cv_mse_x / pairs.cv_mse_y
    )
    shown = order.sort_values(["unnamed", "behind"]).head(n_drugs)
    ids = shown[["trial_id_y", "trial_id_x"]].to_numpy().ravel()
    return trials.set_index("trial_id").loc[ids].reset_index()
