"""SQL over the committed parts of a run folder."""

import re
from collections.abc import Callable
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from gridrun.errors import InputError, resume_command, suggest
from gridrun.store.location import Location, S3Path, for_arrow, hold
from gridrun.store.parts import Part, committed, read_if_sound
from gridrun.store.tables import DESCRIPTIONS, RESULTS, SCHEMAS, description_path
from gridrun.store.views import VIEWS

T = TypeVar("T")
# More than the small parts that a writer keeps, which are the last and the only ones merged.
OPEN_PARTS = 10

# The writer deletes an outdated failure just after it commits the newer attempt.
CURRENT_FAILURES = """
    SELECT DISTINCT ON (trial_id) * FROM _failures ANTI JOIN trials USING (trial_id)
"""


def run_sql(folder: Location, sql: str, fetch: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
    """Run `sql` on the trials committed at one moment, whatever a sweep does meanwhile."""
    # On S3, holding a file means downloading it, so the first attempt takes its chance.
    holding = not isinstance(folder, S3Path)
    while True:
        parts = committed(folder)
        try:
            with _connect(folder, parts, holding) as connection:
                if not connection.extract_statements(sql):
                    raise InputError("The SQL is empty.")
                answer = fetch(connection.execute(sql))
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if not _merged_away(folder, parts):
                raise _explain(folder, parts, sql, error) from None
            holding = True
        else:
            return answer


def _merged_away(folder: Location, parts: list[Part]) -> bool:
    return not set(parts) <= set(committed(folder))


def _connect(folder: Location, parts: list[Part], holding: bool) -> duckdb.DuckDBPyConnection:
    # An extension would be downloaded, and gridrun contacts nobody unasked.
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "python_enable_replacements": False}
    )
    files = {table: [part.path(table) for part in parts] for table in RESULTS}
    files |= {table: [description_path(folder, table)] for table in DESCRIPTIONS}
    # Through Arrow, because DuckDB would take `[` or `*` in a folder's name for a pattern.
    format_ = ds.ParquetFileFormat(page_checksum_verification=True)
    for table, paths in files.items():
        # So that a long query need not start again after a merge.
        held = paths[-OPEN_PARTS:] if holding else []
        fragments = [
            format_.make_fragment(hold(path))
            if path in held
            else format_.make_fragment(*for_arrow(path))
            for path in paths
        ]
        dataset = ds.FileSystemDataset(fragments, SCHEMAS[table], format_, for_arrow(folder)[1])
        connection.register("_failures" if table == "failures" else table, dataset)
    for name, definition in {"failures": CURRENT_FAILURES, **VIEWS}.items():
        connection.execute(f"CREATE TEMP VIEW {name} AS {definition}")
    return connection


def _explain(folder: Location, parts: list[Part], sql: str, error: Exception) -> InputError:
    if isinstance(error, duckdb.CatalogException) and (
        table := re.search(r"Table with name \"?(.+?)\"? does not exist", str(error))
    ):
        return InputError(f"There is no table {table[1]!r}.{suggest(table[1], SCHEMAS | VIEWS)}")
    if not isinstance(error, duckdb.ProgrammingError) or "parquet" in str(error).lower():
        for part in parts:
            if (path := part.damage()) and not _merged_away(folder, [part]):
                return InputError(
                    f"{path} is damaged. `{resume_command(folder)}` sets it aside and redoes its "
                    "trials."
                )
        for path in (description_path(folder, name) for name in DESCRIPTIONS):
            if read_if_sound(path) is None:
                return InputError(f"{path} is damaged. `{resume_command(folder)}` restores it.")
    # After a blank line, DuckDB repeats the query.
    problem = " ".join(str(error).split("\n\n")[0].split())
    unknown = re.search(r'Referenced column ("[^"]+") not found', problem)
    if unknown and unknown[1] in sql:
        problem += " Double quotes name a column; put text in single quotes."
    if "convert string 'all'" in problem:
        problem += ". A k of `all` is stored as null: write k IS NULL."
    return InputError(problem)
