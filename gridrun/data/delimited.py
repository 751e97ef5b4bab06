"""Parse delimited text, with the delimiter that its first rows suggest."""

import csv
import io
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gridrun.data.files import not_utf8, read_bytes, read_pieces
from gridrun.data.findings import Findings
from gridrun.data.headers import HEAD_ROWS, check_width, header_row, usual_width
from gridrun.data.table import Table, fold_header
from gridrun.errors import InputError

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


def read_delimited(path: Path, member: str, expected: set[str], findings: Findings) -> Table:
    head = read_bytes(path, member, HEAD_BYTES)[0]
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
    start = header_row(rows, expected, findings)
    header = rows[start]
    one_short = usual_width(rows[start + 1 :])[0] == len(header) + 1
    width = len(header) + one_short
    check_width(path, width)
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
    return _without_comments(table, findings)


def _without_comments(table: Table, findings: Findings) -> Table:
    """Drop comments that happen to have a row's number of cells. An id may be #12, though."""
    if not table.columns:
        return table
    is_comment = pc.starts_with(table.columns[0], "# ").fill_null(False)
    findings.name("ignored {}", "comment row", table.columns[0].filter(is_comment))
    return table.keep(~is_comment.to_numpy())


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
    spaced = [" " in line for line in lines if line.strip()]
    if mark == " " and 2 * sum(spaced) <= len(spaced):  # Just a title, above a single column.
        return False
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


def _regular_rows(rows: Sequence[Sequence[str]]) -> int:
    return usual_width([row for row in rows if len(row) > 1])[1]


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


def release_parser_memory() -> None:
    """Hand back what the parser has freed, so that the next copy needs no fresh memory."""
    for pool in _POOL, pa.default_memory_pool():
        pa.set_memory_pool(pool)  # release_unused acts on the default, whichever pool is asked.
        pool.release_unused()


def _whole(path: Path, member: str, head: pa.Buffer) -> pa.Buffer:
    return head if head.size < HEAD_BYTES else read_bytes(path, member)[0]
