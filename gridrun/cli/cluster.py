"""Commands for sweeps that run as jobs on a cluster."""

import shlex
from typing import Annotated

import typer

from gridrun.cli.output import FAILED, INTERRUPTED, say
from gridrun.cli.reading import RunFolder, summary
from gridrun.cli.remote import Cluster, JobServer, remote_run, show_next_steps
from gridrun.cli.running import Cpus, ExperimentFile, Overrides

HeadFolder = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="The run folder: on the head, or s3://BUCKET/DIR. [default: runs/NAME]"
    ),
]
AnyVersions = Annotated[
    bool,
    typer.Option("--any-versions", help="Only warn if the cluster has other code or packages."),
]
LocalFolder = Annotated[
    str | None, typer.Option(metavar="DIR", help="The copy. [default: DIR, or else runs/NAME]")
]


def submit(
    experiment: ExperimentFile,
    cluster: Cluster = None,
    address: JobServer = None,
    out: HeadFolder = None,
    overrides: Overrides = None,
    cpus: Cpus = None,
    any_versions: AnyVersions = False,
) -> None:
    """Run an experiment on a cluster. It is checked here, and its job outlives this terminal."""
    from gridrun.sweep.cluster import remote

    run = remote.submit(
        experiment,
        out,
        cluster=cluster,
        address=address,
        overrides=overrides or [],
        cpus=cpus,
        any_versions=any_versions,
    )
    show_next_steps(run)


def follow(folder: RunFolder, cluster: Cluster = None, address: JobServer = None) -> None:
    """Show a job's progress until it ends. Ctrl-C leaves the job running."""
    run = remote_run(folder, cluster, address)
    try:
        end = run.follow()
    except KeyboardInterrupt:
        say(f"The job goes on. Stop it with: {run.command('stop')}")
        raise typer.Exit(INTERRUPTED) from None
    if end is None:
        say(f"The job was stopped. Go on with: {run.command('resume')}")
        raise typer.Exit(INTERRUPTED)
    print(summary(end))
    if end.failed:
        say(f"See why trials failed: {run.command('status')}")
        raise typer.Exit(FAILED)


def stop(folder: RunFolder, cluster: Cluster = None, address: JobServer = None) -> None:
    """Stop the job that writes to a run folder. Finished trials are saved."""
    run = remote_run(folder, cluster, address)
    if run.stop():
        print(f"Stopped. Finished trials are saved. Go on with: {run.command('resume')}")
    else:
        print(f"The job for {run.folder} had ended already.")


def pull(
    folder: RunFolder, cluster: Cluster = None, address: JobServer = None, out: LocalFolder = None
) -> None:
    """Copy a run from a cluster's head or from S3. An earlier copy is brought up to date."""
    from gridrun.sweep.cluster import remote

    if address:
        copy = remote_run(folder, cluster, address).pull(out)
    else:
        copy = remote.pull(folder, out, cluster=cluster)
    now = copy.status()
    print(f"{copy.folder} now has {now.finished:,} of {now.planned:,} trials.")
    say(f"Ask it with: {shlex.join(['gridrun', 'query', str(copy.folder)])}")
