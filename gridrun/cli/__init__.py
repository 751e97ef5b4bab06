"""The `gridrun` command. Results go to stdout; progress and messages go to stderr."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from gridrun.cli import cluster, data, predicting, reading, reporting, running
from gridrun.cli.output import BAD_INPUT, FAILED, say
from gridrun.errors import InputError, SweepError

app = typer.Typer(
    help="Sweep drugs, feature reducers, feature counts and learners from one experiment file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: list[Callable[..., None]] = [
    running.demo, running.run, running.resume, reading.status, reading.query, reporting.report,
    predicting.predict, cluster.submit, cluster.follow, cluster.stop, cluster.pull,
]  # fmt: skip
for command in COMMANDS:
    app.command()(command)
app.add_typer(data.app, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gridrun {version('gridrun')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def main() -> None:
    # Arrow's own allocator keeps what each flush and merge has freed, so a long sweep would grow.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The last collection would walk all the libraries' objects: a tenth of a short command's time.
    atexit.register(gc.freeze)
    try:
        app(prog_name="gridrun")
    except (InputError, SweepError, OSError, UnicodeError) as error:
        say(f"Error: {' '.join(str(error).splitlines())}")
        sys.exit(FAILED if isinstance(error, SweepError) else BAD_INPUT)
