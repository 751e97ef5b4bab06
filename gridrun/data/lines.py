"""Cell lines: the ids that files know them by, and joining files on those."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridrun.arrays import Floats
from gridrun.data.findings import Findings
from gridrun.data.formats import Input
from gridrun.data.ids import normalise_id
from gridrun.data.spec import DataSpec
from gridrun.data.table import Table
from gridrun.errors import InputError, name_some

# Headers of columns that hold each kind of id, best first. Names come last: they are not unique.
_ID_HEADERS = {
    "COSMIC id": ("COSMIC_ID", "COSMIC identifier"),
    "Sanger id": ("SANGER_MODEL_ID",),
    "DepMap id": ("DEPMAP_ID",),
    "model id": ("ModelID",),  # Sanger's in CMP's files, and DepMap's in DepMap's.
    "id": ("cell_line", "cell_line_id", "line", "line_id", "sample", "sample_id"),
    "name": ("CELL_LINE_NAME", "Sample Name", "model_name"),
}
_GDSC_COLUMN = re.compile(r"(?:DATA[._ ]|X)(\d+(\.\d+)?)", re.IGNORECASE)
PUBLIC_ID = re.compile(r"\d{6,7}|SIDM\d+|ACH-\d+")


@dataclass
class Block:
    """The features that one file gives.

    Attributes
    ----------
    keys : dict
        Each row's id, for each kind of id that the file has; "" where it has none.
    names : list of str
        Each column's name; "" for a column that is to be ignored.
    values : ndarray of shape (n_rows, n_columns)
    """

    keys: dict[str, list[str]]
    names: list[str]
    values: Floats

    @property
    def n_lines(self) -> int:
        """Distinct ids, of the first kind."""
        return len(set(next(iter(self.keys.values()))) - {""})


@dataclass
class Lines:
    """The lines that files join on, and for each kind of id, the line that each id stands for.

    `origin` is the key of the file that gave them. Only a response file's can take a model list.
    """

    ids: list[str]
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)
    origin: str = "response"

    def know(self, ids: Iterable[str]) -> bool:
        distinct = set(ids)
        return any(not distinct.isdisjoint(known) for known in self.aliases.values())

    def match(self, keys: Mapping[str, Sequence[str]], source: Input) -> list[str]:
        """The line of each row, or "", by the kind of id that joins the most lines."""
        pairs = [
            (bool(shared) and "name" not in (kind, own), shared, kind, own)
            for kind, known in self.aliases.items()
            for own, ids in keys.items()
            for shared in [len(known.keys() & ids)]
        ]
        _, shared, kind, own = max(pairs, key=lambda pair: pair[:2])
        if not shared:
            theirs = dict.fromkeys(filter(None, next(iter(keys.values()))))
            link = "data.models to a model list that links these, or " * (self.origin == "response")
            raise InputError(
                f"{source.path} has no cell line in common with the {self.origin} file: it has "
                f"{name_some(theirs, 3)}, and that file has {name_some(self.ids, 3)}. Set "
                f"{link}data.columns.cell_line."
            )
        if kind != next(iter(self.aliases)):
            source.findings.say(f"joined on {kind}")
        known = self.aliases[kind]
        rivals = Counter(known[alias] for alias in known.keys() & keys[own])
        torn = sorted(line for line, number in rivals.items() if number > 1)
        source.findings.name("left out {} that several of its ids stand for", "line", torn)
        others = sorted(set(filter(None, keys[own])) - known.keys())
        source.findings.name(f"ignored {{}} not in the {self.origin} file", "line", others)
        unnamed = [row for row, alias in enumerate(keys[own]) if not alias]
        if unnamed:
            source.findings.say(f"ignored {len(unnamed):,} without an id")
        return [line if rivals[line] == 1 else "" for line in (known.get(i, "") for i in keys[own])]

    def link(self, source: Input) -> None:
        """Learn each line's other ids from a model list, in place of the response file's."""
        table = source.table(line_headers(source.spec))
        columns = id_columns(table, source.spec)
        if "model id" in columns:  # Then a sample id is no line's, and BROAD_ID is no drug's.
            columns.pop("id", None)
        if (broad := table.find(["BROAD_ID"])) is not None:
            columns["DepMap id"] = broad
        if len(columns) < 2:
            raise InputError(
                f"{source.path} is no model list: it needs two columns such as COSMIC_ID, "
                "SANGER_MODEL_ID, DEPMAP_ID and cell_line. Rename its columns."
            )
        cells = {
            kind: [list(map(normalise_id, cell.split(";"))) for cell in table.text(column)]
            for kind, column in columns.items()
        }
        ours = set(self.ids)
        overlap = {kind: len(ours.intersection(_flat(rows))) for kind, rows in cells.items()}
        anchor = max(overlap, key=overlap.__getitem__)
        linked = ours.intersection(_flat(cells[anchor]))
        source.findings.say(f"{len(table.rows):,} models, {len(linked):,} of them with responses")
        source.findings.name("lacks {} with responses", "line", sorted(ours - linked))
        learned = {
            kind: unambiguous(
                (alias, line)
                for lines, aliases in zip(cells[anchor], rows, strict=True)
                for line in ours.intersection(lines)
                for alias in aliases
            )
            for kind, rows in cells.items()
            if kind != anchor
        }
        # DepMap has renumbered lines, so the list outranks a response file's own DepMap ids.
        _, *rest = self.aliases
        listed = set(_flat([_flat(rows) for rows in cells.values()]))
        stale = [kind for kind in rest if kind != "name" and listed & self.aliases[kind].keys()]
        for kind in stale:
            self.aliases[kind] = {a: b for a, b in self.aliases[kind].items() if b not in linked}
        for kind, aliases in learned.items():
            self.aliases[kind] = aliases | self.aliases.get(kind, {})


def _flat(lists: Iterable[Iterable[str]]) -> list[str]:
    return [item for items in lists for item in items if item]


def unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A mapping of the keys that come with just one value. Blanks count for nothing."""
    distinct = {(key, value) for key, value in set(pairs) if key and value}
    times = Counter(key for key, _ in distinct)
    return {key: value for key, value in sorted(distinct) if times[key] == 1}


