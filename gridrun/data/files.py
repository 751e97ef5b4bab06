"""The bytes of an input file, unpacked and within the size limit."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from gridrun.errors import InputError, name_some

MAX_BYTES = 16 << 30
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOT_DATA = ("readme", "license", "licence", ".")


def not_utf8(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8, or xlsx).")


def read_bytes(path: Path, member: str = "") -> tuple[pa.Buffer, str]:
    """The content and its suffix. Of several files in a zip, take the one named like `member`."""
    suffix = path.suffix.lower()
    with _reading(path):
        _check_size(path, path.stat().st_size)
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                name = _choose_member(path, archive.namelist(), member)
                _check_size(path, archive.getinfo(name).file_size)
                return pa.py_buffer(archive.read(name)), PurePosixPath(name).suffix.lower()
        if suffix in _OPENERS:
            content = bytearray()
            with _OPENERS[suffix](path) as stream:
                while chunk := stream.read(1 << 24):
                    content += chunk
                    _check_size(path, len(content))
            return pa.py_buffer(content), Path(path.stem).suffix.lower()
        with pa.memory_map(str(path)) as mapped:
            return mapped.read_buffer(), suffix


def read_text(path: Path) -> str:
    try:
        return str(read_bytes(path)[0], "utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{path} may not be read. Change its permissions.") from None
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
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
