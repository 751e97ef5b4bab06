"""Parts: the files of one flush, or of several merged, with one name in every result table.

A part exists once its `trials` file does, and until a merged part covers it.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gridrun.store.files import DRAFT_PATTERN, draft_of, replacing
from gridrun.store.location import Location, S3Path, open_input, size_of
from gridrun.store.tables import RESULTS

NAME = re.compile(r"(\d{8})-(\d{8})\.parquet")
SET_ASIDE = "damaged"
CHECKSUMS = b"gridrun.crc32"
# Checked by reading them: `trials` holds the others' checksums, and `failures` is rewritten.
SELF_CHECKED = ("failures", "trials")
ROW_GROUP_BYTES = 16 << 20


@dataclass(frozen=True, order=True)
class Part:
    """The rows of the flushes numbered `first` to `last`."""

    first: int
    last: int
    folder: Location

    def path(self, table: str) -> Location:
        return self.folder / table / f"{self.first:08}-{self.last:08}.parquet"

    @cached_property
    def size(self) -> int:
        return sum(size_of(self.path(table)) for table in RESULTS)

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        with open_parquet(self.path(table)) as file:
            return file.read(columns, use_threads=False)

    def damage(self) -> Location | None:
        """The first of its files that is missing or has changed since it was written."""
        checksums: dict[str, int] = {}
        for table in reversed(RESULTS):
            if table in SELF_CHECKED:
                if (content := read_if_sound(self.path(table))) is None:
                    return self.path(table)
                if table == "trials":
                    checksums = json.loads((content.schema.metadata or {}).get(CHECKSUMS, "{}"))
            elif zlib.crc32(_content(self.path(table))) != checksums.get(table):
                return self.path(table)
        return None

    def delete(self) -> None:
        for table in reversed(RESULTS):
            self.path(table).unlink(missing_ok=True)


@contextmanager
def open_parquet(path: Location) -> Iterator[pq.ParquetFile]:
    with open_input(path) as file:
        # Buffering reads neighbouring columns in one request, which pays only over a network.
        remote = isinstance(path, S3Path)
        yield pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=remote)


def read_if_sound(path: Location) -> pa.Table | None:
    """None when the file is missing or damaged. Storage that does not answer raises instead."""
    content = pa.BufferReader(_content(path))
    try:
        return pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
    except (OSError, ValueError, pa.ArrowException):
        return None


def _content(path: Location) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def committed(folder: Location) -> list[Part]:
    """The parts that hold each row exactly once, oldest first."""
    # A listing made during a merge can miss both the merged part and its sources.
    while (parts := _listed(folder)) != _listed(folder):
        pass
    return parts


def _listed(folder: Location) -> list[Part]:
    names = (NAME.fullmatch(path.name) for path in (folder / "trials").glob("*"))
    found = [Part(int(name[1]), int(name[2]), folder) for name in names if name]
    parts: list[Part] = []
    for part in sorted(found, key=lambda part: (part.first, -part.last)):
        if not parts or part.last > parts[-1].last:
            parts.append(part)
    return parts


def commit(
    part: Part,
    content: Mapping[str, Iterable[pa.Table]],
    confirm: Callable[[], None] = lambda: None,
) -> None:
    """Write every file of a part, and only then give them their names, `trials` last.

    `confirm` raises if the lock has been lost, when these names may be another writer's.
    """
    drafts = {table: draft_of(part.path(table)) for table in RESULTS}
    checksums: dict[str, int] = {}
    for table, schema in RESULTS.items():
        if table == "trials":
            schema = schema.with_metadata({CHECKSUMS: json.dumps(checksums)})
        with drafts[table].writing() as file:
            write_parquet(file, schema, content[table])
        checksums[table] = zlib.crc32(drafts[table].content())
    for draft in drafts.values():
        confirm()
        draft.publish()


def commit_merged(merged: Part, parts: Sequence[Part], confirm: Callable[[], None]) -> None:
    """From then on the consecutive `parts` do not count, and can be deleted."""
    commit(merged, {table: _row_groups(parts, table) for table in RESULTS}, confirm)


def recover(folder: Location) -> list[Location]:
    """Set damaged parts aside and delete what was never committed. Returns the damaged files."""
    damaged, sound = [], set()
    # Setting a merged part aside can uncover the parts that it was made of.
    while unchecked := [part for part in committed(folder) if part not in sound]:
        for part in unchecked:
            if path := part.damage():
                damaged.append(path)
                _set_aside(part)
            else:
                sound.add(part)
    for table in reversed(RESULTS):
        kept = {part.path(table) for part in sound}
        for path in (folder / table).glob("*"):
            if path.match(DRAFT_PATTERN) or (NAME.fullmatch(path.name) and path not in kept):
                path.unlink()
    return damaged


def write_parquet(file: BinaryIO, schema: pa.Schema, pieces: Iterable[pa.Table]) -> None:
    """Gather small pieces into large row groups, without holding more than one group."""
    texts = [field.name for field in schema if field.type == pa.string()]
    options = {"compression": "zstd", "use_dictionary": texts, "write_page_checksum": True}
    with pq.ParquetWriter(file, schema, **options) as writer:
        waiting: list[pa.Table] = []
        for piece in pieces:
            waiting.append(piece)
            if sum(table.nbytes for table in waiting) >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _row_groups(parts: Sequence[Part], table: str) -> Iterator[pa.Table]:
    for part in parts:
        with open_parquet(part.path(table)) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)


def _set_aside(part: Part) -> None:
    for table in reversed(RESULTS):
        path = part.path(table)
        if path.exists():
            with replacing(part.folder / SET_ASIDE / f"{table}-{path.name}") as file:
                file.write(path.read_bytes())
            path.unlink()
