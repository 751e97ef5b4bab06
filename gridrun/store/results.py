"""A run folder as Python users see it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gridrun.errors import suggest
from gridrun.store.location import Location, locate
from gridrun.store.lock import has_writer
from gridrun.store.manifest import Manifest
from gridrun.store.sql import run_sql
from gridrun.store.tables import KEY, SCHEMAS, SKIPPED
from gridrun.store.views import VIEWS

TABLES = (*SCHEMAS, *VIEWS)
# Rows are stored as trials end; this order is the same for every run of an experiment.
ORDER = [*KEY, "metric", "baseline", "rank", "cell_line", "params", "feature", "draw", "fold"]

STATUS = f"""
    SELECT count(*), count(trials.trial_id),
        count(*) FILTER (kind = '{SKIPPED}'), count(*) FILTER (kind <> '{SKIPPED}'),
        count(warning), coalesce(sum(n_models), 0)
    FROM planned LEFT JOIN trials USING (trial_id) LEFT JOIN failures USING (trial_id)
"""


@dataclass(frozen=True)
class Status:
    """How far the latest experiment has come, in trials; `models` were fitted by the finished."""

    planned: int
    finished: int
    skipped: int
    failed: int
    warned: int
    models: int
    running: bool

    @property
    def remaining(self) -> int:
        """Not tried yet."""
        return self.planned - self.finished - self.skipped - self.failed


class Results:
    """The tables of a run folder, each as a DataFrame: `results.trials` or `results["trials"]`.

    Every access reads the folder anew, so one object can follow a sweep that is under way.
    """

    def __init__(self, folder: str | Location) -> None:
        self.folder = locate(folder)
        Manifest.read(self.folder)
        # A later change of directory must not lose it.
        self.folder = self.folder.absolute()

    @property
    def manifest(self) -> Manifest:
        return Manifest.read(self.folder)

    def query(self, sql: str) -> pd.DataFrame:
        """Run DuckDB SQL over the tables and views."""
        return run_sql(self.folder, sql, lambda answer: answer.df())

    def rows(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Like `query`, as column names and tuples of plain Python values."""
        return run_sql(
            self.folder, sql, lambda answer: ([c[0] for c in answer.description], answer.fetchall())
        )

    def columns(self) -> dict[str, list[str]]:
        """The column names of every table and view."""
        _, found = self.rows("SELECT name, column_names FROM (SHOW ALL TABLES)")
        return {name: columns for name, columns in found if name in TABLES}

    def status(self) -> Status:
        running = has_writer(self.folder)
        _, [counts] = self.rows(STATUS)
        return Status(*counts, running=running)  # type: ignore[misc]

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in TABLES:
            raise KeyError(f"There is no table {table!r}.{suggest(table, TABLES)}")
        columns = SCHEMAS[table].names if table in SCHEMAS else []
        order = ", ".join(f'"{column}"' for column in ORDER if column in columns)
        return self.query(f"FROM {table} ORDER BY {order}" if order else f"FROM {table}")

    def __getattr__(self, table: str) -> pd.DataFrame:
        if table not in TABLES:
            raise AttributeError(f"There is no table {table!r}.{suggest(table, TABLES)}")
        return self[table]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *TABLES]

    def __repr__(self) -> str:
        return f"gridrun.load({str(self.folder)!r})"


def load(folder: str | Location) -> Results:
    """Open a run folder, finished or not. Needs neither Ray nor the input files."""
    return Results(folder)
