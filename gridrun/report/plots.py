"""The kinds of plot. Each draws a table on one panel, and knows nothing of what it means."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from gridrun.report.style import BLUE, FAINT, GREY, HEIGHT, INK, WIDTH, Look, Looks, label

# The column that colours a plot, and the look of each of its values.
Hue = tuple[str, Looks] | None
PLAIN = Look("", BLUE)
MAX_TICKS = 11
# A line of the legend, and one key in it.
LINE_CHARACTERS, KEY_CHARACTERS = 68, 5
# Up to this many values, a box also shows each as a dot.
FEW = 20


def lines(ax: Axes, table: pd.DataFrame, y: str, hue: Hue, log: bool = False) -> None:
    """`y` against k."""
    table = _along(ax, table, "k")
    for look, rows in _split(ax, table, hue):
        # `all` is no step along the curve.
        for part in rows[rows.k.notna()], rows[rows.k.isna()]:
            ax.plot(part.at_x, part[y], color=look.colour, marker=look.marker, linewidth=1.3)
    if log:
        _logarithmic(ax, "y")


def bands(ax: Axes, table: pd.DataFrame, y: str, hue: Hue) -> None:
    """The median of `y` at each k, within its quartiles, and a line at 1."""
    for i, (look, rows) in enumerate(_split(ax, _along(ax, table, "k"), hue)):
        spread = rows.groupby("at_x")[y].quantile([0.25, 0.5, 0.75]).unstack()
        x = spread.index.to_numpy()
        if len(x) == 1:
            ax.vlines(x, spread[0.25], spread[0.75], color=look.colour, alpha=0.25, linewidth=12)
        ax.fill_between(x, spread[0.25], spread[0.75], color=look.colour, alpha=0.16, linewidth=0)
        # Dotted, so that the first line shows where the two agree.
        ax.plot(x, spread[0.5], ":" if i else "-", color=look.colour, marker=look.marker)
    rule(ax, y=1)


def stacks(ax: Axes, table: pd.DataFrame, y: str, hue: Hue, x: str = "k") -> None:
    table = _along(ax, table, x)
    tops = np.zeros(table.at_x.max() + 1)
    for look, rows in _split(ax, table, hue, filled=True):
        rows = rows[rows[y] > 0]
        ax.bar(rows.at_x, rows[y], 0.8, tops[rows.at_x], **_fill(look))
        tops[rows.at_x] += rows[y].to_numpy()


def bars(ax: Axes, table: pd.DataFrame, row: str, x: str, hue: Hue = None) -> None:
    """A labelled bar for each row and hue, in the table's order."""
    for look, rows, at, width in _rows(ax, table, row, hue):
        drawn = ax.barh(at(rows[row]), rows[x], width, **_fill(look))
        ax.bar_label(drawn, [_number(value) for value in rows[x]], padding=2, fontsize=8)
    ax.margins(x=0.14)
    if (table[x] % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def boxes(
    ax: Axes, table: pd.DataFrame, row: str, x: str, hue: Hue = None, log: bool = False
) -> None:
    """The quartiles of `x` in each row, with whiskers to the 5th and 95th percentiles."""
    table = table.dropna(subset=x)
    for look, rows, at, width in _rows(ax, table, row, hue):
        spread = rows.groupby(row)[x].quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
        _boxes(ax, at(spread.index), spread.to_numpy(float).T, width, look)
        if table[row].value_counts().max() <= FEW:
            ax.plot(rows[x], at(rows[row]), ".", color=INK, markersize=3, alpha=0.6, zorder=4)
    if log:
        _logarithmic(ax, "x")


def quantile_boxes(ax: Axes, table: pd.DataFrame, row: str) -> None:
    """Like `boxes`, from quantiles that are worked out already."""
    for look, rows, at, width in _rows(ax, table, row, None):
        spread = rows[["low", "q1", "median", "q3", "high"]].to_numpy().T
        _boxes(ax, at(rows[row]), spread, width, look)


def dots(ax: Axes, table: pd.DataFrame, row: str, x: str, hue: Hue = None) -> None:
    """Each row's values on one line."""
    for _, rows, at, _ in _rows(ax, table, row, None, step=0.27):
        for look, part in _split(ax, rows, hue):
            ax.plot(part[x], at(part[row]), look.marker, color=look.colour, ms=5.5, alpha=0.85)
    ax.grid(axis="y")


def intervals(ax: Axes, table: pd.DataFrame, row: str, x: str) -> None:
    """`x` between `low` and `high`; a hollow dot where `p_holm` is not below 0.05."""
    table = table.assign(clear=table.p_holm < 0.05)
    for _, rows, at, _ in _rows(ax, table, row, None):
        y = at(rows[row])
        ax.hlines(y, rows.low, rows.high, color=BLUE, linewidth=1.6)
        faces = np.where(rows.clear, BLUE, "white").tolist()
        ax.scatter(rows[x], y, s=32, c=faces, edgecolors=BLUE, zorder=3)
    rule(ax, x=0)


def rank_diagram(
    ax: Axes, table: pd.DataFrame, groups: Sequence[Sequence[str]], critical: float
) -> None:
    """A critical-difference diagram, upright so that long names stay level."""
    ranks = table.set_index("method").mean_rank
    for _, _, at, _ in _rows(ax, table, "method", None):
        y, last = at(ranks.index), max(len(ranks), ranks.iloc[0] + critical)
        ax.axvspan(ranks.iloc[0], ranks.iloc[0] + critical, color=BLUE, alpha=0.1, linewidth=0)
        ax.hlines(y, 1, ranks, color=FAINT, zorder=1)
        ax.plot(ranks, y, "o", color=BLUE, markersize=6)
        step = (last - 1) * min(0.05, 0.4 / max(len(groups), 1))
        thickness = 2 if len(groups) < 10 else 0.9
        for i, group in enumerate(groups, start=1):
            top, bottom = at([group[0], group[-1]])
            ax.vlines(last + i * step, top - 0.2, bottom + 0.2, color=INK, linewidth=thickness)
        ticks = MaxNLocator(6, integer=True).tick_values(1, len(ranks))
        ax.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(ranks))])


