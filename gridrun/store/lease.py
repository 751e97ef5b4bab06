"""One writer for a folder on S3, which has no locks.

A writer leaves a claim and then looks for others, so of two that start together at least one sees
the other. It renews its claim while it lives. The next writer removes a claim that has gone still.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from datetime import datetime

from gridrun.errors import SweepError
from gridrun.store.location import S3Path

FOLDER = ".writers"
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
        self._write()
        self._renewer.start()
        if not (others := self._others()):
            return True
        say(f"Watching for {EXPIRY_SECONDS:.0f} s whether the last sweep in {self.folder} lives.")
        # By change and not by age, so that no two clocks need agree.
        deadline = time.monotonic() + EXPIRY_SECONDS
        while (now := self._others()) and time.monotonic() < deadline:
            if not now.items() <= others.items():
                return False
            time.sleep(RENEW_SECONDS / 4)
        for name in others:
            (self.folder / FOLDER / name).unlink(missing_ok=True)
        return not self._others()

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
        claims = (self.folder / FOLDER).listing()
        return {c.base_name: c.mtime for c in claims if c.base_name != self.claim.name}

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError, SweepError):
                self._renew()

    def _renew(self) -> None:
        if not self.claim.exists():
            raise SweepError(
                f"Another sweep took over {self.folder} while this one could not reach it. "
                "This one has stopped."
            )
        self._write()

    def _write(self) -> None:
        # The wall clock, which unlike the monotonic one runs on while a laptop sleeps.
        started = time.time()
        self.claim.write_bytes(b"gridrun is writing to this folder\n")
        self._renewed = started


def is_leased(folder: S3Path) -> bool:
    claims = (folder / FOLDER).listing()
    return any(time.time() - claim.mtime.timestamp() < EXPIRY_SECONDS for claim in claims)
