"""What a job does on the head: `python -m gridrun.sweep.cluster.head TASK ARGUMENTS_AS_JSON`."""

import json
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridrun.errors import InputError, SweepError, resume_command
from gridrun.store.location import Location, locate
from gridrun.store.manifest import Manifest
from gridrun.sweep import versions
from gridrun.sweep.cluster import copying, uploads
from gridrun.sweep.cluster.protocol import RESUME, reply

if TYPE_CHECKING:
    from gridrun.store.results import Results

# A driver that lives this long after joining Ray has started.
SETTLING_SECONDS = 2
SNAPSHOT = ".gridrun-pull-"
ABANDONED_SECONDS = 24 * 3600


def inspect(folder: str, pieces: list[str]) -> dict[str, Any]:
    whole = str(_locate(folder))
    return {
        "software": versions.installed(),
        # Either may be given later to find the folder's job.
        "names": [whole.removeprefix(f"{Path.home()}/"), whole],
        "missing": uploads.missing(pieces),
    }


def receive() -> None:
    uploads.receive(Path.cwd())


def run(folder: str, pieces: list[str], cpus: int | None) -> dict[str, Any]:
    from gridrun.experiment import parse_experiment
    from gridrun.sweep.api import run_prepared

    content, panel = uploads.unpack(pieces)
    experiment = parse_experiment(content)
    return _sweep(
        lambda: run_prepared(experiment, panel, _locate(folder), cpus=cpus, address="auto")
    )


def resume(folder: str, cpus: int | None) -> dict[str, Any]:
    from gridrun.sweep import api

    return _sweep(lambda: api.resume(_find(folder), cpus=cpus, address="auto"))


def status(folder: str) -> dict[str, Any]:
    return asdict(_load(folder).status())


def rows(folder: str, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    return _load(folder).rows(sql)


def columns(folder: str) -> dict[str, list[str]]:
    return _load(folder).columns()


def snapshot(folder: str) -> dict[str, Any]:
    """The links are in the run folder, to be on its disk. Their name in the home folder spares
    rsync the user's path, which its older versions hand to a shell."""
    source = Path(str(_find(folder)))
    manifest = Manifest.read(source)
    for link in Path.home().glob(f"{SNAPSHOT}*"):
        with suppress(FileNotFoundError):
            if time.time() - link.lstat().st_mtime > ABANDONED_SECONDS:
                release(link.name)
    name = SNAPSHOT + uuid.uuid4().hex
    (Path.home() / name).symlink_to(source / name)
    try:
        copying.snapshot(source, source / name)
    except BaseException:
        release(name)
        raise
    return {"name": name, "manifest": asdict(manifest), "files": copying.listing(source / name)}


def release(name: str) -> None:
    link = Path.home() / name
    links = link.readlink()
    if links.name == name:
        shutil.rmtree(links, ignore_errors=True)
    link.unlink()


def _locate(folder: str) -> Location:
    """From the home folder, because a job starts wherever Ray did."""
    location = locate(folder)
    return Path.home() / location if isinstance(location, Path) else location


def _find(folder: str) -> Location:
    """Where not even the parent exists, the nearest name would be any file of the head's."""
    location = _locate(folder)
    if isinstance(location, Path) and not location.parent.is_dir():
        raise InputError(f"There is no run folder {location}, and no {location.parent} at all.")
    return location


def _load(folder: str) -> "Results":
    # Only now, because every request starts a Python, and most need no pandas.
    from gridrun.store.results import Results

    return Results(_find(folder))


def _sweep(work: Callable[[], "Results"]) -> dict[str, Any]:
    import ray

    def announce() -> None:
        # The driver joins Ray once it holds the folder and has accepted its settings.
        while not ray.is_initialized():
            time.sleep(0.1)
        time.sleep(SETTLING_SECONDS)
        reply(started=True)

    threading.Thread(target=announce, daemon=True).start()
    return asdict(work().status())


TASKS: list[Callable[..., Any]] = [
    inspect, receive, run, resume, status, rows, columns, snapshot, release,
]  # fmt: skip


def main(name: str, request: str) -> int:
    arguments = json.loads(request)
    try:
        task = next((task for task in TASKS if task.__name__ == name), None)
        if task is None:
            raise InputError(f"gridrun has another version there, which cannot {name}.")
        answer = task(**arguments)
    except (InputError, SweepError, OSError, UnicodeError) as error:
        kind = SweepError if isinstance(error, SweepError) else InputError
        here = resume_command(_locate(arguments.get("folder", "")))
        reply(error=kind.__name__, message=str(error).replace(here, RESUME))
        return 1
    except KeyboardInterrupt:
        return 130
    reply(answer=answer)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
