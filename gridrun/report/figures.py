"""Every figure of a run, by name, and their export."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from gridrun.analysis import Run
from gridrun.errors import InputError, suggest
from gridrun.report.baseline_figures import BASELINES
from gridrun.report.cards import Card
from gridrun.report.drug_figures import ACCURACY, FEATURES
from gridrun.report.gene_figures import GENES
from gridrun.report.knowledge_figures import KNOWLEDGE
from gridrun.report.method_figures import METHODS, TIME
from gridrun.report.source import Source
from gridrun.report.spreadsheet import as_text
from gridrun.store.location import Location
from gridrun.store.results import Results

SECTIONS = (METHODS, FEATURES, ACCURACY, BASELINES, GENES, KNOWLEDGE, TIME)
RECIPES = {recipe.name: recipe for section in SECTIONS for recipe in section.recipes}
FORMATS = ("svg", "pdf", "png")


class Figures(Mapping[str, Card]):
    """A run's figures, each made when first asked for. In a notebook, a card draws itself.

    `loss` is the share of cross-validation error that a smaller k may add and still be enough.
    """

    def __init__(self, run: Run | Results | str | Location, loss: float = 0.05) -> None:
        if not 0 <= loss <= 1:
            raise InputError(f"The loss is {loss}, but should be from 0 to 1, such as 0.05.")
        self.run = run if isinstance(run, Run) else Run(run)
        self.source = Source(self.run, loss)
        self._cards: dict[str, Card] = {}

    def __getitem__(self, name: str) -> Card:
        if name not in RECIPES:
            raise KeyError(f"There is no figure {name!r}.{suggest(name, RECIPES)}")
        if name not in self._cards:
            self._cards[name] = RECIPES[name].card(self.source)
        return self._cards[name]

    def __iter__(self) -> Iterator[str]:
        return iter(RECIPES)

    def __len__(self) -> int:
        return len(RECIPES)

    def export(self, folder: str | Path, formats: Sequence[str] = FORMATS) -> list[Path]:
        """Write each chart in each format, with its table as CSV. Returns the files."""
        for format_ in set(formats) - set(FORMATS):
            raise InputError(f"Figures cannot be saved as {format_!r}.{suggest(format_, FORMATS)}")
        folder = Path(folder).expanduser()
        written: list[Path] = []
        folder.mkdir(parents=True, exist_ok=True)
        for card in self.values():
            for tab, chart in card.charts.items():
                # A tab may be named after a drug, which must not name a path.
                stem = "-".join([card.name, *re.findall(r"[a-z0-9]+", tab.lower())])[:100]
                while folder / f"{stem}.csv" in written:
                    stem += "-2"
                files = dict(zip(formats, chart.render(*formats), strict=True))
                for suffix, content in (files | {"csv": as_csv(chart.table)}).items():
                    written.append(folder / f"{stem}.{suffix}")
                    written[-1].write_bytes(content)
        return written


def as_csv(table: pd.DataFrame) -> bytes:
    texts = table.select_dtypes(["object", "string"]).map(as_text)
    return table.assign(**texts).to_csv(index=False, lineterminator="\r\n").encode()
