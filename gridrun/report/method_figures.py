"""Figures that compare reducers and learners."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from gridrun import analysis
from gridrun.analysis import Comparison
from gridrun.analysis.comparison import NOUNS
from gridrun.analysis.picks import Pick
from gridrun.data.findings import count
from gridrun.errors import name_some
from gridrun.report import plots
from gridrun.report.cards import Chart, Section, Tabs, p_value
from gridrun.report.source import Source
from gridrun.report.style import PICKS

METHODS = Section("methods", "Which method to use")
TIME = Section("time", "What it cost")
FACTORS = {"Reducers": "reducer", "Learners": "learner", "Combinations": "model"}
MAX_ROWS = 12
K = "features (k)"


def basis(found: Comparison) -> str:
    """What a comparison rests on, and what it leaves out."""
    who = "both" if len(found.methods) == 2 else f"all {len(found.methods)}"
    limits: dict[str, Sequence[object]] = {
        " Only with {}.": found.only_with,
        " Without k = {}, which some lack.": found.unshared_k,
        " Too few shared cells for {}.": found.left_out,
    }
    return (
        f"On the {count(found.n_cells, 'grid cell')} of {count(found.n_drugs, 'drug')} that {who} "
        f"{NOUNS[found.factor]}s finished."
    ) + "".join(form.format(name_some(names, 4)) for form, names in limits.items() if names)


def _with_every_k(source: Source, chart: Callable[[Comparison], Chart]) -> Tabs:
    """A tab that keeps a k which one reducer lacks, as IntOGen does the largest, by dropping it."""
    with suppress(analysis.Unsupported):
        if lost := source.compare("reducer").unshared_k:
            found = source.compare_at_every_k("reducer")
            if len(found.unshared_k) < len(lost) and found.trials.k.notna().any():
                return {"Reducers with every k": partial(chart, found)}
    return {}


def _comparisons(source: Source, chart: Callable[[Comparison], Chart]) -> Tabs:
    """A tab for each factor, and another with every method where some ran on few cells."""
    tabs = {}
    for tab, factor in FACTORS.items():
        tabs[tab] = partial(lambda factor: chart(source.compare(factor)), factor)
        try:
            usual, fullest = source.compare(factor), source.compare(factor, 0)
        except analysis.Unsupported:
            continue
        if len(fullest.methods) > len(usual.methods) and fullest.n_drugs > 2:
            tabs[f"More {tab.lower()}"] = partial(chart, fullest)
    return {**tabs, **_with_every_k(source, chart)}


@METHODS.figure("Mean rank across drugs")
def ranks(source: Source) -> Tabs:
    """Each drug ranks the methods by test error, after cross-validation has picked their other
    settings. A black bar joins methods that cannot be told apart; the shading reaches one critical
    difference from the best (Friedman's test, then Nemenyi's at 5%)."""

    def chart(found: Comparison) -> Chart:
        ranking = analysis.friedman(found.errors)
        critical = ranking.critical_difference
        table = ranking.ranks.rename_axis("method").rename("mean_rank").reset_index()
        return Chart(
            table.assign(critical_difference=critical, friedman_p=ranking.p),
            partial(plots.rank_diagram, groups=ranking.groups(), critical=critical),
            "mean rank (1 is best)",
            note=f"Friedman {p_value(ranking.p)}, critical difference {critical:.2f}. "
            + basis(found),
        )

    return _comparisons(source, chart)


@METHODS.figure("How far behind the best")
def differences(source: Source) -> Tabs:
    """Each method's extra test error, paired by drug, in percent of the baseline's error, with a
    95% bootstrap interval. A filled dot is significant (Wilcoxon, Holm-corrected for all pairs)."""

    def chart(found: Comparison) -> Chart:
        table = found.differences
        leader = table.method.iloc[0]
        return Chart(
            table,
            lambda ax, t: plots.intervals(ax, t[t.method == leader], "other", "difference"),
            "extra error (%)",
            note=f"Against {leader}. {basis(found)}",
        )

    return _comparisons(source, chart)


def _win_bars(found: Comparison, by: list[str], unit: str) -> Chart:
    row = found.factor
    table = analysis.side_by_side(partial(analysis.wins, found.trials, [row], by))
    table = table.groupby([row, "pick"], as_index=False).wins.sum()
    table = table.sort_values(["pick", "wins"], ascending=[True, False])
    most = table.groupby(row).wins.max()
    shown = (most[most > 0] if len(most) > MAX_ROWS else most).nlargest(MAX_ROWS).index
    cut = f" Shown: the {len(shown)} that win most." if len(shown) < len(most) else ""
    return Chart(
        table,
        lambda ax, t: plots.bars(ax, t[t[row].isin(shown)], row, "wins", ("pick", PICKS)),
        unit,
        note=basis(found) + cut,
    )


@METHODS.figure("Drugs won", "Eckhart 2C, 2F")
def wins(source: Source) -> Tabs:
    """How often each method gives a drug's best model. Repeats and ties share a win."""

    def overall(factor: str) -> Chart:
        return _win_bars(source.compare(factor), [], "drugs won")

    def genes() -> Chart:
        return _win_bars(analysis.compare(source.run.gene_selecting, "reducer"), [], "drugs won")

    def every_k() -> Chart:
        return _win_bars(_over_k(source, "model"), ["k"], "wins, over all k")

    tabs = {tab: partial(overall, factor) for tab, factor in FACTORS.items()}
    mixed = len(source.run.gene_selecting) < len(source.trials)
    only_genes = {"Gene-selecting only": genes} if mixed else {}
    return {**tabs, **only_genes, "Combinations, k by k": every_k}


