"""A figure is a card: a title, a caption, and a chart on each of its tabs."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from gridrun.analysis import Unsupported
from gridrun.analysis.run import require
from gridrun.report.source import Source
from gridrun.report.style import HEIGHT, RC, WIDTH

NO_DATES: dict[str, Any] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}


@dataclass
class Chart:
    """A table, and how to draw it. `note` says what the chart rests on."""

    table: pd.DataFrame
    draw: Callable[[Axes, pd.DataFrame], None]
    x: str = ""
    y: str = ""
    note: str = ""

    def figure(self) -> Figure:
        """A new Matplotlib figure, to change or save."""
        with _styled():
            figure = Figure((WIDTH, HEIGHT), dpi=72, layout="constrained")
            FigureCanvasSVG(figure)
            ax = figure.add_subplot(xlabel=self.x, ylabel=self.y)
            self.draw(ax, self.table)
            # Laid out once, instead of with a spare drawing before every save.
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
        return figure

    def render(self, *formats: str) -> list[bytes]:
        figure = self.figure()
        return [_saved(figure, format_) for format_ in formats]

    @cached_property
    def _image(self) -> tuple[bytes, float]:
        figure = self.figure()
        return _saved(figure, "svg"), figure.get_figheight()

    @property
    def url(self) -> str:
        """The chart as an SVG image. As an image, nothing in it can act on the page."""
        return "data:image/svg+xml;base64," + base64.b64encode(self._image[0]).decode()

    @property
    def tall(self) -> bool:
        return self._image[1] > 2.4 * HEIGHT


def _saved(figure: Figure, format_: str) -> bytes:
    file = io.BytesIO()
    with _styled():
        figure.savefig(file, format=format_, metadata=NO_DATES.get(format_))
    return file.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        # The reader's fonts draw an SVG's text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


# For each tab's label, what makes its chart; it raises `Unsupported` when the run cannot.
Tabs = Mapping[str, Callable[[], Chart]]


@dataclass
class Card:
    """`charts` are by tab; `missing` says for each other tab what would add it."""

    name: str
    title: str
    paper: str
    caption: str
    charts: dict[str, Chart] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @property
    def reasons(self) -> str:
        """One sentence. Any one of its needs would add a card that has no chart."""
        needs = " ".join(dict.fromkeys(self.missing.values())).replace("`", "")
        return needs.replace(". It needs ", ", and " if self.charts else ", or ")

    def _repr_html_(self) -> str:
        image = Markup(
            '<figure style="display:inline-block;vertical-align:top;width:520px;max-width:100%;'
            'margin:8px"><b>{}</b><br><img src="{}" alt="{}"><br><small>{}</small></figure>'
        )
        head = Markup("<h4>{} <small>{}</small></h4><p>{}</p>")
        parts = [head.format(self.title, self.paper, self.caption)]
        parts += [image.format(tab, c.url, self.title, c.note) for tab, c in self.charts.items()]
        if self.missing:
            parts.append(Markup("<p><i>Left out. {}</i></p>").format(self.reasons))
        return "".join(parts)


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    paper: str
    caption: str
    tabs: Callable[[Source], Tabs]

    def card(self, source: Source) -> Card:
        card = Card(self.name, self.title, self.paper, self.caption)
        try:
            require(source.trials, "a finished trial")
            tabs = self.tabs(source)
        except Unsupported as reason:
            card.missing[""], tabs = str(reason), {}
        for tab, make in tabs.items():
            try:
                card.charts[tab] = make()
            except Unsupported as reason:
                card.missing[tab] = str(reason)
        return card


@dataclass
class Section:
    name: str
    title: str
    recipes: list[Recipe] = field(default_factory=list)

    def figure(self, title: str, paper: str = "") -> Callable[[Callable[[Source], Tabs]], Recipe]:
        """Add the decorated function as a figure. Its docstring is the caption."""

        def add(tabs: Callable[[Source], Tabs]) -> Recipe:
            caption = re.sub(r"\s+", " ", tabs.__doc__ or "").strip()
            self.recipes.append(Recipe(tabs.__name__, title, paper, caption, tabs))
            return self.recipes[-1]

        return add


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
