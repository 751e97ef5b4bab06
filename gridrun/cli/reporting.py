"""The command that writes a run's report."""

from pathlib import Path
from typing import Annotated

import typer

import gridrun
from gridrun.cli.output import say
from gridrun.cli.reading import RunFolder


def report(
    folder: RunFolder,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The HTML file. [default: DIR/report.html]")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also save each figure as SVG, PDF and PNG, with a CSV."),
    ] = None,
    loss: Annotated[
        float,
        typer.Option(metavar="SHARE", help="The error that a smaller k may add and be enough."),
    ] = 0.05,
) -> None:
    """Write a run's findings and figures as one HTML file. Works during a sweep too."""
    print(gridrun.write_report(folder, out, export=export, loss=loss))
    if export is not None:
        say(f"The figures and their tables are in {export}.")
