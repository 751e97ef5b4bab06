"""A table's columns as text, ids or numbers, with messages that name the cell."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridrun.arrays import Flags, Floats, Indices
from gridrun.data.findings import Findings
from gridrun.data.ids import normalise_id
from gridrun.errors import InputError, name_some

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "."})
_BLANK_HEADER = re.compile(r"|Unnamed: \d+|\.\.\.\d+")
NUMBER = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)$"
_DECIMAL_COMMA = r"^\s*[+-]?\d*,\d+([eE][+-]?\d+)?\s*$"
_GROUPED = r"^\s*[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?\s*$"
_POINT_GROUPED = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_BOUND = r"^[<>≤≥]=?\s*-?[\d.,]+$"
_MIXED = "is among decimal commas. Write all numbers one way"

# Headers to look for, best first. None stands for a name that the user did not set.
Names = Sequence[str | None]


def fold_header(name: str) -> str:
    """A header without case, spaces or punctuation: "Drug ID" and "DRUG_ID" are one."""
    return re.sub(r"[\W_]+", "", name).casefold()


@dataclass
class Table:
    """Columns under their headers. `rows` holds each row's number in the file."""

    path: Path
    header: list[str]
    columns: list[pa.ChunkedArray]
    rows: Indices
    decimal_comma: bool | None = None

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(fold_header(name), []).append(position)
        return positions

    def find(self, names: Names) -> int | None:
        """The position of the first of `names` that is a header."""
        for name in filter(None, names):
            found = self._positions.get(fold_header(name), [])
            if any(not self.columns[other].equals(self.columns[found[0]]) for other in found[1:]):
                raise InputError(
                    f"{self.path} has {len(found)} different columns named {name!r}. "
                    "Remove or rename all but one."
                )
            if found:
                return found[0]
        return None

    def require(self, names: Names, setting: str = "") -> int:
        """As `find`, but refuse a table that lacks it. `setting` is the key that names it."""
        column = self.find(names)
        if column is None:
            way_out = f"Set data.{setting} to the right one" if setting else "Rename the right one"
            raise InputError(
                f"{self.path} has no column {next(filter(None, names))!r}; "
                f"its columns are {name_some(self.header, 20)}. {way_out}."
            )
        return column

    def is_unnamed(self, column: int) -> bool:
        """Whether the header is blank, or what pandas or readr put in place of a blank."""
        return bool(_BLANK_HEADER.fullmatch(self.header[column]))

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {self.rows[row]}, column {self.header[column] or column + 1!r}"

    def select(self, positions: Sequence[int]) -> "Table":
        """The columns at these increasing positions."""
        if len(positions) == len(self.header):
            return self
        header = [self.header[at] for at in positions]
        columns = [self.columns[at] for at in positions]
        return Table(self.path, header, columns, self.rows, self.decimal_comma)

    def keep(self, mask: Flags) -> "Table":
        """The rows where `mask` is true."""
        if mask.all():
            return self
        chosen = pa.array(mask)
        columns = [column.filter(chosen) for column in self.columns]
        return Table(self.path, self.header, columns, self.rows[mask], self.decimal_comma)

    def text(self, column: int | None, clean: Callable[[str], str] = str) -> list[str]:
        """Each cell without outer spaces; "" where it is missing, or when there is no column."""
        if column is None:
            return [""] * len(self.rows)
        cells = self._strings(column).fill_null("").combine_chunks().dictionary_encode()
        distinct = [normalize("NFC", cell.strip()) for cell in cells.dictionary.to_pylist()]
        cleaned = ["" if cell.casefold() in MISSING else clean(cell) for cell in distinct]
        return np.array(cleaned, dtype=object)[cells.indices.to_numpy()].tolist()

    def ids(self, column: int | None) -> list[str]:
        return self.text(column, normalise_id)

    def numbers(self, column: int) -> Floats:
        """The column's values, NaN where missing. Any text among them is refused."""
        values = self._cast(column)
        return self._parse(column, *self._tidy(column)) if values is None else values

    def matrix(self, columns: Iterable[int], findings: Findings) -> tuple[list[int], Floats]:
        """Those of `columns` that hold numbers, and their values with one row for each."""
        columns = [at for at in columns if fold_header(self.header[at]) != "genetitle"]
        unnamed = [at + 1 for at in columns if self.is_unnamed(at)]
        findings.name("ignored {} with no header", "column", unnamed)
        columns = [at for at in columns if not self.is_unnamed(at)]
        kept: list[int] = []
        has_commas = False
        values = np.empty((len(columns), len(self.rows)))
        for column in columns:
            numbers = self._cast(column)
            if numbers is None:
                cells, is_text = self._tidy(column)
                mostly_text = 2 * is_text.sum() > len(cells) - cells.null_count
                if mostly_text and not _matches(cells, _BOUND).any():
                    continue
                numbers = self._parse(column, cells, is_text)
                has_commas = has_commas or bool(_matches(cells, ",").any())
            values[len(kept)] = numbers
            kept.append(column)
        texts = [self.header[column] for column in sorted(set(columns) - set(kept))]
        if not kept:
            raise InputError(
                f"{self.path} has no column of numbers among {name_some(self.header)}. "
                "Check that it is the right file, and that its cells hold bare numbers."
            )
        if has_commas and self.decimal_comma:
            for column in kept:
                self._refuse(column, _matches(self._strings(column), _POINT_GROUPED), _MIXED)
        findings.name("ignored {} of text", "column", texts)
        return kept, values[: len(kept)]

    def _strings(self, column: int) -> pa.ChunkedArray:
        try:
            return self.columns[column].cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f"{self.path}: column {self.header[column]!r} holds neither text nor numbers. "
                "Remove it."
            ) from None

    def _cast(self, column: int) -> Floats | None:
        try:
            return self.columns[column].cast(pa.float64()).to_numpy()
        except pa.ArrowException:
            return None

    def _tidy(self, column: int) -> tuple[pa.ChunkedArray, Flags]:
        """The cells with the usual spellings mended, and which of them are still no number."""
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(self._strings(column)))
        cells = pc.if_else(pc.is_in(cells, pa.array(sorted(MISSING))), None, cells)
        for written, meant in ("\N{MINUS SIGN}", "-"), ("true", "1"), ("false", "0"):
            cells = pc.replace_substring(cells, written, meant)
        is_number = pc.match_substring_regex(cells, f"{NUMBER}|{_GROUPED}")
        return cells, ~is_number.fill_null(True).to_numpy()

    def _parse(self, column: int, cells: pa.ChunkedArray, is_text: Flags) -> Floats:
        self._refuse(column, is_text, "is not a number. Write a bare number, or leave it empty")
        has_comma = _matches(cells, ",")
        if has_comma.any():
            grouped = _matches(cells, _GROUPED)
            if self.decimal_comma is None and self._shows_decimal_commas():
                self.decimal_comma = True
            if self.decimal_comma is None:
                way_out = "can be read two ways. Set data.decimal_comma to true or false"
                self._refuse(column, has_comma, way_out)
            elif self.decimal_comma:
                self._refuse(column, _matches(cells, r"\.|,.*,"), _MIXED)
            else:
                way_out = "has a decimal comma. Set data.decimal_comma to true"
                self._refuse(column, has_comma & ~grouped, way_out)
            cells = pc.replace_substring(cells, ",", "." if self.decimal_comma else "")
        return cells.cast(pa.float64()).to_numpy()

    def _shows_decimal_commas(self) -> bool:
        """Whether some cell, such as 0,5 or 1,23, cannot be a number in groups of thousands."""
        return any(
            (_matches(cells, _DECIMAL_COMMA) & ~_matches(cells, _GROUPED)).any()
            for cells in self.columns
            if cells.type == pa.string()
        )

    def _refuse(self, column: int, wrong: Flags, problem: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cell = str(self.columns[column][row])
            raise InputError(f"{self.place(row, column)}: {cell[:60]!r} {problem}.")


def _matches(cells: pa.ChunkedArray, pattern: str) -> Flags:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()
