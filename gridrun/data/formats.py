"""Find the table in a delimited text file, a workbook or a parquet file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import python_calamine

from gridrun.data.files import not_utf8, read_bytes, read_pieces
from gridrun.data.findings import Findings
from gridrun.data.spec import DataSpec
from gridrun.data.table import Names, Table, fold_header
from gridrun.errors import InputError

MAX_COLUMNS = 500_000
HEAD_ROWS = 30
HEAD_BYTES = 1 << 24
BLOCK_BYTES = 1 << 24
MATRIX_COLUMNS = 200
LABEL_COLUMNS = 10
DELIMITERS = "\t;,| "
# Whatever the default is: parsing on the system's allocator takes ten times the page faults.
_POOL = (
    pa.mimalloc_memory_pool()
    if "mimalloc" in pa.supported_memory_backends()
    else pa.default_memory_pool()
)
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
        head, suffix = read_bytes(self.path, member, HEAD_BYTES)
        names = {fold_header(name) for name in expected if name}
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            table = _read_workbook(self.path, _whole(self.path, member, head), names, self.findings)
        elif suffix in (".parquet", ".pq"):
            table = _read_parquet(self.path, _whole(self.path, member, head))
        else:
            table = _read_delimited(self.path, member, head, names, self.findings)
        release_parser_memory()
        table.header = [" ".join(name.split()) for name in table.header]
        self.headers.extend(table.header)
        if self.spec.decimal_comma is not None:
            table.decimal_comma = self.spec.decimal_comma
        return _without_padding(table, self.findings)


def release_parser_memory() -> None:
    """Hand back what the parser has freed, so that the next copy needs no fresh memory."""
    for pool in _POOL, pa.default_memory_pool():
        pa.set_memory_pool(pool)  # release_unused acts on the default, whichever pool is asked.
        pool.release_unused()


def _whole(path: Path, member: str, head: pa.Buffer) -> pa.Buffer:
    return head if head.size < HEAD_BYTES else read_bytes(path, member)[0]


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


def _named_row(rows: Sequence[Sequence[str]], expected: set[str]) -> int | None:
    """The first row with an expected header, among the leading cells so as to stay quick."""
    for index, row in enumerate(rows):
        if any(fold_header(cell) in expected for cell in row[:50]):
            return index
    return None


def _header_row(rows: Sequence[Sequence[str]], expected: set[str], findings: Findings) -> int:
    """The row of headers: a title is half empty, or set apart and of another width."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    width = _usual_width(rows)[0]
    for index, row in enumerate(rows[:-1]):
        if not any(rows[index + 1]) and not width - 1 <= len(row) <= width:
            filled[index] = 0
    full = [index for index, cells in enumerate(filled) if 2 * cells > max(filled)]
    named = _named_row([rows[index] for index in full], expected)
    start = full[named or 0] if full else 0
    titles = [index + 1 for index in range(start) if any(rows[index])]
    findings.name("ignored {} above the header", "row", titles)
    return start


def _check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has more than {MAX_COLUMNS:,} columns, the limit for an input. "
            "Keep only those that you need."
        )


def _read_delimited(
    path: Path, member: str, head: pa.Buffer, expected: set[str], findings: Findings
) -> Table:
    raw_lines = _first_lines(head)
    try:
        lines = [line.decode("utf-8-sig") for line in raw_lines]
        marks = [mark for mark in DELIMITERS if _could_delimit(mark, lines)] or [","]
        delimiter = max(marks, key=lambda mark: _regular_rows(_split(lines, mark)[0]))
        rows, ends = _split(lines, delimiter)
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except csv.Error:
        raise InputError(f"{path} is not a table. Save it as CSV, TSV, xlsx or parquet.") from None
    if not rows:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    start = _header_row(rows, expected, findings)
    header = rows[start]
    one_short = _usual_width(rows[start + 1 :])[0] == len(header) + 1
    width = len(header) + one_short
    _check_width(path, width)
    offset = sum(map(len, raw_lines[: ends[start]]))
    # Ids keep their spelling (007), so only the bulk of a wide table is parsed as numbers here.
    texts = [at < LABEL_COLUMNS or width < MATRIX_COLUMNS for at in range(width)]
    for at, name in enumerate(header):
        if fold_header(name) in expected:
            texts[at] = texts[at + one_short] = True
    columns = None
    if width >= MATRIX_COLUMNS and head.size == HEAD_BYTES:
        columns = _parse_matrix(path, member, offset, delimiter, texts)
    if columns is None:
        body = _whole(path, member, head)[offset:]
        columns = _parse_body(path, body, delimiter, texts, ends[start], findings)
    if one_short:
        # R's write.table gives the row names no header; other programs end rows with a delimiter.
        trailing = columns[-1].null_count == len(columns[-1])
        header = [*header, ""] if trailing else ["", *header]
    numbers = ends[start] + 1 + np.arange(len(columns[0]) if columns else 0)
    table = Table(path, header, columns, numbers, True if delimiter == ";" else None)
    _refuse_open_quotes(table, delimiter)
    return table


