"""Commands that read a run folder. Only through a cluster do they need Ray."""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

import gridrun
from gridrun.cli.output import Format, show
from gridrun.cli.remote import Cluster, JobServer, remote_run
from gridrun.errors import resume_command

if TYPE_CHECKING:
    from gridrun.store.results import Results, Status
    from gridrun.sweep.cluster.remote import RemoteRun

RunFolder = Annotated[str, typer.Argument(metavar="DIR", help="The run folder, or its s3:// URL.")]

PROBLEMS = """
    SELECT kind, count(*) AS trials, min(trial_id) AS "such as", left(message, 200) AS message
    FROM failures SEMI JOIN planned USING (trial_id)
    GROUP BY ALL ORDER BY kind, trials DESC, message LIMIT 10
"""


def status(folder: RunFolder, cluster: Cluster = None, address: JobServer = None) -> None:
    """Say how far a run has come. Lists why trials failed or were skipped."""
    results = _open(folder, cluster, address)
    now = results.status()
    print(summary(now))
    if now.failed or now.skipped:
        print()
        show_query(results, PROBLEMS)
    if not now.running and (now.remaining or now.failed):
        command = (
            resume_command(folder)
            if isinstance(results, gridrun.Results)
            else results.command("resume")
        )
        print(f"\nGo on with: {command}")


def query(
    folder: RunFolder,
    sql: Annotated[
        str | None,
        typer.Argument(
            metavar="SQL",
            help="A table's name, or DuckDB SQL in quotes. Without it, list the tables.",
        ),
    ] = None,
    format_: Annotated[Format, typer.Option("--format", help="How to print rows.")] = Format.table,
    cluster: Cluster = None,
    address: JobServer = None,
) -> None:
    """Run SQL over a run's tables, during a sweep or after it.

    \b
    gridrun query runs/demo "SELECT k, test_mse FROM best WHERE drug = 'Simudrug-2'"
    """
    results = _open(folder, cluster, address)
    if sql is None:
        _show_tables(results.columns(), format_)
    else:
        show_query(results, f'FROM "{sql}"' if sql.isidentifier() else sql, format_)


def _show_tables(tables: dict[str, list[str]], format_: Format) -> None:
    rows = [(name, ", ".join(columns)) for name, columns in tables.items()]
    if format_ is Format.table and sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - max(map(len, tables)) - 2, 40)
        rows = [
            ("" if i else name, line)
            for name, columns in rows
            for i, line in enumerate(textwrap.wrap(columns, width))
        ]
    show(("table", "columns"), rows, format_)


def _open(folder: str, cluster: str | None, address: str | None) -> "Results | RemoteRun":
    if cluster is None and address is None:
        return gridrun.load(folder)
    return remote_run(folder, cluster, address)


def show_query(results: "Results | RemoteRun", sql: str, format_: Format = Format.table) -> None:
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
