"""The run folder's copy of the inputs, and the tables that describe them."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridrun.data.panel import Panel
from gridrun.errors import InputError
from gridrun.store.files import replacing
from gridrun.store.parts import write_parquet
from gridrun.store.tables import DESCRIPTIONS, description_path

FILE = "inputs.npz"
ARRAYS = ("matrix", "responses")


def save_panel(folder: Path, panel: Panel) -> None:
    labels = {f.name: getattr(panel, f.name) for f in fields(panel) if f.name not in ARRAYS}
    with replacing(folder / FILE) as file:
        np.savez(
            file,
            labels=np.frombuffer(json.dumps(labels).encode(), dtype=np.uint8),
            **{name: getattr(panel, name) for name in ARRAYS},
        )


def describe_panel(folder: Path, panel: Panel) -> None:
    measured = ~np.isnan(panel.responses)
    drug, line = np.nonzero(measured)
    describe(folder, "cell_lines", {"cell_line": panel.cell_lines, **panel.line_details})
    names = {"drug_id": panel.drug_ids, "drug": panel.drug_names}
    describe(folder, "drugs", {**names, **panel.drug_details, "n_lines": measured.sum(axis=1)})
    describe(
        folder,
        "responses",
        {
            "drug_id": pa.array(panel.drug_ids).take(drug),
            "cell_line": pa.array(panel.cell_lines).take(line),
            "response": panel.responses[measured],
        },
    )


def stored_panel(folder: Path) -> Panel:
    try:
        with (folder / FILE).open("rb") as file, np.load(file) as saved:
            arrays = {name: saved[name] for name in ARRAYS}
            return Panel(**json.loads(saved["labels"].tobytes()), **arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {folder / FILE} ({error}). Run the experiment file on this folder "
            "again, which restores it and keeps the results."
        ) from None


def describe(folder: Path, table: str, columns: Mapping[str, Any]) -> None:
    """Write a whole table. A column that is not given is null."""
    schema = DESCRIPTIONS[table]
    blank = pa.nulls(len(next(iter(columns.values()))))
    content = pa.table({name: columns.get(name, blank) for name in schema.names}).cast(schema)
    with replacing(description_path(folder, table)) as file:
        write_parquet(file, schema, [content])
