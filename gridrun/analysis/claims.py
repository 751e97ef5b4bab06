"""The papers' published results, each beside the same quantity in a run."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import pandas as pd

from gridrun.analysis import feature_sets, markers, tradeoffs
from gridrun.analysis.comparison import compare, wins
from gridrun.analysis.drugs import baseline_check, sensitive_errors
from gridrun.analysis.feature_sets import GENOME_WIDE, RESTRICTED
from gridrun.analysis.picks import Pick, constants_note, favourite, scores
from gridrun.analysis.run import Run, Unsupported, require

# What is claimed, the published value, and how to measure it under a pick.
Claim = tuple[str, str, Callable[[Pick], str]]

# Koras' ten best drugs by GDSC id: name, best model, r and RelRMSE.
KORAS_DRUGS = {
    "1373": ("Dabrafenib", "OT+S RF", 0.753, 1.514),
    "277": ("Linifanib", "OT RF", 0.750, 1.483),
    "1372": ("Trametinib", "GW EN", 0.709, 1.405),
    "281": ("Alectinib", "GW EN", 0.700, 1.408),
    "52": ("GNF-2", "OT EN", 0.698, 1.247),
    "1378": ("Bleomycin 50 uM", "GW EN", 0.633, 1.282),
    "1008": ("Methotrexate", "GW EN", 0.627, 1.274),
    "1494": ("SN-38", "GW EN", 0.617, 1.274),
    "1377": ("Afatinib", "OT EN", 0.614, 1.254),
    "254": ("Quizartinib", "PG RF", 0.604, 1.421),
}
KORAS_FEATURES = {"targets": 3, "pathway_genes": 387, "forest_importance": 70, "stability": 1155}
KORAS_LINES = {"targets": 849, "pathway_genes": 818, "genome_wide": 876}
KORAS_LEADING = {"1373": "BRAF mutation, a BRAF signature, skin", "277": "FLT3", "254": "FLT3"}


def eckhart_claims(run: Run) -> pd.DataFrame:
    """Eckhart et al. 2024: `published`, beside this run `by_cv` and `by_test` (their pick)."""
    return _measured([*_eckhart_methods(run), *_eckhart_models(run)], "test")


def koras_claims(run: Run) -> pd.DataFrame:
    """Koras et al. 2020: `published`, beside this run `by_cv` and `by_test` (their pick)."""
    return _measured([*_koras_summary(run), *_koras_classes(run), *_koras_drugs(run)], "test_r")


def _measured(claims: list[Claim], papers: Pick) -> pd.DataFrame:
    def measure(how: Callable[[Pick], str], pick: Pick) -> str:
        try:
            return how(pick)
        except Unsupported as reason:
            return f"Not measured. {reason}"

    rows = [(what, told, measure(how, "cv"), measure(how, papers)) for what, told, how in claims]
    return pd.DataFrame(rows, columns=["claim", "published", "by_cv", "by_test"])


def _share(flags: pd.Series) -> str:
    return f"{flags.mean():.0%} of {len(flags):,}"


def _listed(values: pd.Series, form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in values.items())


def _eckhart_methods(run: Run) -> Iterator[Claim]:
    shared = cache(partial(compare, run.trials))

    def order(factor: str, column: str, keep: float, _: Pick) -> str:
        found = shared(factor, keep)
        means = found.trials.groupby(factor)[column].mean().sort_values()
        return f"{_listed(means, '.3g')} ({found.n_cells:,} cells)"

    def most_wins(only_shared: bool, pick: Pick) -> str:
        trials = shared("model", 0.5).trials if only_shared else run.trials
        won = (
            wins(require(trials, "a finished trial"), ["model"], pick=pick).set_index("model").wins
        )
        return f"{_listed(won.nlargest(3), '.3g')} (of {trials.drug_id.nunique()})"

    def pca_places(_: Pick) -> str:
        trials = tradeoffs.with_k(run.trials)
        found = compare(trials[trials.k == trials.k.max()], "reducer")
        require(found.trials.query("reducer == 'pca'"), "`pca` at the largest k")
        places = found.trials.groupby(["learner", "reducer"]).test_mse.mean().unstack().rank(axis=1)
        return f"{_listed(places.pca, 'g')} (of {len(found.methods)}, at k={trials.k.max()})"

    ends = "elastic net first, networks last"
    middle = "MRMR and correlation, then PCA; random and IntOGen last"
    yield "Learners by seconds for a trial", ends, partial(order, "learner", "seconds", 0)
    yield "Learners by mean test MSE", "networks last", partial(order, "learner", "test_mse", 0)
    yield "Reducers by mean test MSE", middle, partial(order, "reducer", "test_mse", 0.5)
    yield "The same, with all that share a cell", middle, partial(order, "reducer", "test_mse", 0)
    split = "first for elastic net and networks, not for trees"
    yield "PCA's place among reducers at the largest k", split, pca_places
    winner = "PCA with elastic net, 76 of 179"
    yield "Most drugs won, among all trials", winner, partial(most_wins, False)
    yield "The same, on shared cells", winner, partial(most_wins, True)


def _eckhart_models(run: Run) -> Iterator[Claim]:
    trials = run.trials
    by_k = cache(partial(tradeoffs.ratio_by_k, trials))

    def within(limit: float, pick: Pick) -> str:
        per_drug = _share(scores(trials, pick=pick).mse_ratio <= limit)
        return f"{_share(by_k(pick).mse_ratio <= limit)} drugs and k; {per_drug} drugs"

    def small_loss(pick: Pick) -> str:
        table = tradeoffs.k_tradeoff(trials, pick)
        return f"{_share(table.ratio < 1.1)} (against k={table.reference_k.iloc[0]})"

    def beats(other: str, pick: Pick) -> str:
        return _share(tradeoffs.reducer_tradeoff(trials, "correlation", other, pick).ratio < 1)

    def balanced(_: Pick) -> str:
        medians = sensitive_errors(run).groupby("tuning")[["sensitive", "resistant"]].median()
        plain, tuned = medians.loc["mse"], medians.loc["balanced_mse"]
        return ", ".join(f"{kind} {plain[kind]:.3g} to {tuned[kind]:.3g}" for kind in medians)

    def counts(pick: Pick) -> str:
        found = markers.marker_signs(run, "mrmr", pick).set_index("feature")
        named = _listed(found.n_drugs.reindex(["BCL2L1", "SLC27A5"]).fillna(0), ".3g")
        most = _listed(found.n_drugs.head(3), ".3g")
        return f"{named} (of {found.of_drugs.iloc[0]}); most often {most}"

    for limit, published in (1, "all"), (0.8, "80%"), (0.6, "18%"):
        yield f"Best models with an MSE ratio up to {limit}", published, partial(within, limit)
    yield "Smaller k that lose under 10%", "63%", small_loss
    yield "Correlation beats PCA", "37%", partial(beats, "pca")
    yield "Correlation beats IntOGen", "93%", partial(beats, "intogen")
    yield "Median MSE, from plain to balanced tuning", "sensitive falls, resistant rises", balanced
    yield "Drugs with a coefficient under MRMR", "BCL2L1 55, SLC27A5 46 (of 179)", counts
    yield "Correlation models beat the multi-omics network", "all 170", partial(_beat_net, run)


def _beat_net(run: Run, pick: Pick) -> str:
    ours = scores(run.using(["correlation"], ["elastic_net", "random_forest"]), pick=pick)
    nets = scores(run.using(learners=["multi_omics_net"]), ["model"], pick)
    paired = require(ours.merge(nets, on="drug_id"), "`multi_omics_net` beside `correlation`")
    won = (paired.test_mse_x < paired.test_mse_y).groupby(paired.model_y)
    return "; ".join(f"{model}: {_share(flags)}" for model, flags in won)


def _koras_summary(run: Run) -> Iterator[Claim]:
    def median(reducer: str, learners: list[str], column: str, pick: Pick) -> str:
        trials = run.using([reducer], learners) if reducer else feature_sets.classed(run)
        table = scores(require(trials, f"the reducer `{reducer}`"), pick=pick)
        table["lines"] = table.n_train + table.n_test
        note = constants_note(table) if column == "test_pearson" else ""
        return f"{table[column].median():.4g} ({table[column].count()} drugs).{note}"

    def retained(_: Pick) -> str:
        kept = baseline_check(feature_sets.classed(run)).retained
        return f"{kept.sum()} of {len(kept)}"

    net = ["elastic_net"]
    yield "Median r, GW EN", "0.39", partial(median, "genome_wide", net, "test_pearson")
    yield "Median r, PG+S EN", "0.37", partial(median, "pathway_signatures", net, "test_pearson")
    yield "Median r, best model", "0.42", partial(median, "", [], "test_pearson")
    yield "Drugs with a gain over the baseline", "232 of 251", retained
    for name, count in KORAS_FEATURES.items():
        # The paper counts the tissues as one feature, where gridrun counts their columns.
        yield f"Median features, {name}", f"{count:,}", partial(median, name, [], "n_features")
    for name, count in KORAS_LINES.items():
        yield f"Median lines, {name}", f"{count:,}", partial(median, name, [], "lines")


def _koras_classes(run: Run) -> Iterator[Claim]:
    def won(keep: float, pick: Pick) -> str:
        trials = feature_sets.classed(run)
        table = feature_sets.koras_wins(trials, compare(trials, "model", keep).methods, pick)
        counts = table[table.complete].set_index("model").wins.sort_values(ascending=False)
        return f"{_listed(counts, '.3g')} (of {counts.sum():.0f})"

    def gaps(pick: Pick) -> str:
        grouped = feature_sets.class_gaps(run, pick).groupby("winner").gap
        return ", ".join(f"{name} {gap.median():.3f} ({len(gap)} drugs)" for name, gap in grouped)

    @cache
    def pathways() -> str:
        tests = feature_sets.pathway_tests(feature_sets.pathway_scores(run))
        leading = tests[tests[GENOME_WIDE] > tests[RESTRICTED]]
        clear = ", ".join(leading.target_pathway[leading.p_paper < 0.05]) or "none"
        return f"{len(leading)} of {len(tests)}; significantly in {clear}"

    published = "GW EN 85, +S sets 35, OT or PG 20, GW RF 11, GW SEL RF 9, GW SEL EN 2 (of 162)"
    yield "Wins, all models", published, partial(won, 0)
    yield "Wins, the models that ran on most drugs", published, partial(won, 0.5)
    yield "Median gap in r, by winner", "genome-wide 0.034, restricted 0.028", gaps
    yield (
        "Pathways that genome-wide leads",
        "15 of 24; significantly in DNA replication, metabolism, apoptosis regulation, other",
        lambda _: pathways(),
    )


def _koras_drugs(run: Run) -> Iterator[Claim]:
    def of(drug_id: str) -> pd.DataFrame:
        trials = feature_sets.classed(run)
        return require(trials[trials.drug_id == drug_id], f"the drug {drug_id} of GDSC1")

    def result(drug_id: str, pick: Pick) -> str:
        table = require(scores(of(drug_id), pick=pick), "a prediction that is not constant")
        [row] = table.itertuples()
        return f"{row.model}, r {row.test_pearson:.3f}, RelRMSE {row.rel_rmse:.3f}"

    def leading(drug_id: str, pick: Pick) -> str:
        restricted = require(of(drug_id).query("feature_class == @RESTRICTED"), "`targets`")
        return ", ".join(markers.top_features(run, favourite(restricted, pick), 3).feature)

    for drug_id, (name, model, r, rel_rmse) in KORAS_DRUGS.items():
        yield name, f"{model}, r {r:.3f}, RelRMSE {rel_rmse:.3f}", partial(result, drug_id)
    for drug_id, features in KORAS_LEADING.items():
        yield f"Top features, {KORAS_DRUGS[drug_id][0]}", features, partial(leading, drug_id)
