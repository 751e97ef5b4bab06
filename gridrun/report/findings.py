"""What a run found, in plain sentences."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pandas as pd

from gridrun import analysis
from gridrun.analysis import Unsupported
from gridrun.analysis.baselines import AGREEMENT, MODEL, SENSITIVITY, TISSUE_MEAN
from gridrun.analysis.comparison import NOUNS
from gridrun.analysis.feature_sets import GENOME_WIDE, RESTRICTED, class_scores
from gridrun.analysis.picks import constants_note
from gridrun.analysis.run import require
from gridrun.analysis.statistics import ALPHA, signed_rank_p
from gridrun.data.findings import count
from gridrun.errors import name_some
from gridrun.report.baseline_figures import lacking
from gridrun.report.cards import p_value
from gridrun.report.drug_panels import TOP_GENES
from gridrun.report.gene_figures import LARGEST, ranking_reducers
from gridrun.report.source import Source


class Finding(NamedTuple):
    headline: str
    detail: str
    figure: str
    tab: str = ""


def findings(source: Source) -> list[Finding]:
    """Those that the run supports."""
    # With one reducer or one learner, their combinations would say the same again.
    combined = ["model"] if min(map(len, source.looks.values())) > 1 else []
    writers: list[Callable[[Source], Finding]] = [
        *(_baseline, _tissue, _general_sensitivity, _second_screen),
        *(partial(_leader, factor=factor) for factor in (*combined, "reducer", "learner")),
        *(_enough, _optimism, _sensitive, _knowledge, _genes),
    ]
    found = []
    for write in writers if len(source.trials) else ():
        with suppress(Unsupported):
            found.append(write(source))
    return found


def _baseline(source: Source) -> Finding:
    table = source.significance("cv")
    require(table.dropna(subset="mse_ratio"), "a response that varies")
    losing = table[~(table.mse_ratio < 1)]
    detail = (
        f"The baseline predicts the mean. The median drug's best model has "
        f"{table.mse_ratio.median():.0%} of its error, and r is significant for "
        f"{count(table.significant.sum(), 'drug')}."
    )
    if len(losing):
        hopeless = analysis.baseline_check(source.trials).query("~any_beats_baseline").drug
        detail += f" There is no gain for {name_some(losing.drug, 3)}."
        if len(hopeless):
            detail += f" Not even the luckiest setting gains for {name_some(hopeless, 3)}."
    headline = f"Models beat the baseline for {len(table) - len(losing):,} of "
    return Finding(f"{headline}{count(len(table), 'drug')}.", detail, "best_models")


def _tissue(source: Source) -> Finding:
    beside = source.beside_baselines()
    if TISSUE_MEAN not in set(beside.predictor):
        return Finding(
            "Tissue is unknown, so the models may have learned no more than that.",
            "Set data.tissues to get the tissue mean as a baseline, and r within tissue.",
            "within_tissue",
        )
    within = ""
    with suppress(Unsupported):
        table = analysis.within_tissue(beside)
        within = (
            f" The median r is {table.test_pearson.median():.2f} overall, and "
            f"{table.within_tissue_pearson.median():.2f} within tissue.{lacking(source, table)}"
        )
    if source.run.by_tissue:
        detail = f"So the tissue mean is the training mean.{within}"
        return Finding("Every score is on tissues that no model has seen.", detail, "within_tissue")
    headline, detail = _contest(source, TISSUE_MEAN, "the tissue mean")
    return Finding(headline, detail + within, "baselines", "Tissue mean")


def _general_sensitivity(source: Source) -> Finding:
    headline, detail = _contest(source, SENSITIVITY, "general drug sensitivity")
    detail += (
        " It is a yardstick, not a model: it reads each test line's response to the other drugs, "
        "which a new sample does not come with."
    )
    return Finding(headline, detail, "baselines", "General sensitivity")


def _contest(source: Source, baseline: str, name: str) -> tuple[str, str]:
    table = source.against(baseline)
    won, ratio = (table[MODEL] < table[baseline]).sum(), (table[MODEL] / table[baseline]).median()
    return (
        f"Models beat {name} for {won:,} of {count(len(table), 'drug')}.",
        f"The median drug's best model has {ratio:.0%} of its error.",
    )


def _second_screen(source: Source) -> Finding:
    table = analysis.cross_screen(source.beside_baselines())
    return Finding(
        f"On the second screen, the median r is {table.external_pearson.median():.2f}.",
        f"That is over {count(len(table), 'drug')}, whose median r on their own screen is "
        f"{table.test_pearson.median():.2f}. On the same test lines, the two screens agree with "
        f"each other at {table[AGREEMENT].median():.2f}.{lacking(source, table)}",
        "cross_screen",
    )


def verdict(pairs: pd.DataFrame, noun: str) -> tuple[str, str]:
    """A headline on the first method of `paired_differences`, and the reason for it.

    A method is named only if its interval against every other lies above zero.
    """
    first, n_drugs = pairs.method.iloc[0], pairs.n_drugs.iloc[0]
    behind = pairs[pairs.method == first]
    level = (behind.low <= 0) | (behind.n_better <= n_drugs / 2)
    # The p of a method that wins on every drug, after correction.
    testable = len(pairs) * 2.0 ** (1 - n_drugs) < ALPHA
    if testable:
        level |= behind.p_holm >= ALPHA
    if level.any():
        reason = (
            "Once all pairs are corrected for, it cannot be told from {}."
            if testable
            else "It is level with {}. The drugs are too few for a corrected test."
        )
        return f"No {noun} is clearly the best.", reason.format(name_some(behind.other[level], 2))
    if testable:
        return f"The best {noun} is {first}.", "Its lead is significant."
    headline = f"On these {n_drugs} drugs, the best {noun} is {first}."
    return headline, "They are too few for a corrected test."


def _leader(source: Source, factor: str) -> Finding:
    found = source.compare(factor)
    second = found.differences.iloc[0]
    among = f" of the {len(found.methods)} compared" if found.left_out else ""
    headline, reason = verdict(found.differences, NOUNS[factor] + among)
    lead = f"{second.difference:.1f}" if second.difference >= 0.1 else "under 0.1"
    detail = (
        f"Of {len(found.methods)} compared, {second.method} has the lowest mean error. It beats "
        f"{second.other} for {second.n_better:,} of {count(second.n_drugs, 'drug')}, and on "
        f"average by {lead}% of the baseline's error (95% interval "
        f"{second.low:.1f} to {second.high:.1f}). {reason}"
    )
    if found.left_out:
        detail += f" Not compared: {name_some(found.left_out, 3)}."
    return Finding(headline, detail, "differences", f"{NOUNS[factor].capitalize()}s")


def _enough(source: Source) -> Finding:
    table = source.smallest_k(source.loss)
    k, best_k = (int(table[c].quantile(0.5, interpolation="higher")) for c in ("k", "best_k"))
    cost = table.test_loss.mean()
    numbered = source.trials.k.notna()
    reducers = name_some(sorted(source.trials.reducer[numbered].unique()), 4)
    return Finding(
        f"For {(table.k <= k).sum():,} of {count(len(table), 'drug')}, k = {k:,} is enough.",
        f"That keeps the cross-validation error within {100 * source.loss:g}% of that at the "
        f"best k, whose median is {best_k:,}. Taking each drug's smallest such k "
        f"{'lowers' if cost < 0 else 'raises'} its test error by {abs(cost):.1%} on average."
        + ("" if numbered.all() else f" Only {reducers} ran with a k."),
        "smallest_k",
    )


def _optimism(source: Source) -> Finding:
    table = require(source.optimism("test").dropna(), "a response that varies")
    honest, flattered = table.by_cv.mean(), table.by_test.mean()
    # Over repeats, the papers keep one setting, which can do worse than a pick within each.
    if flattered >= honest:
        raise Unsupported("It needs a pick by test error that flatters.")
    return Finding(
        f"Picking by test error would understate the error by {1 - flattered / honest:.1%}.",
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
        f"{gaps[GENOME_WIDE].median():.2f} genome-wide (paired {p_value(p)})."
        + constants_note(class_scores(source.run)),
        "feature_set_wins",
        "By how much",
    )


def _genes(source: Source) -> Finding:
    reducer = ranking_reducers(source, "elastic_net")[0]
    # Among hundreds of small coefficients, some gene recurs by chance.
    table = source.marker_signs(reducer, "cv", TOP_GENES)
    top, *others = require(table[table.n_drugs >= 2], "a shared gene").head(4).itertuples()
    kind, share = max(
        ("resistance", top.positive), ("sensitivity", 1 - top.positive), key=lambda x: x[1]
    )
    rest = ", ".join(f"{row.feature} ({row.n_drugs:.0f})" for row in others)
    return Finding(
        f"{top.feature} is a top gene for {top.n_drugs:.0f} of {count(top.of_drugs, 'drug')}.",
        f"It has one of the {TOP_GENES} largest coefficients in their best elastic nets on "
        f"{reducer}, and more of it goes with {kind} for {share:.0%} of them."
        + (f" Next: {rest}." if rest else ""),
        "marker_signs",
        LARGEST,
    )
