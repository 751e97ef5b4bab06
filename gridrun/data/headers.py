"""Find the row of headers among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gridrun.data.findings import Findings
from gridrun.data.table import MISSING, NUMBER, fold_header
from gridrun.errors import InputError

MAX_COLUMNS = 500_000
HEAD_ROWS = 30


def named_row(rows: Sequence[Sequence[str]], expected: set[str]) -> int | None:
    """The first row with an expected header, among the leading cells so as to stay quick."""
    for index, row in enumerate(rows):
        if any(fold_header(cell) in expected for cell in row[:50]):
            return index
    return None


def header_row(rows: Sequence[Sequence[str]], expected: set[str], findings: Findings) -> int:
    """The row of headers: a title is half empty, or set apart and of another width."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    width = usual_width(rows)[0]
    for index, row in enumerate(rows[:-1]):
        if not any(rows[index + 1]) and not width - 1 <= len(row) <= width:
            filled[index] = 0
    full = [index for index, cells in enumerate(filled) if 2 * cells > max(filled)]
    named = named_row([rows[index] for index in full], expected)
    start = full[named or 0] if full else 0
    if named is None:
        start = _lone_header(rows, start, expected)
    titles = [index + 1 for index in range(start) if any(rows[index])]
    findings.name("ignored {} above the header", "row", titles)
    return start


def _lone_header(rows: Sequence[Sequence[str]], start: int, expected: set[str]) -> int:
    """The header of one column beside unnamed row names is as empty as a title.

    It shows by its name, or in that row `start`, which would be the header, ends in a value.
    """
    above = [index for index, row in enumerate(rows[:start]) if 0 < len(row) <= 2 and row[-1]]
    if not above or len(rows[start]) != 2:
        return start
    value = rows[start][1].strip().casefold()
    is_value = value in MISSING or re.fullmatch(NUMBER, value)
    return above[-1] if is_value or fold_header(rows[above[-1]][-1]) in expected else start


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has more than {MAX_COLUMNS:,} columns, the limit for an input. "
            "Keep only those that you need."
        )


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
