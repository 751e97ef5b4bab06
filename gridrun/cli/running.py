"""Commands that run trials."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gridrun
from gridrun.cli.output import FAILED, INTERRUPTED, SHOWN_ROWS, say, show
from gridrun.cli.preview import show_plan
from gridrun.cli.reading import RunFolder, summary
from gridrun.cli.remote import Cluster, remote_run, show_next_steps
from gridrun.errors import InputError, resume_command
from gridrun.store.views import best_trials

if TYPE_CHECKING:
    from gridrun.store.location import Location
    from gridrun.store.results import Results

ExperimentFile = Annotated[Path, typer.Argument(metavar="EXP.yaml", help="The experiment file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in split.seed=1."),
]
Out = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The run folder, or its s3:// URL. [default: runs/NAME]"),
]
Cpus = Annotated[int | None, typer.Option(metavar="N", help="Trials at once. [default: all CPUs]")]
Address = Annotated[
    str | None, typer.Option(metavar="RAY", help="A Ray cluster to use: HOST:PORT, or auto.")
]
AnyAddress = Annotated[
    str | None,
    typer.Option(
        metavar="RAY",
        help="A Ray cluster to join (HOST:PORT, or auto), or a job server (http://HOST:8265).",
    ),
]

JOB_SERVER = ("http://", "https://")
BEST = """
    SELECT drug_id, drug, repeat, reducer, coalesce(k::TEXT, 'all') AS k, learner,
        cv_{metric}, test_mse, baseline_mse, test_pearson
    FROM ({best})
"""


def demo(
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run folder. [default: runs/demo]")
    ] = None,
    cpus: Cpus = None,
) -> None:
    """Sweep a simulated panel with planted marker genes. Needs no data or network."""
    from gridrun.store.location import locate
    from gridrun.sweep.demo import FOLDER, RECOVERED, simulation

    say("The data is simulated: these drugs, genes and cell lines are not real.")
    folder = out or FOLDER
    results = _sweep(lambda: gridrun.demo(folder, cpus=cpus), locate(folder))
    markers = simulation().markers
    print("\nMarker genes planted in the simulated data, and the top genes by correlation:")
    _, found = results.rows(RECOVERED)
    show(
        ("drug", "planted", "ranked first"),
        [(drug, ", ".join(markers[id_]), ", ".join(top)) for id_, drug, top in found],
    )
    say("Writing the report.")
    print(f"\nOpen the report in a browser: {gridrun.write_report(results)}")


def run(
    experiment: ExperimentFile,
    out: Out = None,
    overrides: Overrides = None,
    cpus: Cpus = None,
    address: Address = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it all and estimate the time; save nothing.")
    ] = False,
    no_timing: Annotated[
        bool,
        typer.Option("--no-timing", help="With --dry-run, time no trial and estimate no time."),
    ] = False,
) -> None:
    """Run an experiment. On an existing run folder, run only the trials that it lacks."""
    from gridrun.sweep.api import run_folder

    if address and address.startswith(JOB_SERVER):
        raise InputError(f"{address} is a job server. Use `gridrun submit`, or give HOST:PORT.")
    if no_timing and not dry_run:
        raise InputError("--no-timing is an option of --dry-run. Add that, or leave it out.")
    folder, changes = run_folder(experiment, out), overrides or []
    if dry_run:
        show_plan(gridrun.dry_run(experiment, folder, overrides=changes, timed=not no_timing))
    else:
        _sweep(
            lambda: gridrun.run(experiment, folder, overrides=changes, cpus=cpus, address=address),
            folder,
        )


def resume(
    folder: RunFolder, cpus: Cpus = None, address: AnyAddress = None, cluster: Cluster = None
) -> None:
    """Finish an interrupted run, and retry its failed trials. Needs only the folder."""
    from gridrun.store.location import locate

    if cluster is not None or (address and address.startswith(JOB_SERVER)):
        remote = remote_run(folder, cluster, address)
        remote.resume(cpus=cpus)
        show_next_steps(remote)
    else:
        _sweep(lambda: gridrun.resume(folder, cpus=cpus, address=address), locate(folder))


def _sweep(work: Callable[[], "Results"], folder: "Location") -> "Results":
    from gridrun.store.manifest import FILE

    try:
        results = work()
    except KeyboardInterrupt:
        saved = f" Finished trials are saved. Go on with: {resume_command(folder)}"
        say("Interrupted." + (saved if (folder / FILE).exists() else " No trial had started."))
        raise typer.Exit(INTERRUPTED) from None
    now = results.status()
    say(summary(now))
    metric = results.manifest.settings["search.metric"]
    columns, best = results.rows(BEST.format(metric=metric, best=best_trials(metric)))
    if best:
        more = f" (the first {SHOWN_ROWS} of {len(best):,})" if len(best) > SHOWN_ROWS else ""
        print(f"The setting with the lowest cross-validation error for each drug{more}:")
        show(columns, best[:SHOWN_ROWS])
    quoted = shlex.quote(str(folder))
    if now.failed or now.skipped:
        say(f"See why trials failed or were skipped: gridrun status {quoted}")
    if now.failed:
        say(f"Retry the failed trials with: {resume_command(folder)}")
        raise typer.Exit(FAILED)
    if best:
        say(f"Ask more with: gridrun report {quoted}, or gridrun query {quoted}")
    return results
