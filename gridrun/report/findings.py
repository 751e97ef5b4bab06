"""What a run found, in plain sentences."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gridrun import analysis
from gridrun.analysis import Unsupported
from gridrun.analysis.comparison import NOUNS
from gridrun.analysis.feature_sets import GENOME_WIDE, RESTRICTED
from gridrun.analysis.run import require
from gridrun.analysis.statistics import ALPHA, signed_rank_p
from gridrun.errors import name_some
from gridrun.report.cards import Source, count
from gridrun.report.knowledge_figures import ranking_reducers


class Finding(NamedTuple):
    headline: str
    detail: str
    figure: str


def findings(source: Source) -> list[Finding]:
    """Those that the run supports."""
    # With one reducer or one learner, the pairs would say the same again.
    pairs = ["model"] if min(map(len, source.looks.values())) > 1 else []
    writers: list[Callable[[Source], Finding]] = [
        _baseline,
        *(partial(_leader, factor=factor) for factor in (*pairs, "reducer", "learner")),
        *(_enough, _optimism, _sensitive, _knowledge, _genes),
    ]
    found = []
    for write in writers if len(source.trials) else ():
        with suppress(Unsupported):
            found.append(write(source))
    return found


def _baseline(source: Source) -> Finding:
    table = source.significance("cv")
    losing = table[~(table.mse_ratio < 1)]
    detail = (
        f"The median drug's best model has {table.mse_ratio.median():.0%} of the error of "
        f"predicting the mean. Its r is significant for {count(table.significant.sum(), 'drug')}."
    )
    require(table.dropna(subset="mse_ratio"), "a response that varies")
    if len(losing):
        lost = (source.optimism("test").by_test >= 1).sum()
        detail += f" There is no gain for {name_some(losing.drug, 4)}"
        detail += f"; for {lost:,}, no setting at all has one." if lost else "."
    headline = f"Models beat the baseline for {len(table) - len(losing):,} of "
    return Finding(f"{headline}{count(len(table), 'drug')}.", detail, "best_models")


def _leader(source: Source, factor: str) -> Finding:
    found = source.compare(factor)
    pairs, noun = found.differences, NOUNS[factor]
    second = pairs.iloc[0]
    behind = pairs[pairs.method == second.method]
    level = behind.other[(behind.p_holm >= ALPHA) | (behind.n_better < behind.n_drugs / 2)]
    # The p of a method that wins on every drug, after correction.
    if len(pairs) * 2.0 ** (1 - second.n_drugs) >= ALPHA:
        headline = f"Among {noun}s, {second.method} leads."
        verdict = "That is too few drugs for a corrected paired test."
    elif level.empty:
        headline, verdict = f"The best {noun} is {second.method}.", "Its lead is significant."
    else:
        headline = f"Among {noun}s, {second.method} leads, but not clearly."
        verdict = f"It cannot be told from {name_some(level, 2)}."
    detail = (
        f"Of {len(found.methods)} compared, it beats the next, {second.other}, for "
        f"{second.n_better:,} of {count(second.n_drugs, 'drug')}, by {second.difference:.1f}% of "
        f"the baseline's error on average (95% interval {second.low:.1f} to {second.high:.1f}). "
    )
    return Finding(headline, detail + verdict, "differences")


def _enough(source: Source) -> Finding:
    table = source.smallest_k(source.loss)
    k, best_k = (int(table[c].quantile(0.5, interpolation="higher")) for c in ("k", "best_k"))
    cost = table.test_loss.mean()
    return Finding(
        f"For {(table.k <= k).sum():,} of {count(len(table), 'drug')}, k = {k:,} is enough.",
        f"That keeps the cross-validation error within {100 * source.loss:g}% of the best, which "
        f"needs a median of {count(best_k, 'feature')}. Taking each drug's smallest such k "
        f"{'lowers' if cost < 0 else 'raises'} its test error by {abs(cost):.1%} on average.",
        "smallest_k",
    )


def _optimism(source: Source) -> Finding:
    table = require(source.optimism("test").dropna(), "a response that varies")
    require(table[table.optimism > 0], "a pick that differs")
    honest, flattered = table.by_cv.mean(), table.by_test.mean()
    return Finding(
        f"Picking by test error would look {1 - flattered / honest:.1%} better than it is.",
        f"The papers pick that way. It would put the mean error at {flattered:.1%} of the "
        f"baseline's, against {honest:.1%} for the pick by cross-validation, which is used here.",
        "optimism",
    )


def _sensitive(source: Source) -> Finding:
    table = source.sensitive_errors()
    medians = table.groupby("tuning")[["sensitive", "resistant"]].median()
    plain, balanced = medians.loc["mse"], medians.loc["balanced_mse"]
    require(medians[medians.resistant > 0], "an error to compare with")
    return Finding(
        f"The error on sensitive lines is {plain.sensitive / plain.resistant:.1f} times that on "
        "resistant ones.",
        f"The median MSE is {plain.sensitive:.3g} against {plain.resistant:.3g}. With balanced "
        f"tuning it is {balanced.sensitive:.3g} against {balanced.resistant:.3g}.",
        "sensitive_errors",
    )


def _knowledge(source: Source) -> Finding:
    gaps = analysis.class_gaps(source.run)
    p = signed_rank_p(gaps[GENOME_WIDE] - gaps[RESTRICTED])
    return Finding(
        f"Features from targets match or beat the whole genome for "
        f"{(gaps.winner == RESTRICTED).sum():,} of {count(len(gaps), 'drug')}.",
        f"The median r is {gaps[RESTRICTED].median():.2f} with them and "
        f"{gaps[GENOME_WIDE].median():.2f} genome-wide (paired p = {p:.2g}).",
        "feature_set_wins",
    )


def _genes(source: Source) -> Finding:
    reducer = ranking_reducers(source, "elastic_net")[0]
    table = source.marker_signs(reducer, "cv")
    top, *others = require(table[table.n_drugs >= 2], "a shared gene").head(4).itertuples()
    kind, share = max(
        ("resistance", top.positive), ("sensitivity", 1 - top.positive), key=lambda x: x[1]
    )
    rest = ", ".join(f"{row.feature} ({row.n_drugs:.0f})" for row in others)
    return Finding(
        f"{top.feature} is the gene used most, for {top.n_drugs:.0f} drugs.",
        f"In the best elastic nets on {reducer}, more of it goes with {kind} for {share:.0%} of "
        "them." + (f" Next are {rest}." if rest else ""),
        "marker_signs",
    )
