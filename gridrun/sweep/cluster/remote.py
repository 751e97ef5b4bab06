"""Submit a sweep to a cluster, and work with its run folder from here."""

import shlex
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import pandas as pd

from gridrun.errors import InputError, SweepError, suggest, user_path
from gridrun.store.location import Location, S3Path, locate
from gridrun.store.manifest import Manifest
from gridrun.store.results import Results, Status
from gridrun.sweep import versions
from gridrun.sweep.cluster import copying, protocol, uploads
from gridrun.sweep.cluster.launcher import Head, missing_package, read_config
from gridrun.sweep.progress import Progress

if TYPE_CHECKING:
    from gridrun.sweep.api import Source
    from gridrun.sweep.cluster.jobs import JobServer, Moment, Sweep


def submit(
    experiment: "Source",
    out: str | Location | None = None,
    *,
    cluster: str | Path | None = None,
    address: str | None = None,
    overrides: Sequence[str] = (),
    cpus: int | None = None,
    any_versions: bool = False,
    quiet: bool = False,
) -> "RemoteRun":
    """Check an experiment here, and start it as a Ray job that outlives this process.

    It returns once the job has taken the run folder and joined Ray.

    Parameters
    ----------
    experiment, overrides, cpus, quiet
        As for `gridrun.run`.
    out, cluster, address
        As for `RemoteRun`. By default, `out` is `runs/` and the file's name.
    any_versions : bool
        Only warn when the cluster's code or packages differ from this machine's.

    Raises
    ------
    InputError
        When the experiment, the cluster or the folder will not do.
    SweepError
        When the job dies as it starts, or the connection breaks.
    """
    from gridrun.sweep.api import prepare, run_folder

    folder = run_folder(experiment, None) if out is None else out
    run = RemoteRun(folder, cluster=cluster, address=address, quiet=quiet)
    plan = prepare(experiment, overrides, run._progress)
    with run._connect() as server, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        pieces = uploads.pack(plan.experiment.model_dump(mode="json"), plan.study.panel, scratch)
        there = run._inspect(server, pieces, any_versions)
        if megabytes := sum((scratch / piece).stat().st_size for piece in there["missing"]) >> 20:
            run._progress.say(f"Sending {megabytes:,} MiB of inputs.")
        for batch in uploads.batches(there["missing"], scratch):
            server.ask("receive", upload=batch)
        run._start(server, there["names"], "run", pieces=pieces, cpus=cpus)
    return run


