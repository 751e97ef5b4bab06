"""A run folder as it stood at one moment."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridrun.errors import InputError
from gridrun.store.location import Location
from gridrun.store.lock import has_writer
from gridrun.store.parts import committed, open_parquet
from gridrun.store.results import STATUS, Results, Status
from gridrun.store.sql import run_sql
from gridrun.store.tables import SCHEMAS

READ_AT_ONCE = {
    "trials": "FROM trials ORDER BY trial_id",
    "failures": "SELECT * EXCLUDE traceback FROM failures SEMI JOIN planned USING (trial_id)",
    "drugs": "FROM drugs",
    "baselines": "FROM baselines",
    "unfinished": """
        SELECT DISTINCT drug_id FROM planned ANTI JOIN trials USING (trial_id)
        ANTI JOIN failures USING (trial_id)
    """,
    "pairs": "SELECT reducer, learner FROM planned UNION SELECT reducer, learner FROM trials",
}


class Unsupported(InputError):
    """The run lacks what an analysis needs. The message says what would add it."""


def require(table: pd.DataFrame, needed: str) -> pd.DataFrame:
    if table.empty:
        raise Unsupported(f"It needs {needed}.")
    return table


class Run:
    """The trials that a run folder held when this object was made.

    The large tables are read later and only for those trials, whose rows never change, so every
    answer describes the same moment of a sweep that is still going.

    Attributes
    ----------
    trials : DataFrame
        The `trials` table, with `mse_ratio` (test MSE over the baseline's), `model` (reducer and
        learner), and `reducer_method` and `learner_method` (what the labels stand for). Labels of
        one learner that never meet on a reducer are only that learner's spaces for different
        reducers, so `learner` gives them the method's name and `learner_label` keeps them.
    baselines : DataFrame
        The `baselines` table.
    unfinished : set of str
        The ids of the drugs with trials still to run.
    """

    def __init__(self, folder: str | Location | Results) -> None:
        results = folder if isinstance(folder, Results) else Results(folder)
        self.folder = results.folder
        running = has_writer(self.folder)
        counts, tables = run_sql(self.folder, STATUS, _read_at_once)
        # After the tables, so that it knows every label in them.
        self.manifest = results.manifest
        self.status = Status(*counts, running=running)  # type: ignore[misc]
        self.failures, self.drugs = tables["failures"], tables["drugs"]
        self.baselines = tables["baselines"]
        self.unfinished = set(tables["unfinished"].drug_id)
        self.trials = self._described(tables["trials"], tables["pairs"])

    def __repr__(self) -> str:
        drugs = self.trials.drug_id.nunique()
        return f"<Run {self.folder.name}: {len(self.trials):,} trials on {drugs:,} drugs>"

    @property
    def by_tissue(self) -> bool:
        """Whether the test lines are of tissues that no model has seen."""
        return self.manifest.settings.get("split.by") == "tissue"

    def query(self, sql: str, **tables: pd.DataFrame) -> pd.DataFrame:
        """Run SQL on the folder as it is now, with `tables` at hand under their names."""

        def fetch(connection: duckdb.DuckDBPyConnection) -> pd.DataFrame:
            connection.fetchall()
            for name, table in tables.items():
                connection.register(name, table)
            return connection.execute(sql).df()

        return run_sql(self.folder, "SELECT 1", fetch)

    def rows_of(self, table: str, columns: Sequence[str], trials: pd.DataFrame) -> pd.DataFrame:
        """Some columns of the rows that `trials` have in another table, with `trial_id`."""
        names, ids = ["trial_id", *columns], pa.array(trials.trial_id, pa.string())

        # Not as SQL, whose scan reads ahead by gigabytes in the predictions of a large run.
        def scan(_: object) -> pd.DataFrame:
            found = [SCHEMAS[table].empty_table().select(names)]
            for part in committed(self.folder):
                found += _rows_in(part.path(table), names, ids)
            return pa.concat_tables(found).sort_by("trial_id").to_pandas()

        # Which starts again if a part is merged away meanwhile, and names a damaged one.
        return run_sql(self.folder, "SELECT 1", scan)

    def using(self, reducers: Iterable[str] = (), learners: Iterable[str] = ()) -> pd.DataFrame:
        """The trials of these methods, under whichever labels."""
        trials = self.trials
        for column, methods in ("reducer_method", [*reducers]), ("learner_method", [*learners]):
            trials = trials[trials[column].isin(methods)] if methods else trials
        return trials

    @cached_property
    def gene_selecting(self) -> pd.DataFrame:
        """The trials whose reducer keeps named features instead of making components."""
        mixing = self.query("SELECT DISTINCT reducer FROM features WHERE type = 'component'")
        return self.trials[~self.trials.reducer.isin(mixing.reducer)]

    @cached_property
    def explained(self) -> pd.DataFrame:
        """The gene-selecting trials whose learner gives importances, without random genes."""
        trials = self.gene_selecting
        telling = self.query("SELECT DISTINCT learner FROM importances").learner
        return trials[trials.learner_label.isin(telling) & (trials.reducer_method != "random")]

    def _methods(self, kind: str, labels: pd.Series) -> pd.Series:
        settings = self.manifest.settings
        uses = {x: settings.get(f"the {kind} {x}", {}).get("use", x) for x in labels.unique()}
        return labels.map(uses).astype("str")

    def _described(self, trials: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
        pairs = pairs.assign(method=self._methods("learner", pairs.learner))
        meeting = pairs.method[pairs.duplicated(["reducer", "method"])]
        labels = pairs.groupby("method").learner.nunique()
        merged = labels.index[(labels > 1) & ~labels.index.isin(meeting)]
        trials = trials.astype({"k": "Int64", "reducer": "str", "learner": "str"})
        method = self._methods("learner", trials.learner)
        # Of a plug-in's path, the name of its class.
        learner = method.str.replace(r".*:", "", regex=True)
        learner = learner.where(method.isin(merged), trials.learner)
        return trials.assign(
            learner=learner,
            learner_label=trials.learner,
            learner_method=method,
            reducer_method=self._methods("reducer", trials.reducer),
            model=trials.reducer + " + " + learner,
            mse_ratio=trials.test_mse / trials.baseline_mse.where(trials.baseline_mse > 0),
        )


def _rows_in(path: Location, columns: list[str], ids: pa.Array) -> Iterator[pa.Table]:
    with open_parquet(path) as file:
        for group in range(file.num_row_groups):
            owners = file.read_row_group(group, ["trial_id"], use_threads=False)["trial_id"]
            wanted = pc.is_in(owners, ids)
            if pc.any(wanted).as_py():
                yield file.read_row_group(group, columns, use_threads=False).filter(wanted)


def _read_at_once(
    status: duckdb.DuckDBPyConnection,
) -> tuple[tuple[Any, ...], dict[str, pd.DataFrame]]:
    [counts] = status.fetchall()
    return counts, {name: status.execute(sql).df() for name, sql in READ_AT_ONCE.items()}
