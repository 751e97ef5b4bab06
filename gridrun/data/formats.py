"""Find the table in a delimited text file, a workbook or a parquet file."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import python_calamine

from gridrun.data.delimited import read_delimited, release_parser_memory
from gridrun.data.files import read_bytes
from gridrun.data.findings import Findings
from gridrun.data.headers import HEAD_ROWS, check_width, header_row, named_row
from gridrun.data.spec import DataSpec
from gridrun.data.table import Names, Table, fold_header
from gridrun.errors import InputError

WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
_FOOTER = re.compile(r"\s*((grand )?totals?|sum|mean|average|median)\s*:?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    """One file of an experiment, with the settings for reading it and a place for remarks."""

    path: Path
    spec: DataSpec
    findings: Findings
    headers: list[str] = field(default_factory=list)  # Those that `table` has found.

    def table(self, expected: Names, member: str = "") -> Table:
        """Read it. A row that holds one of the `expected` names is the header."""
        _, suffix = read_bytes(self.path, member, limit=0)
        names = {fold_header(name) for name in expected if name}
        if suffix in WORKBOOKS:
            table = _read_workbook(
                self.path, read_bytes(self.path, member)[0], names, self.findings
            )
        elif suffix in PARQUET:
            table = _read_parquet(self.path, read_bytes(self.path, member)[0])
        else:
            table = read_delimited(self.path, member, names, self.findings)
        release_parser_memory()
        table.header = [" ".join(name.split()) for name in table.header]
        self.headers.extend(table.header)
        if self.spec.decimal_comma is not None:
            table.decimal_comma = self.spec.decimal_comma
        return _without_padding(table, self.findings)


def _without_padding(table: Table, findings: Findings) -> Table:
    """Drop empty rows, unnamed empty columns and a last row of totals."""
    used = [
        position
        for position, column in enumerate(table.columns)
        if table.header[position] or column.null_count < len(column)
    ]
    table = table.select(used)
    filled = np.zeros(len(table.rows), dtype=bool)
    for column in table.columns:
        filled |= column.is_valid().to_numpy()
        if filled.all():
            break
    if not filled.any():
        raise InputError(f"{table.path} has no rows of data. Check that it is the right file.")
    last = int(np.flatnonzero(filled)[-1])
    if filled.sum() > 1 and _FOOTER.fullmatch(str(table.columns[0][last])):
        findings.say(f"ignored the totals in row {table.rows[last]}")
        filled[last] = False
    return table.keep(filled)


def _read_workbook(path: Path, content: pa.Buffer, expected: set[str], findings: Findings) -> Table:
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except python_calamine.CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from None
    heads = [
        (sheet, [list(map(str, row)) for row in sheet.to_python(False, nrows=HEAD_ROWS)])
        for sheet in sheets
        if sheet.height
    ]
    if not heads:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    named = [pair for pair in heads if named_row(pair[1], expected) is not None]
    sheet, head = (named or heads)[0]
    if len(heads) > 1:
        findings.say(f"read sheet {sheet.name!r} of {len(heads)}")
    start = header_row(head, expected, findings)
    body = sheet.to_python(skip_empty_area=False)[start + 1 :]
    columns = [_workbook_column(cells) for cells in zip(*body, strict=True)]
    return Table(path, head[start], columns, start + 2 + np.arange(len(body)))


def _workbook_column(cells: Sequence[object]) -> pa.ChunkedArray:
    if set(map(type, cells)) == {float}:
        return pa.chunked_array([cells], pa.float64())
    texts = [str(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in cells]
    return pa.chunked_array([[text or None for text in texts]], pa.string())


def _read_parquet(path: Path, content: pa.Buffer) -> Table:
    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is not a readable parquet file. Copy it again.") from None
    check_width(path, table.num_columns)
    # pandas stores its index last, and the ids of a matrix belong first.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    order = sorted(range(len(names)), key=lambda position: names[position] not in index)
    header = ["" if names[at].startswith("__index_level_") else names[at] for at in order]
    return Table(path, header, [table.column(at) for at in order], 1 + np.arange(len(table)))