def line_headers(spec: DataSpec) -> list[str | None]:
    return [spec.columns.cell_line, *_flat(_ID_HEADERS.values())]


def id_columns(table: Table, spec: DataSpec) -> dict[str, int]:
    """The table's column for each kind of line id, best first."""
    own = table.find([spec.columns.cell_line])
    found = {kind: table.find(names) for kind, names in _ID_HEADERS.items()}
    columns = {kind: column for kind, column in found.items() if column not in (None, own)}
    return {k: c for k, c in ({"own id": own} | columns).items() if c is not None}


def label_column(table: Table) -> int:
    """The column that names a matrix's rows when no header says so: the first but row numbers."""
    numbered = table.is_unnamed(0) and len(table.header) > 2 and table.text(0)[0] in ("0", "1")
    return int(numbered and not all(map(_is_number, table.text(1))))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[\d.,eE+-]*", text))


def row_keys(table: Table, spec: DataSpec) -> tuple[dict[str, list[str]], list[int]]:
    """The ids of each row's line, any kind that is all blank last, and the other columns."""
    columns = id_columns(table, spec) or {"id": label_column(table)}
    others = [column for column in range(len(table.header)) if column not in columns.values()]
    keys = {kind: line_ids(table.ids(column)) for kind, column in columns.items()}
    return dict(sorted(keys.items(), key=lambda item: not any(item[1]))), others


def line_ids(labels: Sequence[str]) -> list[str]:
    """Ids from labels such as DATA.906826, R's X906826, and DATA.906826.1 for a second column."""
    ids = {label: _line_id(label) for label in set(labels)}
    present = set(ids.values())
    for label, line in ids.items():
        base = re.sub(r"\.\d$", "", line)
        if base in present and PUBLIC_ID.fullmatch(base):
            ids[label] = base
    return [ids[label] for label in labels]


def _line_id(label: str) -> str:
    found = _GDSC_COLUMN.fullmatch(label)
    line = normalise_id(found[1] if found and (label[0] != "X" or len(label) > 6) else label)
    return re.sub(r"^ACH\.(?=\d)", "ACH-", line)


def average_repeats(
    values: Floats, labels: Sequence[str], noun: str, findings: Findings
) -> dict[str, int]:
    """Put the mean of the rows of each label into the first of them, and return where that is."""
    groups: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        if label:
            groups.setdefault(label, []).append(position)
    repeated = sorted(label for label, rows in groups.items() if len(rows) > 1)
    for label in repeated:
        repeats = np.sort(values[groups[label]], axis=0)  # So that order cannot affect rounding.
        known = np.isfinite(repeats)
        with np.errstate(invalid="ignore"):
            values[groups[label][0]] = np.where(known, repeats, 0).sum(axis=0) / known.sum(axis=0)
    findings.name("averaged the repeats of {}", noun, repeated)
    return {label: rows[0] for label, rows in groups.items()}
