"""Where a run folder is: on a mounted disk, or on S3."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Self

import pyarrow as pa
from pyarrow import fs

from gridrun.errors import InputError, user_path

# With one slash too, which is what pathlib makes of a URL.
S3_URL = re.compile(r"(?is)s3:/+(.*)")
BUCKET = re.compile(r"[a-z0-9][\w.-]+")
# How long a request may make no progress. By default, one that S3 leaves unanswered never ends.
SILENCE_SECONDS = 10.0


@cache
def _filesystem(bucket: str) -> fs.FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=None if endpoint else fs.resolve_s3_region(bucket),
        connect_timeout=SILENCE_SECONDS,
        request_timeout=SILENCE_SECONDS,
        # A small file is then written in one request instead of three.
        allow_delayed_open=True,
    )


@dataclass(frozen=True, order=True)
class S3Path:
    """As much of `pathlib.Path` as a run folder needs. `key` starts with the bucket."""

    key: PurePosixPath

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def filesystem(self) -> fs.FileSystem:
        return _filesystem(self.key.parts[0])

    def absolute(self) -> Self:
        return self

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(str(self.key))

    def listing(self) -> list[fs.FileInfo]:
        return self.filesystem.get_file_info(fs.FileSelector(str(self.key), allow_not_found=True))

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def is_file(self) -> bool:
        return self.info().type == fs.FileType.File

    def match(self, pattern: str) -> bool:
        return self.key.match(pattern)

    def glob(self, pattern: str) -> Iterator[Self]:
        paths = (self / entry.base_name for entry in self.listing())
        return (path for path in paths if path.match(pattern))

    def read_bytes(self) -> bytes:
        with open_input(self) as file:
            return file.read()

    def write_bytes(self, content: bytes | memoryview) -> None:
        """The object appears whole or not at all."""
        with self.filesystem.open_output_stream(str(self.key), compression=None) as file:
            file.write(content)

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self.filesystem.delete_file(str(self.key))
        except FileNotFoundError:
            if not missing_ok:
                raise


Location = Path | S3Path


def locate(given: str | Location) -> Location:
    """A folder as the user wrote it. It contacts nobody."""
    text = str(given)
    if url := S3_URL.fullmatch(text):
        key = PurePosixPath(url[1])
        if not key.parts or not BUCKET.fullmatch(key.parts[0]) or ".." in key.parts:
            # Not quoted, since it may hold a secret key.
            raise InputError(
                "Write a folder on S3 as s3://BUCKET/FOLDER. Credentials come from the AWS_* "
                "variables, ~/.aws or the machine's role."
            )
        return S3Path(key)
    if "://" in text:
        raise InputError(f"{text}: a run folder must be on a mounted disk, or on s3://.")
    return user_path(text)


def for_arrow(path: Location) -> tuple[str, fs.FileSystem]:
    if isinstance(path, S3Path):
        return str(path.key), path.filesystem
    return str(path.absolute()), fs.LocalFileSystem()


def open_input(path: Location) -> pa.NativeFile:
    name, filesystem = for_arrow(path)
    return filesystem.open_input_file(name)


def hold(path: Location) -> pa.NativeFile:
    """A file that is quick to read in small pieces, and that outlives its deletion."""
    return pa.BufferReader(path.read_bytes()) if isinstance(path, S3Path) else open_input(path)


def size_of(path: Location) -> int:
    return path.info().size if isinstance(path, S3Path) else path.stat().st_size
