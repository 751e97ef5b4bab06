"""Figures on the genes, and the kinds of feature, that matter."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gridrun import analysis
from gridrun.analysis.markers import RANKING
from gridrun.analysis.picks import Pick
from gridrun.analysis.run import require
from gridrun.data.findings import count
from gridrun.report import plots
from gridrun.report.cards import Chart, Section, Tabs
from gridrun.report.drug_panels import TOP_GENES
from gridrun.report.source import Source
from gridrun.report.style import BLUE, GREY, ORANGE, PICKS, Look, looks

GENES = Section("genes", "Which genes matter")
SIGNS = {
    1: Look("mostly with resistance", ORANGE, "^"),
    -1: Look("mostly with sensitivity", BLUE, "v"),
    0: Look("both", GREY),
}
TYPES = looks(["expression", "mutation", "copy_number", "tissue", "signature"])
MAX_POINTS = 1_500
LARGEST = f"The {TOP_GENES} largest"


def ranking_reducers(source: Source, *learners: str) -> list[str]:
    """The first two of `RANKING` that ran with these learners, by label."""
    needed = " with ".join(["a reducer that ranks genes, such as `correlation`", *learners])
    trials = require(source.run.using(RANKING, learners), needed)
    labels = trials.groupby("reducer").reducer_method.first().map(RANKING.index)
    return list(labels.sort_values(kind="stable").index[:2])


def _markers(ax: Axes, table: pd.DataFrame, hue: plots.Hue = None) -> None:
    if len(table) > MAX_POINTS:
        ax.set_title(f"the {MAX_POINTS:,} most frequent of {len(table):,}", loc="right", size=8)
    plots.whole_numbers(ax, table.n_drugs.max())
    plots.scatter(ax, table.head(MAX_POINTS), "mean_rank", "n_drugs", hue, names="feature")


@GENES.figure("Genes in the drugs' best elastic nets", "Eckhart 6B")
def marker_signs(source: Source) -> Tabs:
    """Up and to the left: used for many drugs, with a large coefficient. The colour is the sign
    that it has for most of them, where a higher response means resistance."""

    def draw(ax: Axes, table: pd.DataFrame) -> None:
        sign = (table.positive > 0.5).astype(int) - (table.positive < 0.5)
        _markers(ax, table.assign(sign=sign), ("sign", SIGNS))

    def chart(reducer: str, pick: Pick, top: int | None = None) -> Chart:
        table = source.marker_signs(reducer, pick, top)
        drugs = count(table.of_drugs.iloc[0], "drug")
        note = f"The elastic nets on {reducer} of {drugs}, with k {PICKS[pick].label}."
        note += f" Only the {top} largest coefficients of each count." if top else ""
        return Chart(table, draw, "mean rank by size of coefficient", "drugs", note)

    first, *others = ranking_reducers(source, "elastic_net")
    tabs = {first: partial(chart, first, "cv"), f"{first}, by test": partial(chart, first, "test")}
    tabs[LARGEST] = partial(chart, first, "cv", TOP_GENES)
    return tabs | {reducer: partial(chart, reducer, "cv") for reducer in others}


@GENES.figure("Genes that are chosen most", "Eckhart 6A")
def marker_frequency(source: Source) -> Tabs:
    """Up and to the left: in the lists of many drugs, and early in them."""

    def chart(reducer: str) -> Chart:
        table = analysis.marker_frequency(source.run, reducer)
        drugs = count(table.of_drugs.iloc[0], "drug")
        note = f"The first {table.k.iloc[0]} genes from {reducer}, for each of {drugs}."
        return Chart(table, _markers, "mean rank in the lists", "drugs", note)

    return {reducer: partial(chart, reducer) for reducer in ranking_reducers(source)}


@GENES.figure("Kinds of feature that lead", "Koras 6")
def type_shares(source: Source) -> Tabs:
    """Among the most important features of each drug's best model with signatures."""

    def chart(pick: Pick) -> Chart:
        table = analysis.type_shares(source.run, pick)
        draw = partial(plots.stacks, y="share", hue=("type", TYPES), x="top")
        drugs = count(table.n_drugs.iloc[0], "drug")
        note = f"The {drugs} with the highest test r; models {PICKS[pick].label}."
        return Chart(table, draw, "top features", "share", note)

    return {"By cross-validation": partial(chart, "cv"), "By test r": partial(chart, "test_r")}