def _over_k(source: Source, factor: str) -> Comparison:
    try:
        return source.compare_over_k(factor)
    except analysis.Unsupported:
        raise analysis.Unsupported(f"It needs two {NOUNS[factor]}s at several k.") from None


@METHODS.figure("Test error against k", "Eckhart 1")
def error_by_k(source: Source) -> Tabs:
    """Mean test MSE over the drugs and the other methods. No pick is involved."""

    def chart(found: Comparison) -> Chart:
        draw = partial(plots.lines, y="test_mse", hue=(found.factor, source.looks[found.factor]))
        return Chart(analysis.error_by_k(found), draw, K, "mean test MSE", basis(found))

    return {
        "Reducers": lambda: chart(_over_k(source, "reducer")),
        **_with_every_k(source, chart),
        "Learners": lambda: chart(_over_k(source, "learner")),
    }


def _stacked_wins(source: Source, every_k: bool) -> Tabs:
    def chart(found: Comparison, pick: Pick = "cv") -> Chart:
        factor: str = found.factor
        of, by = ([factor], ["k"]) if every_k else (["k", factor], [])
        table = analysis.wins(found.trials, of, by, pick).assign(pick=pick)
        draw = partial(plots.stacks, y="wins", hue=(factor, source.looks[factor]))
        return Chart(table, draw, K, "drugs won", f"Winners {PICKS[pick].label}. {basis(found)}")

    return {
        "Reducers": lambda: chart(_over_k(source, "reducer")),
        "Reducers, by test error": lambda: chart(_over_k(source, "reducer"), "test"),
        **_with_every_k(source, chart),
        "Learners": lambda: chart(_over_k(source, "learner")),
        "Learners, by test error": lambda: chart(_over_k(source, "learner"), "test"),
    }


@METHODS.figure("Drugs won at each k", "Eckhart 2A, 2B")
def wins_by_k(source: Source) -> Tabs:
    """Every drug has a winner at every k."""
    return _stacked_wins(source, every_k=True)


@METHODS.figure("Drugs won, at their best k", "Eckhart 2D, 2E")
def wins_at_best_k(source: Source) -> Tabs:
    """Every drug counts once, at the k of its best model."""
    return _stacked_wins(source, every_k=False)


@METHODS.figure("Genes by correlation against other features", "Eckhart 3C, 3D")
def reducer_tradeoff(source: Source) -> Tabs:
    """The best test MSE with the most correlated genes, over that with the other reducer: median
    and quartiles across drugs. Below 1, correlation is better."""

    def chart(other: str) -> Chart:
        ratios = partial(analysis.reducer_tradeoff, source.trials, "correlation", other)
        table = analysis.side_by_side(ratios)
        better = (table.ratio < 1).groupby(table.pick).mean()
        return Chart(
            table,
            partial(plots.bands, y="ratio", hue=("pick", PICKS)),
            K,
            f"MSE, correlation / {other}",
            f"Correlation is better in {better['cv']:.0%} of {(table.pick == 'cv').sum():,} "
            f"comparisons ({better['test']:.0%} when picked by test error).",
        )

    return {"PCA": partial(chart, "pca"), "IntOGen": partial(chart, "intogen")}


@TIME.figure("Learners' time", "Eckhart 5")
def learner_times(source: Source) -> Tabs:
    """Median seconds by the clock, over all finished trials. A trial is the whole search and the
    final fit. One fit often scores many models, as along a lambda path; they share its time."""
    table = analysis.learner_times(source.trials)
    draw = partial(plots.lines, hue=("learner", source.looks["learner"]), log=True)
    return {
        "One trial": lambda: Chart(table, partial(draw, y="per_trial"), K, "seconds"),
        "One model": lambda: Chart(table, partial(draw, y="per_model"), K, "seconds"),
    }


@TIME.figure("Reducers' time")
def reducer_times(source: Source) -> Tabs:
    """Seconds for all fits. One fit serves every k and learner, and often every drug."""
    draw = partial(plots.bars, row="reducer", x="total")
    return {"": lambda: Chart(analysis.reducer_times(source.run), draw, "seconds")}