def _refuse_open_quotes(table: Table, delimiter: str) -> None:
    """A stray quote takes the rows after it into its cell, and pyarrow sees nothing wrong."""
    for position, cells in enumerate(table.columns):
        if cells.type != pa.string():
            continue
        long = pc.greater_equal(pc.count_substring(cells, delimiter), len(table.columns) - 1)
        for row in np.flatnonzero(long.fill_null(False).to_numpy()).tolist():
            if len(str(cells[row]).splitlines()) > 1:
                raise InputError(
                    f"{table.place(row, position)}: a quote is left open, so the cell takes in "
                    "the rows after it. Close or remove the quote."
                )


def _first_lines(head: pa.Buffer) -> list[bytes]:
    text = io.TextIOWrapper(pa.BufferReader(head), "latin-1", newline="")
    return [line.encode("latin-1") for line in islice(text, HEAD_ROWS)]  # Byte for byte.


def _could_delimit(mark: str, lines: list[str]) -> bool:
    """Whether it occurs, and leaves no cell too long for `csv`, as a space in a wide table does."""
    limit = csv.field_size_limit()
    cells = (cell for line in lines if len(line) > limit for cell in line.split(mark))
    return any(mark in line for line in lines) and max(map(len, cells), default=0) <= limit


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    return rows, ends


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _regular_rows(rows: Sequence[Sequence[str]]) -> int:
    return _usual_width([row for row in rows if len(row) > 1])[1]


def _block_size(width: int, least: int) -> int:
    """A block should hold many rows, since each costs a little for every column."""
    return max(least, 2000 * width)


def _parse_matrix(
    path: Path, member: str, offset: int, delimiter: str, texts: Sequence[bool]
) -> list[pa.ChunkedArray] | None:
    """As `_parse_body`, for regular rows with numbers wherever `texts` is false; else None.

    With the types known, a reader can drop each block's text once it is converted, and pieces
    are parsed while the next is unpacked.
    """
    types = {str(at): pa.string() if text else pa.float64() for at, text in enumerate(texts)}
    block_size = _block_size(len(types), BLOCK_BYTES // 2)

    def parse(piece: pa.Buffer) -> pa.Table:
        return pyarrow.csv.open_csv(
            pa.BufferReader(piece),
            pyarrow.csv.ReadOptions(
                column_names=list(types), block_size=block_size, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            _conversions(types),
            _POOL,
        ).read_all()

    parts: list[Future[pa.Table]] = []
    n_threads = pa.cpu_count()
    pieces = read_pieces(path, member, offset, 4 * block_size)
    try:
        with closing(pieces), ThreadPoolExecutor(n_threads) as threads:
            for piece in pieces:
                parts.append(threads.submit(parse, piece))
                if len(parts) > n_threads:  # Unpack no further ahead than the threads can use.
                    parts[-1 - n_threads].result()
        return pa.concat_tables([part.result() for part in parts]).columns if parts else None
    except pa.ArrowInvalid:
        return None


def _conversions(types: Mapping[str, pa.DataType]) -> pyarrow.csv.ConvertOptions:
    return pyarrow.csv.ConvertOptions(
        column_types=types, null_values=["", " ", "NA"], strings_can_be_null=True
    )


def _parse_body(
    path: Path,
    body: pa.Buffer,
    delimiter: str,
    texts: Sequence[bool],
    skipped: int,
    findings: Findings,
) -> list[pa.ChunkedArray]:
    """The columns: text where `texts` is true, and of the type that pyarrow finds elsewhere."""
    if not body.size:
        return []
    names = [str(position) for position in range(len(texts))]
    block_size = _block_size(len(names), BLOCK_BYTES)
    ragged, comments = [], []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.startswith("#"):
            comments.append(row.text[:20])
        elif row.text.strip(DELIMITERS):
            ragged.append(row)
        return "error" if ragged else "skip"

    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=block_size, use_threads=body.size > block_size
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                ignore_empty_lines=False,
                newlines_in_values=len(names) < MATRIX_COLUMNS,  # Matrices are quicker without.
                invalid_row_handler=judge,
            ),
            _conversions(dict.fromkeys(compress(names, texts), pa.string())),
            _POOL,
        ).columns
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise not_utf8(path) from None
        if not ragged:
            raise InputError(f"{path} is not a table. Look for a quote left open.") from None
        row = ragged[0]  # Threads do not know its number.
        place = skipped + row.number if row.number else f"starting {row.text[:40]!r}"
        raise InputError(
            f"{path}, row {place}: {row.actual_columns} cells under {len(names)} headers. "
            "Mend the row, or copy the file again if it was cut short."
        ) from None
    findings.name("ignored {}", "comment row", sorted(comments))
    return columns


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
    named = [pair for pair in heads if _named_row(pair[1], expected) is not None]
    sheet, head = (named or heads)[0]
    if len(heads) > 1:
        findings.say(f"read sheet {sheet.name!r} of {len(heads)}")
    start = _header_row(head, expected, findings)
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
    _check_width(path, table.num_columns)
    # pandas stores its index last, and the ids of a matrix belong first.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    order = sorted(range(len(names)), key=lambda position: names[position] not in index)
    header = ["" if names[at].startswith("__index_level_") else names[at] for at in order]
    return Table(path, header, [table.column(at) for at in order], 1 + np.arange(len(table)))
