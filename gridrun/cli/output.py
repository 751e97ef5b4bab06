"""Rows as a table for people, or as CSV or JSON for programs."""

import csv
import json
import math
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

from gridrun.report.spreadsheet import as_text

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
SHOWN_ROWS = 20

Row = Sequence[Any]
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def say(message: str) -> None:
    print(message, file=sys.stderr)


def show(columns: Sequence[str], rows: Sequence[Row], format_: Format = Format.table) -> None:
    if format_ is Format.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows([as_text(value) for value in row] for row in (columns, *rows))
    elif format_ is Format.json:
        names = _distinct(columns)
        records = [dict(zip(names, map(_as_json, row), strict=True)) for row in rows]
        print(json.dumps(records, default=str))
    else:
        print(_table(columns, rows))


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _as_json(item) for name, item in value.items()}
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _distinct(columns: Sequence[str]) -> list[str]:
    """A join can repeat a name, which a JSON object cannot."""
    repeats = (columns[:i].count(name) for i, name in enumerate(columns))
    return [f"{name}_{n}" if n else name for name, n in zip(columns, repeats, strict=True)]


def _table(columns: Sequence[str], rows: Sequence[Row]) -> str:
    padded = []
    for i, name in enumerate(columns):
        cells = [_cell(name), *(_cell(row[i]) for row in rows)]
        numeric = any(isinstance(row[i], int | float | Decimal) for row in rows)
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if 0.01 <= abs(value) < 1e9 or not value else f"{value:.3e}"
    return "" if value is None else CONTROL.sub(" ", str(value))
