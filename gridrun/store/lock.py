"""One writer for each run folder. The system drops the lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gridrun.errors import InputError
from gridrun.store import inputs, manifest
from gridrun.store.files import DRAFT_PATTERN
from gridrun.store.tables import DESCRIPTIONS

FILE = ".lock"
# Outlasts a reader's look at the lock.
PATIENCE_SECONDS = 1


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create `folder` if need be, and hold its lock."""
    lock = FileLock(folder / FILE)
    try:
        check_usable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=PATIENCE_SECONDS)
    except Timeout:
        raise InputError(
            f"Another sweep is writing to {folder}. Let it end, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def check_usable(folder: Path) -> None:
    """Refuse a folder that holds somebody's files, unless it is a run or the start of one."""
    for path in (folder, *folder.parents):
        if path.is_file():
            raise InputError(f"{path} is a file. Give --out a folder.")
    if (folder / manifest.FILE).exists():
        manifest.Manifest.read(folder)
        return
    if (folder / FILE).exists() and (folder / "trials").exists():
        raise InputError(
            f"{folder} holds results but has lost its {manifest.FILE}, so new trials could not be "
            "checked against them. Restore that file, or choose a new --out."
        )
    ours = {FILE, inputs.FILE, *DESCRIPTIONS} if (folder / FILE).exists() else set()
    for path in folder.glob("*"):
        if path.name not in ours and not path.match(DRAFT_PATTERN):
            raise InputError(
                f"{folder} holds {path.name} and is not a run folder. Choose a new or empty --out."
            )


def has_writer(folder: Path) -> bool:
    try:
        with FileLock(folder / FILE, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        # A reader without write access cannot tell.
        return False
