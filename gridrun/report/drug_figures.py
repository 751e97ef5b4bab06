"""Figures on how well drugs are predicted, and from how few features."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gridrun import analysis
from gridrun.analysis.feature_sets import genome_wide_net
from gridrun.analysis.picks import Pick, constants_note
from gridrun.analysis.run import require
from gridrun.analysis.tradeoffs import with_k
from gridrun.data.findings import count
from gridrun.report import plots
from gridrun.report.cards import Chart, Section, Tabs
from gridrun.report.method_figures import K
from gridrun.report.source import Source
from gridrun.report.style import BLUE, ORANGE, PICKS, Look, looks

FEATURES = Section("features", "How few features are enough")
ACCURACY = Section("accuracy", "How well drugs are predicted")
BY_PICK = ("pick", PICKS)
RATIO = "test MSE / baseline's"
TUNINGS = {"mse": Look("plain tuning", BLUE), "balanced_mse": Look("balanced tuning", ORANGE)}


@FEATURES.figure("The smallest k that is nearly as good")
def smallest_k(source: Source) -> Tabs:
    """The share of drugs whose cross-validation error, at this k or a smaller one, is within the
    given loss of their best."""

    def chart() -> Chart:
        ks, rows = sorted(with_k(source.trials).k.unique()), []
        names = {loss: f"within {100 * loss:g}%" for loss in sorted({0.01, source.loss, 0.1})}
        for loss in names:
            enough = source.smallest_k(loss).k
            rows += [(loss, k, (enough <= k).mean()) for k in ks]
        shades = zip(names.items(), looks(map(str, range(len(names)))).values(), strict=True)
        hue = ("loss", {loss: look._replace(label=name) for (loss, name), look in shades})
        table = pd.DataFrame(rows, columns=["loss", "k", "share"])
        note = f"On the {count(len(enough), 'drug')} that ran more than one k."
        return Chart(table, partial(plots.steps, y="share", hue=hue), K, "drugs (%)", note)

    return {"": chart}


@FEATURES.figure("The best model at each k", "Eckhart 3A, 3B")
def ratio_by_k(source: Source) -> Tabs:
    """Median and quartiles across drugs. The baseline predicts the training mean."""

    def to_baseline() -> Chart:
        table = analysis.side_by_side(partial(analysis.ratio_by_k, source.trials))
        return Chart(table, partial(plots.bands, y="mse_ratio", hue=BY_PICK), K, RATIO)

    def to_reference() -> Chart:
        table = analysis.side_by_side(partial(analysis.k_tradeoff, source.trials))
        close = (table.ratio < 1.1).groupby(table.pick).mean()
        return Chart(
            table,
            partial(plots.bands, y="ratio", hue=BY_PICK),
            K,
            f"test MSE / that at k = {table.reference_k.iloc[0]}",
            f"{close['cv']:.0%} lose under 10% ({close['test']:.0%} when picked by test error).",
        )

    return {"Against the baseline": to_baseline, "Against a large k": to_reference}


@ACCURACY.figure("What picking by test error adds")
def optimism(source: Source) -> Tabs:
    """Both papers name a drug's best model by its test result, which flatters it: with enough
    settings, one is lucky. The distance from the diagonal is that optimism."""

    def chart(papers: Pick, score: str) -> Chart:
        table = source.optimism(papers)
        require(table.dropna(), "a prediction that is not constant")
        draw = partial(plots.scatter, x="by_cv", y="by_test", square=True)
        drugs = count(table.optimism.count(), "drug")
        note = f"Mean optimism {table.optimism.mean():.3f}, over {drugs}."
        note += constants_note(table) if papers == "test_r" else ""
        x, y = f"{score}, picked by cross-validation", f"{score}, picked by test"
        return Chart(table, draw, x, y, note)

    return {
        "Error (Eckhart)": partial(chart, "test", "MSE ratio"),
        "r (Koras)": partial(chart, "test_r", "r"),
    }


@ACCURACY.figure("Each drug's best model", "Koras 3c, 3d")
def best_models(source: Source) -> Tabs:
    """A dot for each drug. RelRMSE is the baseline's RMSE over the model's: above 1 is a gain."""

    def gain(pick: Pick) -> Chart:
        def draw(ax: Axes, table: pd.DataFrame) -> None:
            hue = ("reducer", source.looks["reducer"])
            plots.rule(ax, y=1)
            plots.scatter(ax, table, "test_pearson", "rel_rmse", hue, names="drug")

        table = source.significance(pick).sort_values("test_pearson", ascending=False)
        note = (
            f"Models {PICKS[pick].label}. r is significant for {table.significant.sum():,} of "
            f"{count(len(table), 'drug')}, at a false discovery rate of 5%.{constants_note(table)}"
        )
        return Chart(table, draw, "test r", "RelRMSE", note)

    def by_lines() -> Chart:
        table = analysis.side_by_side(source.significance, "test_r")
        require(table.dropna(subset="test_pearson"), "a prediction that is not constant")
        start = ((table.n_train + table.n_test) // 200 * 200).astype(int)
        table = table.assign(lines=[f"{n} to {n + 199} lines" for n in start])
        draw = partial(plots.boxes, row="lines", x="test_pearson", hue=BY_PICK)
        note = constants_note(table[table.pick == "cv"])
        return Chart(table.iloc[start.argsort()], draw, "test r", note=note)

    return {
        "Gain against r": partial(gain, "cv"),
        "The same, by test r": partial(gain, "test_r"),
        "By number of lines": by_lines,
    }


@ACCURACY.figure("Sensitive and resistant lines", "Eckhart 4")
def sensitive_errors(source: Source) -> Tabs:
    """Test MSE across drugs. Sensitive lines are few, so models tend to miss them. Balanced tuning
    gives both kinds equal weight when cross-validation picks; training stays unweighted."""

    def draw(ax: Axes, table: pd.DataFrame) -> None:
        long = table.melt("tuning", ["sensitive", "resistant"], "lines", "error")
        plots.boxes(ax, long, "lines", "error", ("tuning", TUNINGS))

    table = source.sensitive_errors()
    note = f"On {count(table.drug_id.nunique(), 'drug')} with both kinds of test line."
    return {"": lambda: Chart(table, draw, "test MSE", note=note)}


@ACCURACY.figure("Why RMSE alone misleads", "Koras 3a, 3b")
def rmse_and_spread(source: Source) -> Tabs:
    """The genome-wide elastic net, a dot for each drug. A response that hardly varies has a small
    RMSE even where nothing is predicted."""
    nets = genome_wide_net(source.run)
    accuracy = (1 - analysis.best(nets).set_index("drug_id").test_mse ** 0.5).groupby("drug_id")
    table = analysis.scores(nets).merge(analysis.response_spread(source.run))
    table["one_minus_rmse"] = table.drug_id.map(accuracy.mean())
    by_r = partial(plots.scatter, x="test_pearson", y="one_minus_rmse")
    by_sd = partial(plots.scatter, x="sd", y="test_pearson")
    note, spread = constants_note(table), "standard deviation of the response"
    return {
        "1 - RMSE": lambda: Chart(table, by_r, "test r", "1 - RMSE", note),
        "Spread": lambda: Chart(table, by_sd, spread, "test r", note),
    }
