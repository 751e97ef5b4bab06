"""Commands about input files."""

from typing import Annotated

import typer

from gridrun.cli.output import show
from gridrun.cli.running import ExperimentFile, Overrides

app = typer.Typer(help="Fetch and check input files.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Releases. Without one, list them.")
    ] = None,
) -> None:
    """Download named releases, and print where they are."""
    from gridrun.data import releases

    for release in [releases.find_release(name) for name in names or ()]:
        print(releases.fetch(release.name))
    if not names:
        rows = [
            (r.name, r.key, "yes" if r.path.is_file() else "", r.description)
            for r in releases.RELEASES.values()
        ]
        show(("name", "key under data", "cached", "content"), rows)


@app.command()
def check(experiment: ExperimentFile, overrides: Overrides = None) -> None:
    """Say what each input file holds, and what was dropped and why.

    It does not check the grid, which `gridrun run --dry-run` does.
    """
    from gridrun.data.loading import check_data
    from gridrun.data.spec import NamedFiles
    from gridrun.document import read_as

    files = read_as(NamedFiles, experiment, overrides or ())
    print("\n".join(check_data(files.data, files.split.file if files.split else None)))
