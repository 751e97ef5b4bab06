"""One writer for a folder on S3, which has no locks.

A writer leaves a claim and then looks for others, so of two that start together at least one sees
the other. It renews its claim while it lives. The next writer removes a claim that has gone still,
and leaves its owner a notice: a renewal that was held up on its way would bring the claim back.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from datetime import datetime

from gridrun.errors import SweepError
from gridrun.store.location import S3Path

FOLDER, NOTICES = ".writers", "ousted"
RENEW_SECONDS = 4.0
EXPIRY_SECONDS = 20.0


class Lease:
    def __init__(self, folder: S3Path) -> None:
        self.folder, self.claim = folder, folder / FOLDER / uuid.uuid4().hex
        self._renewed = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, say: Callable[[str], None]) -> bool:
        """False when another writer is alive. Call `release` either way."""
        self._renew()
        self._renewer.start()
        if not (others := self._others()):
            return True
        say(f"Watching for {EXPIRY_SECONDS:.0f} s whether the last sweep in {self.folder} lives.")
        # By change and not by age, so that no two clocks need agree.
        deadline = time.monotonic() + EXPIRY_SECONDS
        while others and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            if not (still := self._others()).items() <= others.items():
                return False
            others = still
        for name in others:
            self._notice(name).write_bytes(b"another sweep has taken over\n")
        # Whoever renews from now on finds the notice, and whoever has just renewed shows here.
        if not self._others().items() <= others.items():
            return False
        for name in others:
            (self.folder / FOLDER / name).unlink(missing_ok=True)
        return True

    def confirm(self) -> None:
        """Raises `SweepError` if another writer took over while this one slept or was cut off."""
        if time.time() - self._renewed > EXPIRY_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        if self._renewer.is_alive():
            self._renewer.join()
        # If this fails, the claim expires.
        with contextlib.suppress(OSError):
            self.claim.unlink()

    def _others(self) -> dict[str, datetime]:
        return {name: at for name, at in _claims(self.folder).items() if name != self.claim.name}

    def _notice(self, name: str) -> S3Path:
        return self.folder / FOLDER / NOTICES / name

    def _keep_renewing(self) -> None:
        with contextlib.suppress(SweepError):
            while not self._released.wait(RENEW_SECONDS):
                with contextlib.suppress(OSError):
                    self._renew()

    def _renew(self) -> None:
        # The wall clock, which unlike the monotonic one runs on while a laptop sleeps.
        started = time.time()
        self.claim.write_bytes(b"gridrun is writing to this folder\n")
        if self._notice(self.claim.name).exists():
            raise SweepError(
                f"Another sweep took over {self.folder} while this one could not reach it. "
                "This one has stopped."
            )
        self._renewed = started


def is_leased(folder: S3Path) -> bool:
    return any(time.time() - at.timestamp() < EXPIRY_SECONDS for at in _claims(folder).values())


def _claims(folder: S3Path) -> dict[str, datetime]:
    return {entry.base_name: entry.mtime for entry in (folder / FOLDER).listing() if entry.is_file}
