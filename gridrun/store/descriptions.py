"""The tables that are written whole, before the trials start."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from gridrun.store import manifest
from gridrun.store.files import replacing
from gridrun.store.location import Location
from gridrun.store.parts import read_if_sound, write_parquet
from gridrun.store.tables import DESCRIPTIONS, description_path


def describe(folder: Location, table: str, columns: Mapping[str, Any]) -> None:
    """Write a whole table. A column that is not given is null."""
    schema = DESCRIPTIONS[table]
    blank = pa.nulls(len(next(iter(columns.values()))))
    content = pa.table({name: columns.get(name, blank) for name in schema.names}).cast(schema)
    with replacing(description_path(folder, table)) as file:
        write_parquet(file, schema, [content])


def described(folder: Location, table: str) -> pa.Table:
    """What an earlier sweep wrote, or no rows if none did or its file is damaged."""
    started = (folder / manifest.FILE).exists()
    found = read_if_sound(description_path(folder, table)) if started else None
    return DESCRIPTIONS[table].empty_table() if found is None else found
