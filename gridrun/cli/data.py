"""Commands about input files."""

from typing import Annotated

import typer

import gridrun
from gridrun.cli.output import show
from gridrun.cli.running import ExperimentFile, Overrides

app = typer.Typer(help="Fetch and check input files.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Without one, list them.")
    ] = None,
) -> None:
    """Download named releases into the cache, and print where they are."""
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
    """Say what each input file holds, what was matched, and what was dropped and why."""
    from gridrun.data.loading import check_data

    checked = gridrun.read_experiment(experiment, overrides or ())
    print("\n".join(check_data(checked.data, checked.split.file)))
