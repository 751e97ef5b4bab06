"""Commands that read a run folder. None of them needs Ray."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gridrun
from gridrun.cli.output import Format, show
from gridrun.errors import resume_command

if TYPE_CHECKING:
    from gridrun.store.results import Results, Status

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The run folder.")]

PROBLEMS = """
    SELECT kind, count(*) AS trials, min(trial_id) AS "such as", left(message, 200) AS message
    FROM failures SEMI JOIN planned USING (trial_id)
    GROUP BY ALL ORDER BY kind, trials DESC, message LIMIT 10
"""


def status(folder: RunFolder) -> None:
    """Say how far a run has come, and why trials failed or were skipped."""
    results = gridrun.load(folder)
    now = results.status()
    print(summary(now))
    if now.failed or now.skipped:
        print()
        show_query(results, PROBLEMS)
    if not now.running and (now.remaining or now.failed):
        print(f"\nGo on with: {resume_command(folder)}")


def query(
    folder: RunFolder,
    sql: Annotated[
        str | None, typer.Argument(metavar="[SQL]", help="DuckDB SQL. Without it, list the tables.")
    ] = None,
    format_: Annotated[Format, typer.Option("--format")] = Format.table,
) -> None:
    """Run SQL over a run's tables, during a sweep or after it."""
    results = gridrun.load(folder)
    if sql is None:
        listing = [(name, ", ".join(columns)) for name, columns in results.columns().items()]
        show(("table", "columns"), listing, format_)
    else:
        show_query(results, sql, format_)


def show_query(results: "Results", sql: str, format_: Format = Format.table) -> None:
    show(*results.rows(sql), format_)


def summary(now: "Status") -> str:
    state = "Running" if now.running else "Stopped" if now.remaining else "Ended"
    return (
        f"{state}: {now.finished:,} of {now.planned:,} trials finished ({now.models:,} models), "
        f"{now.skipped:,} skipped, {now.failed:,} failed, {now.remaining:,} to go."
        + (
            f" {now.warned:,} had a fit that did not converge: see trials.warning."
            if now.warned
            else ""
        )
    )
