"""One writer for each run folder. A dead writer blocks nobody."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from gridrun.errors import InputError, reason_of
from gridrun.store import inputs, lease, manifest
from gridrun.store.files import DRAFT_PATTERN
from gridrun.store.location import Location, S3Path
from gridrun.store.tables import DESCRIPTIONS

FILE = ".lock"
# Outlasts a reader's look at the lock.
PATIENCE_SECONDS = 1

# Raises if the lock has been lost, which only one on S3 can be.
Confirm = Callable[[], None]


@contextmanager
def sole_writer(folder: Location, say: Callable[[str], None] = lambda _: None) -> Iterator[Confirm]:
    """Create `folder` if need be, and hold its lock."""
    check_usable(folder)
    with ExitStack() as held:
        try:
            confirm = _acquire(folder, held, say)
        except Timeout:
            raise InputError(
                f"Another sweep is writing to {folder}. Let it end, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {reason_of(error)}.") from None
        yield confirm


def _acquire(folder: Location, held: ExitStack, say: Callable[[str], None]) -> Confirm:
    if isinstance(folder, S3Path):
        claim = lease.Lease(folder)
        held.callback(claim.release)
        if not claim.acquire(say):
            raise Timeout(str(folder))
        return claim.confirm
    folder.mkdir(parents=True, exist_ok=True)
    held.enter_context(FileLock(folder / FILE, timeout=PATIENCE_SECONDS))
    return lambda: None


def check_usable(folder: Location) -> None:
    """Refuse a folder that holds somebody's files, unless it is a run or the start of one."""
    try:
        for path in (folder,) if isinstance(folder, S3Path) else (folder, *folder.parents):
            if path.is_file():
                raise InputError(f"{path} is a file. Give --out a folder.")
        entries = {path.name: path for path in folder.glob("*")}
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {reason_of(error)}.") from None
    if manifest.FILE in entries:
        manifest.Manifest.read(folder)
        return
    locks = entries.keys() & {FILE, lease.FOLDER}
    if locks and "trials" in entries:
        raise InputError(
            f"{folder} holds results but has lost its {manifest.FILE}, so new trials could not be "
            "checked against them. Restore that file, or choose a new --out."
        )
    ours = {*locks, inputs.FILE, *DESCRIPTIONS} if locks else set()
    for name, path in entries.items():
        if name not in ours and not path.match(DRAFT_PATTERN):
            raise InputError(
                f"{folder} holds {name} and is not a run folder. Choose a new or empty --out."
            )


def has_writer(folder: Location) -> bool:
    if isinstance(folder, S3Path):
        return lease.is_leased(folder)
    try:
        with FileLock(folder / FILE, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        # A reader without write access cannot tell.
        return False