def scatter(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: Hue = None,
    names: str | None = None,
    square: bool = False,
) -> None:
    """With `names`, the table's first rows are labelled wherever there is room.

    With `square`, both axes have the same range, and the diagonal is drawn.
    """
    size = 5.5 if len(table) < 60 else 4
    for look, rows in _split(ax, table, hue):
        rows = rows.drop_duplicates([x, y])
        ax.plot(rows[x], rows[y], look.marker, color=look.colour, ms=size, alpha=0.75, mew=0)
    ax.grid()
    ax.margins(0.08)
    if square:
        diagonal(ax)
    if names:
        _name_points(ax, table.dropna(subset=[x, y]).head(12), x, y, names)


def steps(ax: Axes, table: pd.DataFrame, y: str, hue: Hue) -> None:
    """The share of rows at or below each k."""
    for look, rows in _split(ax, _along(ax, table, "k"), hue):
        ax.plot(rows.at_x, 100 * rows[y], color=look.colour, marker=look.marker)
    ax.set_ylim(0, 104)


def rule(ax: Axes, x: float | None = None, y: float | None = None) -> None:
    style: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 1}
    if x is not None:
        ax.axvline(x, **style)
    if y is not None:
        ax.axhline(y, **style)


def diagonal(ax: Axes) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ends = min(left, bottom), max(right, top)
    ax.plot(ends, ends, color=GREY, linewidth=1, linestyle="--", zorder=1)
    ax.set(xlim=ends, ylim=ends)


