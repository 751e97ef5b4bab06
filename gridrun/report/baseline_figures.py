"""Figures on whether a model learned more than tissue, and whether it holds on another screen."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gridrun import analysis
from gridrun.analysis.baselines import AGREEMENT, MODEL, SENSITIVITY, TISSUE_MEAN
from gridrun.analysis.run import require
from gridrun.data.findings import count
from gridrun.report import plots
from gridrun.report.cards import Chart, Section, Tabs
from gridrun.report.source import Source

BASELINES = Section("baselines", "What the models add to simple baselines")
NAMES = {
    MODEL: "best model",
    TISSUE_MEAN: "tissue mean",
    SENSITIVITY: "general sensitivity*",
    AGREEMENT: "screens' agreement*",
}
YARDSTICK = "* A yardstick, not a model: it reads measurements of the test lines."


def _boxes(source: Source, table: pd.DataFrame, score: str, axis: str, level: float) -> Chart:
    """A box for each predictor, on the drugs that all of them have."""
    shown = [name for name in NAMES if source.shows(name)]
    table = table[table.predictor.isin(shown)].dropna(subset=score)
    sizes = table.groupby("drug_id").predictor.transform("size")
    table = table[sizes == table.predictor.nunique()]
    require(table[table.predictor != MODEL], "each line's tissue, or a second drug")

    def draw(ax: Axes, table: pd.DataFrame) -> None:
        plots.boxes(ax, table.assign(row=table.predictor.map(NAMES)), "row", score)
        plots.rule(ax, x=level)

    note = f"On {count(table.drug_id.nunique(), 'drug')}."
    note += f" {YARDSTICK}" if table.yardstick.any() else ""
    order = table.predictor.map(shown.index).argsort(kind="stable")
    return Chart(table.iloc[order], draw, axis, note=note)


def _diagonal(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    """The drugs furthest from the diagonal are named."""
    apart = table.iloc[(-(table[x] - table[y]).abs()).argsort(kind="stable")]
    plots.scatter(ax, apart, x, y, names="drug", square=True)


@BASELINES.figure("The best model and the baselines")
def baselines(source: Source) -> Tabs:
    """Test MSE over that of the training mean. The tissue mean predicts each line by the training
    lines of its tissue. General sensitivity predicts it from its response to the other drugs, which
    a new sample does not come with."""
    beside = source.beside_baselines()

    def pair(baseline: str) -> Chart:
        table = source.against(baseline)
        below = (table[MODEL] < table[baseline]).sum()
        note = f"Below the diagonal, the model is better: {below:,} of {count(len(table), 'drug')}."
        note += f" {YARDSTICK}" if baseline == SENSITIVITY else ""
        draw = partial(_diagonal, x=baseline, y=MODEL)
        return Chart(table, draw, f"MSE ratio, {NAMES[baseline]}", "MSE ratio, best model", note)

    return {
        "Across drugs": partial(
            _boxes, source, beside, "mse_ratio", "test MSE / training mean's", 1
        ),
        "Tissue mean": partial(pair, TISSUE_MEAN),
        "General sensitivity": partial(pair, SENSITIVITY),
    }


@BASELINES.figure("r within tissue")
def within_tissue(source: Source) -> Tabs:
    """A dot for each drug's best model. Within tissue, observed and predicted values are centred in
    each tissue of the test lines, so a model that only tells tissues apart scores about 0."""
    table = analysis.within_tissue(source.beside_baselines())
    draw = partial(_diagonal, x="test_pearson", y="within_tissue_pearson")
    note = f"On {count(len(table), 'drug')}." + lacking(source, table)
    return {"": lambda: Chart(table, draw, "test r", "test r within tissue", note)}


@BASELINES.figure("On a second screen")
def cross_screen(source: Source) -> Tabs:
    """The same predictions for the same test lines, against another screen's measurements. How
    well the two screens agree on those lines shows how much there was to carry over."""
    beside = source.beside_baselines()
    table, r = analysis.cross_screen(beside), "r with the second screen"
    note = f"On {count(len(table), 'drug')}." + lacking(source, table)

    def pair(x: str, axis: str, more: str = "") -> Chart:
        draw = partial(_diagonal, x=x, y="external_pearson")
        return Chart(table, draw, axis, f"best model's {r}", note + more)

    return {
        "Across drugs": partial(_boxes, source, beside, "external_pearson", r, 0),
        "Screens' agreement": partial(pair, AGREEMENT, "r between the screens*", f" {YARDSTICK}"),
        "Own screen": partial(pair, "test_pearson", "best model's r with its own screen"),
    }


def lacking(source: Source, table: pd.DataFrame) -> str:
    """A sentence, if one is due, on the drugs that a table of correlations leaves out."""
    n = source.trials.drug_id.nunique() - len(table)
    return f" Left out: {count(n, 'drug')} without such an r." if n else ""
