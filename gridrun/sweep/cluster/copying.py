"""Copy a run folder as it is at one moment, and bring an earlier copy up to date."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from gridrun.data.findings import count
from gridrun.errors import InputError, name_some
from gridrun.store import inputs, manifest, parts
from gridrun.store.location import Location, open_input
from gridrun.store.lock import check_usable, sole_writer
from gridrun.store.manifest import Manifest
from gridrun.store.parts import Part
from gridrun.store.tables import DESCRIPTIONS, RESULTS, description_path

# To the store, a name like this is an unfinished file of its own.
STAGING = ".pull.draft"
ELSEWHERE = "Pull into another folder with --out."


def snapshot(folder: Location, target: Path) -> None:
    """Give `target` each committed row once, whatever a sweep does to `folder` meanwhile.

    On one disk it makes hard links, which is safe because the store never changes a file in place.
    """
    Manifest.read(folder)
    copied: set[Part] = set()
    while True:
        current = parts.committed(folder)
        try:
            # The newest first, since those are merged away soonest.
            for part in reversed(current):
                if part not in copied:
                    _copy_part(part, target)
                    copied.add(part)
            break
        except OSError:
            if set(current) <= set(parts.committed(folder)):
                raise
    wanted = {_at(part, target).path(table) for part in current for table in RESULTS}
    for path in {path for table in RESULTS for path in (target / table).glob("*")} - wanted:
        path.unlink()
    # After the parts, so that they describe every trial.
    for source, copy in zip(_whole_files(folder), _whole_files(target), strict=True):
        _copy(source, copy)


def listing(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def update_copy(
    target: Path, theirs: Manifest, fetch: Callable[[Path], None], names: Iterable[str] = ()
) -> None:
    """Make `target` a copy of a run, unless that would lose anything.

    `fetch` fills a folder with a snapshot. It finds there the files among `names` that `target`
    has already, so that it can pass over those that have not changed. Other files in `target`,
    such as a report, stay.
    """
    _check_same_run(target, theirs)
    with sole_writer(target):
        staging = target / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            # So that no damaged file passes for unchanged.
            parts.recover(target)
            for name in set(names) & set(listing(target)):
                _copy(target / name, staging / name)
            fetch(staging)
            _check_complete(staging, target)
            _move_in(staging, target)
        finally:
            shutil.rmtree(staging)


def _check_same_run(target: Path, theirs: Manifest) -> None:
    check_usable(target)
    if (target / manifest.FILE).exists():
        ours = Manifest.read(target)
        with suppress(InputError):
            if ours.created == theirs.created:
                theirs.following(ours, target)
                return
        raise InputError(f"{target} holds another run, started at {ours.created}. {ELSEWHERE}")


def _check_complete(staging: Path, target: Path) -> None:
    for part in parts.committed(staging):
        if path := part.damage():
            name = str(path).removeprefix(f"{staging}{os.sep}")
            raise InputError(f"The run's {name} is damaged. Resume it where it is, and pull again.")
    if only_here := sorted(_finished(target) - _finished(staging)):
        raise InputError(
            f"{target} has {count(len(only_here), 'trial')} that the original lacks "
            f"({name_some(only_here, 2)}). {ELSEWHERE}"
        )


def _finished(folder: Path) -> set[str]:
    tables = (part.read("trials", ["trial_id"]) for part in parts.committed(folder))
    return {id_ for table in tables for id_ in table["trial_id"].to_pylist()}


def _move_in(staging: Path, target: Path) -> None:
    """Ordered so that a kill leaves a sound run folder, which the next pull completes."""
    for source, copy in zip(_whole_files(staging), _whole_files(target), strict=True):
        _move(source, copy)
    for part in parts.committed(target):
        if not _is_linked(part, _at(part, staging)):
            part.delete()
    for part in parts.committed(staging):
        for table in RESULTS:
            _move(part.path(table), _at(part, target).path(table))


def _is_linked(part: Part, other: Part) -> bool:
    try:
        return all(_local(part.path(t)).samefile(_local(other.path(t))) for t in RESULTS)
    except FileNotFoundError:
        return False


def _local(path: Location) -> Path:
    assert isinstance(path, Path)
    return path


def _whole_files(folder: Location) -> list[Location]:
    descriptions = [description_path(folder, table) for table in DESCRIPTIONS]
    return [folder / inputs.FILE, *descriptions, folder / manifest.FILE]


def _at(part: Part, folder: Path) -> Part:
    return Part(part.first, part.last, folder)


def _copy_part(part: Part, target: Path) -> None:
    for table in RESULTS:
        _copy(part.path(table), _at(part, target).path(table))


def _copy(source: Location, target: Location) -> None:
    copy = _local(target)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)
    if isinstance(source, Path):
        # Some file systems have no links.
        with suppress(OSError):
            return copy.hardlink_to(source)
    with open_input(source) as original, copy.open("wb") as file:
        shutil.copyfileobj(original, file, 16 << 20)


def _move(source: Location, target: Location) -> None:
    _local(target).parent.mkdir(exist_ok=True)
    _local(source).replace(_local(target))
