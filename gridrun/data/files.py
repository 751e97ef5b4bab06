"""The bytes of an input file, unpacked and within the size limit."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from gridrun.errors import InputError, name_some

MAX_BYTES = 16 << 30
LINE_BYTES = 1 << 24
STEP_BYTES = 1 << 18  # Small enough to stay in the processor's cache while it is unpacked.
# ISA-L inflates two to three times as fast as zlib.
_OPENERS: dict[str, Any] = {".gz": igzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOT_DATA = ("readme", "license", "licence", ".")


def not_utf8(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8, or xlsx).")


def read_bytes(path: Path, member: str = "", limit: int | None = None) -> tuple[pa.Buffer, str]:
    """The content, or its first `limit` bytes, and its suffix.

    Of several files in a zip, take the one named like `member`.
    """
    with _unpacked(path, member) as (stream, suffix):
        if not _is_packed(path):
            with pa.memory_map(str(path)) as mapped:
                return mapped.read_buffer()[:limit], suffix
        content = bytearray()
        while (limit is None or len(content) < limit) and (step := stream.read(STEP_BYTES)):
            content += step
            _check_size(path, len(content))
        return pa.py_buffer(content)[:limit], suffix


def read_pieces(path: Path, member: str, start: int, size: int) -> Generator[pa.Buffer]:
    """The content from `start`, `size` bytes at a time and on to the end of that line.

    A line is cut only if it runs on for more than LINE_BYTES.
    """
    with _unpacked(path, member) as (stream, _):
        stream.read(start)  # A seek could turn off a zip's checksum.
        while (piece := _next_piece(path, stream, size)).size:
            _check_size(path, stream.tell())
            yield piece


def _next_piece(path: Path, stream: Any, size: int) -> pa.Buffer:
    if not _is_packed(path):
        with pa.memory_map(str(path)) as mapped:  # A map of its own, which goes with the piece.
            mapped.seek(stream.tell())
            stream.seek(size, io.SEEK_CUR)
            piece = mapped.read_buffer(size + len(stream.readline(LINE_BYTES)))
            stream.seek(mapped.tell())
            return piece
    # NumPy asks for huge pages, and those that stay untouched cost nothing.
    piece, filled = np.empty(size + LINE_BYTES, np.uint8).data, 0
    while step := stream.readinto(piece[filled : min(filled + STEP_BYTES, size)]):
        filled += step
    rest = stream.readline(LINE_BYTES)
    piece[filled : filled + len(rest)] = rest
    return pa.py_buffer(piece[: filled + len(rest)])


def read_text(path: Path) -> str:
    try:
        return str(read_bytes(path)[0], "utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".zip", *_OPENERS)


@contextmanager
def _unpacked(path: Path, member: str) -> Iterator[tuple[Any, str]]:
    """A stream of the content, and its suffix."""
    suffix = path.suffix.lower()
    with _reading(path):
        _check_size(path, path.stat().st_size)
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                entry = archive.getinfo(_choose_member(path, archive.namelist(), member))
                _check_size(path, entry.file_size)
                with archive.open(entry.filename) as stream:
                    yield stream, PurePosixPath(entry.filename).suffix.lower()
        elif suffix in _OPENERS:
            with _OPENERS[suffix](path) as stream:
                yield stream, Path(path.stem).suffix.lower()
        else:
            with path.open("rb") as stream:
                yield stream, suffix


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{path} may not be read. Change its permissions.") from None
    except (  # type: ignore[misc]  # isal's stubs give its error as an instance.
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        isal_zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"{path} is damaged or not a {path.suffix} file ({error}). Copy or download it again."
        ) from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB, the limit for an input. "
            "Keep only the lines and features that you need."
        )


def _choose_member(path: Path, names: list[str], wanted: str) -> str:
    files = [
        name
        for name in names
        if not name.endswith("/") and not PurePosixPath(name).name.lower().startswith(_NOT_DATA)
    ]
    chosen = [name for name in files if wanted in name] or files
    if len(chosen) != 1:
        raise InputError(
            f"{path} holds {len(files)} data files ({name_some(files)}). Unzip it and name one."
        )
    return chosen[0]