class RemoteRun:
    """A run folder as a cluster sees it. Each method connects anew, so one object can be kept.

    Parameters
    ----------
    folder : path
        On the head, from its home folder; or `s3://BUCKET/FOLDER`.
    cluster : path, optional
        The file that `ray up` was given.
    address : str, optional
        Instead of `cluster`, a Ray job server: `http://HOST:8265`.
    quiet : bool
        Show no messages.
    """

    def __init__(
        self,
        folder: str | Location,
        *,
        cluster: str | Path | None = None,
        address: str | None = None,
        quiet: bool = False,
    ) -> None:
        if (cluster is None) == (address is None):
            raise InputError("Give either --cluster cluster.yaml or --address http://HOST:8265.")
        # `~` is the head's home, where every relative path starts.
        self.folder = locate(str(folder).removeprefix("~/"))
        self.cluster = None if cluster is None else user_path(cluster)
        self.address = None if address is None else _server_url(address)
        self._progress = Progress(quiet)
        if self.cluster:
            read_config(self.cluster)
        if not all(map(find_spec, ("aiohttp", "requests"))):
            raise missing_package("ray[default]", "Working with a cluster")

    def status(self) -> Status:
        return Status(**self._ask("status"))

    def query(self, sql: str) -> pd.DataFrame:
        """Run DuckDB SQL on the head. Only the answer travels."""
        columns, rows = self.rows(sql)
        return pd.DataFrame(rows, columns=columns)

    def rows(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Like `query`, as column names and tuples. Dates and the like come as text."""
        columns, rows = self._ask("rows", sql=sql)
        return columns, list(map(tuple, rows))

    def columns(self) -> dict[str, list[str]]:
        """The column names of every table and view."""
        return self._ask("columns")

    def resume(self, *, cpus: int | None = None) -> None:
        """Start a job that runs what the folder lacks. Returns as `submit` does."""
        with self._connect() as server:
            # Nothing from this machine takes part, so other versions are no reason to refuse.
            there = self._inspect(server, [], any_versions=True)
            self._start(server, there["names"], "resume", cpus=cpus)

    def follow(self) -> Status | None:
        """Show the messages of the folder's latest job until it ends, and raise what it raised.

        Returns how the run stood then, or None if the job was stopped.
        """
        with self._connect() as server:
            job = self._jobs(server)[-1].job
            now = deque(self._relay(server, job), maxlen=1).pop()
            if now.status == "STOPPED":
                return None
            return Status(**server.answer(job, now, f"Go on with: {protocol.RESUME}"))

    def stop(self) -> bool:
        """Stop the folder's job, and wait until it has saved. Returns whether one was running."""
        with self._connect() as server:
            running = [sweep.job for sweep in self._jobs(server) if sweep.running]
            for job in running:
                # Again and again, because Ray ignores it for a job that is only about to start.
                for _ in server.watch(job):
                    server.stop(job)
            return bool(running)

    def pull(self, out: str | Path | None = None) -> Results:
        """Copy the run to this machine, or bring an earlier copy up to date. See `pull`."""
        if isinstance(self.folder, S3Path):
            return pull(self.folder, out)
        if self.cluster is None:
            raise InputError(
                "A job server sends no files, so pulling needs ssh, through --cluster. With "
                "--address, submit with --out s3://... or a folder on a disk that you can read."
            )
        target, head = _local_folder(self.folder, out), Head(self.cluster)
        with self._connect(head) as server:
            made = server.ask("snapshot", folder=str(self.folder))
            try:
                copying.update_copy(
                    target,
                    Manifest(**made["manifest"]),
                    lambda staging: head.download(made["name"], staging),
                    made["files"],
                )
            finally:
                # If the head is out of reach now, a later pull clears up.
                with suppress(InputError, SweepError):
                    server.ask("release", name=made["name"])
        return Results(target)

    def command(self, verb: str, *arguments: str) -> str:
        """A gridrun command for this run, ready to paste into a shell."""
        folder = f"./{self.folder}" if str(self.folder)[0] == "-" else str(self.folder)
        where = ["--cluster", str(self.cluster)] if self.cluster else ["--address", self.address]
        return shlex.join(["gridrun", verb, folder, *arguments, *map(str, where)])

    def __repr__(self) -> str:
        where = f"cluster={str(self.cluster)!r}" if self.cluster else f"address={self.address!r}"
        return f"gridrun.RemoteRun({str(self.folder)!r}, {where})"

    @contextmanager
    def _connect(self, head: Head | None = None) -> Iterator["JobServer"]:
        # Only now, because Ray is slow to import.
        from gridrun.sweep.cluster.jobs import JobServer

        try:
            if self.cluster is None:
                yield JobServer(str(self.address), str(self.address))
            else:
                with (head or Head(self.cluster)).tunnel() as address:
                    yield JobServer(address, f"the head of {self.cluster}")
        except (InputError, SweepError) as error:
            error.args = (str(error).replace(protocol.RESUME, self.command("resume")),)
            raise

    def _ask(self, task: str, **arguments: Any) -> Any:
        with self._connect() as server:
            return server.ask(task, folder=str(self.folder), **arguments)

    def _jobs(self, server: "JobServer") -> list["Sweep"]:
        sweeps = server.sweeps()
        if jobs := [sweep for sweep in sweeps if str(self.folder) in sweep.folders]:
            return jobs
        others = {sweep.folders[0] for sweep in sweeps}
        raise InputError(
            f"No job for {self.folder} has run on {server.name} since Ray started."
            f"{suggest(self.folder, others)} For an earlier run, try: {self.command('status')}"
        )

    def _inspect(self, server: "JobServer", pieces: list[str], any_versions: bool) -> Any:
        """Refuse what can be refused before an upload."""
        there = server.ask("inspect", folder=str(self.folder), pieces=pieces)
        if found := versions.differences(versions.installed(), there["software"]):
            problem = f"The cluster differs from this machine: it has {found}."
            if not any_versions:
                raise InputError(f"{problem} {self._way_to_match()}")
            self._progress.say(f"{problem} The cluster's versions are used.")
        if any(sweep.running and there["names"][-1] in sweep.folders for sweep in server.sweeps()):
            raise InputError(
                f"A job is writing to {self.folder}. Let it end, choose another --out, or stop it "
                f"with: {self.command('stop')}"
            )
        return there

    def _way_to_match(self) -> str:
        there = (
            f"run `{shlex.join(['ray', 'up', str(self.cluster)])}` again, which ends running jobs"
            if self.cluster
            else "do the same on every node and restart Ray"
        )
        return (
            f"Install this checkout here with `make install`, and {there}. "
            "Or accept the cluster's versions with --any-versions."
        )

    def _start(self, server: "JobServer", names: list[str], task: str, **arguments: Any) -> None:
        try:
            job = server.start(task, {"folder": str(self.folder), **arguments}, names)
            self._await_start(server, job)
        except KeyboardInterrupt:
            self._progress.say(f"The job may go on. Stop it with: {self.command('stop')}")
            raise

    def _await_start(self, server: "JobServer", job: str) -> None:
        try:
            for now in self._relay(server, job):
                if now.status.is_terminal():
                    server.answer(job, now)
                elif "started" in now.replies:
                    break
        except InputError:
            # Or `follow` would show this refusal in place of the folder's last sweep.
            server.discard(job)
            raise

    def _relay(self, server: "JobServer", job: str) -> Iterator["Moment"]:
        shown = 0
        for now in server.watch(job):
            for line in now.lines[shown:]:
                self._progress.say(line)
            shown = len(now.lines)
            yield now


def pull(
    folder: str | Location, out: str | Path | None = None, *, cluster: str | Path | None = None
) -> Results:
    """Copy a run from a cluster's head or from S3, during a sweep or after it.

    An earlier copy is brought up to date. Raises `InputError`, and changes no result, if `out`
    holds another run, or trials that the original lacks.

    Parameters
    ----------
    folder, cluster
        As for `RemoteRun`. A folder on S3 is read from here, and needs no cluster.
    out : path, optional
        By default the same relative path, or else `runs/` and the folder's name.
    """
    source = locate(folder)
    if not isinstance(source, S3Path):
        if cluster is None:
            raise InputError(f"Give --cluster, the file of the cluster that holds {folder}.")
        return RemoteRun(folder, cluster=cluster).pull(out)
    target = _local_folder(source, out)
    copying.update_copy(target, Manifest.read(source), lambda to: copying.snapshot(source, to))
    return Results(target)


def _local_folder(folder: Location, out: str | Path | None) -> Path:
    if out is not None:
        if not isinstance(target := locate(out), Path):
            raise InputError(f"--out {out}: pull copies to a folder on this machine.")
        return target
    if isinstance(folder, Path) and not folder.is_absolute() and ".." not in folder.parts:
        return folder
    return Path("runs", folder.name)


def _server_url(address: str) -> str:
    url = address if "://" in address else f"http://{address}"
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and (parts.port or url == address):
            return url
    raise InputError(f"--address {address}: give a Ray job server, as in http://HOST:8265.")
