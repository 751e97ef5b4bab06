"""Parts: the files of one flush, or of several merged, with one name in every result table.

A part exists once its `trials` file does, and until a merged part covers it.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gridrun.store.files import DRAFT_PATTERN, draft_of, drafting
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
    folder: Path

    def path(self, table: str) -> Path:
        return self.folder / table / f"{self.first:08}-{self.last:08}.parquet"

    def size(self) -> int:
        return sum(self.path(table).stat().st_size for table in RESULTS)

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self.path(table), page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)

    def damage(self) -> Path | None:
        """The first of its files that is missing or has changed since it was written."""
        checksums: dict[str, int] = {}
        for table in reversed(RESULTS):
            try:
                if table in SELF_CHECKED:
                    self.read(table)
                elif _checksum(self.path(table)) != checksums[table]:
                    return self.path(table)
                if table == "trials":
                    checksums = json.loads(pq.read_metadata(self.path(table)).metadata[CHECKSUMS])
            except PermissionError:
                raise
            except (OSError, ValueError, KeyError, pa.ArrowException):
                return self.path(table)
        return None


def is_readable(path: Path) -> bool:
    try:
        pq.read_table(path, page_checksum_verification=True)
    except (OSError, pa.ArrowException):
        return False
    return True


def committed(folder: Path) -> list[Part]:
    """The parts that hold each row exactly once, oldest first."""
    names = (NAME.fullmatch(path.name) for path in (folder / "trials").glob("*"))
    found = [Part(int(name[1]), int(name[2]), folder) for name in names if name]
    parts: list[Part] = []
    for part in sorted(found, key=lambda part: (part.first, -part.last)):
        if not parts or part.last > parts[-1].last:
            parts.append(part)
    return parts


def commit(part: Part, content: Mapping[str, Iterable[pa.Table]]) -> None:
    """Write every file of a part, and only then give them their names, `trials` last."""
    checksums: dict[str, int] = {}
    for table, schema in RESULTS.items():
        if table == "trials":
            schema = schema.with_metadata({CHECKSUMS: json.dumps(checksums)})
        with drafting(part.path(table)) as file:
            write_parquet(file, schema, content[table])
        checksums[table] = _checksum(draft_of(part.path(table)))
    for table in RESULTS:
        draft_of(part.path(table)).replace(part.path(table))


def merge(parts: Sequence[Part]) -> Part:
    """Replace consecutive parts by one."""
    merged = Part(parts[0].first, parts[-1].last, parts[0].folder)
    commit(merged, {table: _row_groups(parts, table) for table in RESULTS})
    for table in reversed(RESULTS):
        for part in parts:
            part.path(table).unlink()
    return merged


def recover(folder: Path) -> list[Path]:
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
        with pq.ParquetFile(part.path(table), page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)


def _set_aside(part: Part) -> None:
    (part.folder / SET_ASIDE).mkdir(exist_ok=True)
    for table in reversed(RESULTS):
        path = part.path(table)
        if path.exists():
            path.replace(part.folder / SET_ASIDE / f"{table}-{path.name}")


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