def whole_numbers(ax: Axes, most: float) -> None:
    """The y axis counts something."""
    ax.set_ylim(0, most * 1.12)
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _split(
    ax: Axes, table: pd.DataFrame, hue: Hue, filled: bool = False
) -> list[tuple[Look, pd.DataFrame]]:
    """The rows of each hue, which also go into a legend above the plot."""
    if hue is None:
        return [(PLAIN, table)]
    column, looks = hue
    present = dict(list(table.groupby(column)))
    parts = [(look, present[value]) for value, look in looks.items() if value in present]
    keys = [
        Patch(**_fill(look)) if filled else Line2D([], [], c=look.colour, marker=look.marker, ls="")
        for look, _ in parts
    ]
    if texts := [label(look.label) for look, _ in parts]:
        widths = [len(text) + KEY_CHARACTERS for text in texts]
        columns = len(texts) if sum(widths) <= LINE_CHARACTERS else LINE_CHARACTERS // max(widths)
        ax.figure.legend(keys, texts, loc="outside upper left", ncols=columns)
        _grow(ax, 0.2 * -(-len(texts) // columns))
    return parts


def _rows(
    ax: Axes, table: pd.DataFrame, row: str, hue: Hue, step: float | None = None
) -> Iterator[tuple[Look, pd.DataFrame, Any, float]]:
    """Lay out named rows from the top. For each hue: its rows, their positions and thickness."""
    names = pd.Index(table[row].unique())
    n_hues = max(1, table[hue[0]].nunique()) if hue else 1
    _grow(ax, max(1.9, 0.8 + len(names) * (step or 0.11 + 0.12 * n_hues)) - HEIGHT)
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    width = 0.78 / n_hues
    for i, (look, rows) in enumerate(_split(ax, table, hue, filled=True)):
        shift = (i - (n_hues - 1) / 2) * width
        yield look, rows, lambda values, shift=shift: names.get_indexer(values) + shift, width


def _along(ax: Axes, table: pd.DataFrame, x: str) -> pd.DataFrame:
    """Space the values of `x` evenly, as the papers do, with their positions in `at_x`."""
    positions, values = pd.factorize(table[x], sort=True, use_na_sentinel=False)
    shown = range(len(values) - 1, -1, -max(1, -(-len(values) // MAX_TICKS)))
    ax.set_xticks(shown, [label(values[i]) for i in shown])
    ax.set_xlim(-0.6, len(values) - 0.4)
    ax.grid(axis="y")
    return table.assign(at_x=positions).sort_values("at_x")


def _boxes(ax: Axes, y: np.ndarray, spread: np.ndarray, width: float, look: Look) -> None:
    low, q1, median, q3, high = spread
    ax.use_sticky_edges = False
    ax.hlines(y, low, high, color=look.colour, linewidth=1)
    ax.barh(y, q3 - q1, width * 0.85, q1, color=look.colour, alpha=0.55, linewidth=0)
    # A box without width would not show whose it is.
    colours = np.where(q3 > q1, INK, look.colour).tolist()
    thickness = np.where(q3 > q1, 1.4, 3).tolist()
    ax.vlines(median, y - width * 0.43, y + width * 0.43, colours, linewidth=thickness, zorder=3)


def _name_points(ax: Axes, rows: pd.DataFrame, x: str, y: str, names: str) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float, float]] = []
    for name, at_x, at_y in zip(rows[names], rows[x], rows[y], strict=True):
        # In shares of the panel.
        across, up = (at_x - left) / (right - left), (at_y - bottom) / (top - bottom)
        text = label(name, 18)
        length = 0.018 * len(text) + 0.02
        leftward = across + length > 1
        start = across - length if leftward else across
        if all(abs(up - u) > 0.06 or start > e or start + length < s for s, e, u in taken):
            taken.append((start, start + length, up))
            offset, side = ((-4, 4), "right") if leftward else ((4, 4), "left")
            ax.annotate(text, (at_x, at_y), offset, textcoords="offset points", ha=side, size=8)
            # Or a name could be that of any point near it.
            ax.plot(at_x, at_y, "o", mfc="none", mec=INK, ms=7.5, mew=0.7)


def _logarithmic(ax: Axes, which: str) -> None:
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: np.format_float_positional(
        value, precision=3, fractional=False, trim="-"
    )))  # fmt: skip
    axis.set_minor_locator(NullLocator())


def _grow(ax: Axes, inches: float) -> None:
    figure: Any = ax.figure
    figure.set_size_inches(WIDTH, figure.get_figheight() + inches)


def _fill(look: Look) -> dict[str, Any]:
    return {"facecolor": look.colour, "hatch": look.hatch, "edgecolor": "white", "linewidth": 0.4}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{3 if value >= 1 else 2}g}"
