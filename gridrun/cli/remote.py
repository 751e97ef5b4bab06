"""What the commands that can work through a cluster have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gridrun.sweep.cluster.remote import RemoteRun

Cluster = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Work on the cluster that `ray up FILE` started."),
]
JobServer = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Work through a Ray job server: http://HOST:8265."),
]


def remote_run(folder: str, cluster: str | None, address: str | None) -> "RemoteRun":
    from gridrun.sweep.cluster.remote import RemoteRun

    return RemoteRun(folder, cluster=cluster, address=address)


def show_next_steps(run: "RemoteRun") -> None:
    print(f"The cluster has taken {run.folder}, and needs this machine no longer.")
    for label, command in {
        "Follow": run.command("follow"),
        "Status": run.command("status"),
        "Query": run.command("query", "SELECT * FROM best"),
        "Stop": run.command("stop"),
        "Resume": run.command("resume"),
    }.items():
        print(f"  {label + ':':8}{command}")
    if not isinstance(run.folder, Path):
        return
    if run.cluster:
        print("The results are only on the head, and `ray down` deletes a cloud head's disk.")
        print(f"  Pull:   {run.command('pull')}")
    else:
        print(
            "The results are only on the head, and a job server sends no files. Unless you can "
            "read that folder, stop this job and submit with --out s3://... or a shared disk."
        )
