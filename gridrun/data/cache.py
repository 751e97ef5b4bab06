"""Keep panels that have been read, so that later runs map them into memory.

An entry is named after the settings, this package's code, and each file's size, inode and times of
change, so a stale one is never found. It appears by one rename, so a kill leaves no half of one.
"""

import dataclasses
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from gridrun.data.panel import Panel

KEPT_PANELS = 8
# Some file systems keep times to 2 s, so a file this new could change again and not show it.
SETTLED_SECONDS = 2.0
_ARRAYS = ("matrix", "responses")


def cache_folder() -> Path:
    """Where downloads and parsed panels are kept: GRIDRUN_CACHE, or the user's cache folder."""
    chosen = os.environ.get("GRIDRUN_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("gridrun")
    )


def entry_for(settings: str, paths: Iterable[Path]) -> Path | None:
    """The place of the panel read from these files as they are now; None while one is too new."""
    digest = hashlib.sha256(settings.encode())
    for module in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(module.read_bytes())
    for path in paths:
        stat = path.stat()
        if abs(time.time() - max(stat.st_mtime, stat.st_ctime)) < SETTLED_SECONDS:
            return None
        state = (path, stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
        digest.update(repr(state).encode())
    return cache_folder() / "panels" / digest.hexdigest()[:32]


def load(entry: Path) -> Panel | None:
    try:
        fields = json.loads((entry / "panel.json").read_bytes())
        # Copy on write: the arrays act as any others, and the files never change.
        arrays = {name: np.asarray(np.load(entry / f"{name}.npy", "c")) for name in _ARRAYS}
        panel = Panel(**fields | arrays)
    except (OSError, ValueError, EOFError, TypeError):
        return None
    with suppress(OSError):
        entry.touch()
    return panel


def save(entry: Path, panel: Panel) -> None:
    """Store the panel and drop the least recently used. An unwritable cache is no error."""
    fields = {field.name: getattr(panel, field.name) for field in dataclasses.fields(panel)}
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            for name in _ARRAYS:
                np.save(draft / f"{name}.npy", fields.pop(name))
            (draft / "panel.json").write_text(json.dumps(fields))
            shutil.rmtree(entry, ignore_errors=True)
            draft.rename(entry)
        by_age = sorted(entry.parent.iterdir(), key=lambda other: other.stat().st_mtime)
        for old in by_age[:-KEPT_PANELS]:
            shutil.rmtree(old, ignore_errors=True)
