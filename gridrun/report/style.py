"""How every figure looks."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

# One panel to a figure, narrow enough to stay readable when a phone shows it whole.
WIDTH, HEIGHT = 5.0, 3.1
INK, GREY, FAINT = "#1d2430", "#8b94a3", "#e6e9ee"
# Paul Tol's muted scheme, made for colour-blind readers. Markers and hatches tell them apart too.
COLOURS = (
    "#332288", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE", "#882255", "#117733", "#AA4499",
    "#999933",
)  # fmt: skip
MARKERS = "os^DvPX*h<>"
HATCHES = ("", "////", "....", "xxxx")
BLUE, ORANGE = "#0072B2", "#E69F00"
MAX_LABEL = 38

RC: Any = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    # Or a name with two dollar signs would be read as a formula.
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "lines.markersize": 4,
    "hatch.linewidth": 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "gridrun",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


class Look(NamedTuple):
    label: str
    colour: str
    marker: str = "o"
    hatch: str = ""


Looks = Mapping[Any, Look]

PICKS = {
    "cv": Look("picked by cross-validation", BLUE),
    "test": Look("picked by test error (flatters)", ORANGE, "^"),
    "test_r": Look("picked by test r (flatters)", ORANGE, "^"),
}


def looks(names: Iterable[str]) -> dict[str, Look]:
    """A look for each name, the same whenever the names are."""
    n = len(COLOURS)
    return {
        name: Look(name, COLOURS[i % n], MARKERS[i % len(MARKERS)], HATCHES[i // n % len(HATCHES)])
        for i, name in enumerate(sorted(set(names)))
    }


def label(value: object, limit: int = MAX_LABEL) -> str:
    """Text that fits, without the characters that SVG cannot hold. A missing k is `all`."""
    text = "all" if pd.isna(value) else re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))
    return text if len(text) <= limit else text[: limit - 1] + "…"
