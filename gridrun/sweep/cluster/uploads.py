"""Inputs reach the head in pieces, because Ray's job server takes 100 MiB at most in one upload.

A piece is named after its content, and the head keeps it for a week, so data goes there once.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gridrun.data.cache import cache_folder
from gridrun.data.panel import Panel
from gridrun.errors import SweepError
from gridrun.store import inputs

PIECE_BYTES = 16 << 20
PIECES_IN_AN_UPLOAD = 5
KEPT_SECONDS = 7 * 24 * 3600
SUFFIX = ".piece"


def pack(experiment: dict, panel: Panel, folder: Path) -> list[str]:
    """Write the pieces into `folder`. Returns their names, the experiment's first."""
    inputs.save_panel(folder, panel)
    names = [_write_piece(json.dumps(experiment).encode(), folder)]
    with (folder / inputs.FILE).open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            names.append(_write_piece(piece, folder))
    (folder / inputs.FILE).unlink()
    return names


def batches(names: Sequence[str], folder: Path) -> Iterator[Path]:
    """Move the pieces into folders that each fit one upload."""
    for start in range(0, len(names), PIECES_IN_AN_UPLOAD):
        batch = Path(tempfile.mkdtemp(dir=folder))
        # Or Ray could reuse its copy of an earlier upload, which `receive` has emptied.
        (batch / "id").write_text(uuid.uuid4().hex)
        for name in names[start : start + PIECES_IN_AN_UPLOAD]:
            (folder / name).rename(batch / name)
        yield batch


def missing(names: Sequence[str]) -> list[str]:
    """On the head: renew the pieces that it has, forget old ones, and name those to send."""
    store, absent = _store(), []
    for name in dict.fromkeys(names):
        try:
            os.utime(store / name)
        except FileNotFoundError:
            absent.append(name)
    for path in store.iterdir():
        # Another job may be doing the same.
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
    return absent


def receive(batch: Path) -> None:
    """On the head: keep the pieces of an upload."""
    store = _store()
    for path in batch.glob(f"*{SUFFIX}"):
        draft = store / uuid.uuid4().hex
        shutil.copyfile(path, draft)
        draft.replace(store / path.name)
        path.unlink()


def unpack(names: Sequence[str]) -> tuple[dict, Panel]:
    """On the head: what `pack` was given."""
    with tempfile.TemporaryDirectory(dir=_store().parent) as folder:
        with Path(folder, inputs.FILE).open("wb") as file:
            for name in names[1:]:
                file.write(_read_piece(name))
        return json.loads(_read_piece(names[0])), inputs.stored_panel(Path(folder))


def _store() -> Path:
    store = cache_folder() / "uploads"
    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    return store


def _name(piece: bytes) -> str:
    return hashlib.sha256(piece).hexdigest()[:32] + SUFFIX


def _write_piece(piece: bytes, folder: Path) -> str:
    name = _name(piece)
    (folder / name).write_bytes(piece)
    return name


def _read_piece(name: str) -> bytes:
    path = _store() / name
    with suppress(FileNotFoundError):
        if _name(piece := path.read_bytes()) == name:
            return piece
        path.unlink()
    raise SweepError("A piece of the uploaded inputs is lost or damaged. Submit again.")
