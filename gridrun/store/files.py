"""Writing a file so that a kill or a full disk leaves the old content or the new, never a mix."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gridrun.store.location import Location, S3Path

# Parquet readers pass over names that start with a dot.
DRAFT_PATTERN = ".*.draft"


class _DiskDraft:
    def __init__(self, path: Path) -> None:
        self.path, self.beside = path, path.with_name(f".{path.name}.draft")

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        self.path.parent.mkdir(exist_ok=True)
        try:
            with self.beside.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.beside.unlink(missing_ok=True)
            raise

    def content(self) -> bytes:
        return self.beside.read_bytes()

    def publish(self) -> None:
        self.beside.replace(self.path)


class _S3Draft:
    """In memory, because closing a stream to S3 would publish half a file."""

    def __init__(self, path: S3Path) -> None:
        self.path, self.buffer = path, io.BytesIO()

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        yield self.buffer

    def content(self) -> memoryview:
        return self.buffer.getbuffer()

    def publish(self) -> None:
        self.path.write_bytes(self.content())


def draft_of(path: Location) -> _DiskDraft | _S3Draft:
    """The next content of `path`, which no reader sees until it is published."""
    return _S3Draft(path) if isinstance(path, S3Path) else _DiskDraft(path)


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    draft = draft_of(path)
    with draft.writing() as file:
        yield file
    draft.publish()
