"""Writing a file so that a kill or a full disk leaves the old content or the new, never a mix."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# Parquet readers pass over names that start with a dot.
DRAFT_PATTERN = ".*.draft"


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def drafting(path: Path) -> Iterator[BinaryIO]:
    """Write the next content of `path` to disk, beside it."""
    path.parent.mkdir(exist_ok=True)
    try:
        with draft_of(path).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        draft_of(path).unlink(missing_ok=True)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with drafting(path) as file:
        yield file
    draft_of(path).replace(path)
