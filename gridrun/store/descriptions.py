"""The tables that are written whole, before the trials start."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gridrun.store import manifest
from gridrun.store.files import replacing
from gridrun.store.parts import is_readable, write_parquet
from gridrun.store.tables import DESCRIPTIONS, description_path


def describe(folder: Path, table: str, columns: Mapping[str, Any]) -> None:
    """Write a whole table. A column that is not given is null."""
    schema = DESCRIPTIONS[table]
    blank = pa.nulls(len(next(iter(columns.values()))))
    content = pa.table({name: columns.get(name, blank) for name in schema.names}).cast(schema)
    with replacing(description_path(folder, table)) as file:
        write_parquet(file, schema, [content])


def described(folder: Path, table: str) -> pa.Table:
    """What an earlier sweep wrote, or no rows if none did or its file is damaged."""
    path = description_path(folder, table)
    if (folder / manifest.FILE).exists() and is_readable(path):
        return pq.read_table(path)
    return DESCRIPTIONS[table].empty_table()
