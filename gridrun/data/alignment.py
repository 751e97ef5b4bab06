"""Put the features of several files on the same cell lines, in one matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from gridrun.arrays import Floats
from gridrun.data.formats import Input
from gridrun.data.lines import Block, Lines, average_repeats
from gridrun.errors import InputError, name_some


@dataclass
class Features:
    """The features of one type: the row of each line and the column of each name in `values`."""

    source: Input
    rows: dict[str, int]
    columns: dict[str, int]
    values: Floats


def join(block: Block, lines: Lines, source: Input) -> Features:
    """Match a block's rows to the lines, average repeats, and drop lines that have no value."""
    findings, values = source.findings, block.values
    rows = average_repeats(values, lines.match(block.keys, source), "line", findings)
    columns = average_repeats(values.T, block.names, "feature", findings)
    if not columns:
        raise InputError(f"{source.path} names no gene or feature. Set data.columns.gene.")
    times = Counter(map(str.casefold, columns))
    alike = sorted(name for name in columns if times[name.casefold()] > 1)
    findings.name("kept apart {} whose names differ only in case", "feature", alike)
    used = np.array(list(columns.values()))
    suspects = [line for line, row in rows.items() if np.isnan(values[row, used[0]])]
    empty = sorted(line for line in suspects if np.isnan(values[rows[line], used]).all())
    findings.name("dropped {} with no value", "line", empty)
    return Features(source, {line: rows[line] for line in rows.keys() - empty}, columns, values)


def one_hot(tissues: Mapping[str, str], lines: Sequence[str], source: Input) -> Features:
    """A feature for each tissue among `lines`. A line of unknown tissue has only zeros."""
    source.findings.name("no tissue for {}", "line", (line for line in lines if not tissues[line]))
    own = np.array([tissues[line] for line in lines])
    names = sorted(set(own.tolist()) - {""})
    return Features(
        source,
        {line: row for row, line in enumerate(lines)},
        {f"tissue_{name}": column for column, name in enumerate(names)},
        (own[:, None] == np.array(names, dtype=str)).astype(np.float64),
    )


def common_lines(lines: Lines, present: Sequence[tuple[Input, Set[str]]]) -> list[str]:
    """The lines that every file has. Each file is charged for those that were left until then."""
    kept = set(lines.ids)
    for source, own in present:
        if kept.isdisjoint(own):
            raise InputError(
                f"{source.path} has none of the lines that the other files share "
                f"({name_some(sorted(kept), 3)}). Leave it out, or name one with those lines."
            )
        if kept <= own:
            source.findings.say("costs no line")
        source.findings.name("costs {} with responses", "line", sorted(kept - own))
        kept &= own
    return sorted(kept)


def stack(
    by_type: Mapping[str, Features], lines: Sequence[str]
) -> tuple[list[str], list[str], Floats]:
    """The names, types and values of all features that are complete on `lines`."""
    names: list[str] = []
    types: list[str] = []
    chosen = []
    for kind, features in by_type.items():
        taken = set(names)
        rows = [features.rows[line] for line in lines]
        usable = _complete(features, rows, lines)
        own = {f"{name}_{kind}" if name in taken else name: at for name, at in usable.items()}
        names += sorted(own)
        types += [kind] * len(own)
        columns = np.array([own[name] for name in sorted(own)], dtype=np.intp)
        chosen.append((features.values, rows, columns, slice(len(names) - len(own), len(names))))
    matrix = np.empty((len(lines), len(names)))
    for values, rows, columns, span in chosen:
        for target, row in zip(matrix, rows, strict=True):  # Row by row: no second copy.
            values[row].take(columns, out=target[span], mode="clip")
    return names, types, matrix


def _complete(features: Features, rows: list[int], lines: Sequence[str]) -> dict[str, int]:
    """The columns without gaps. Filling gaps here would let held-out lines inform a model."""
    values, findings = features.values, features.source.findings
    finite, varies = np.ones(values.shape[1], dtype=bool), np.zeros(values.shape[1], dtype=bool)
    for row in rows:
        finite &= np.isfinite(values[row])
        varies |= values[row] != values[rows[0]]
    columns = {name: column for name, column in features.columns.items() if finite[column]}
    if 2 * len(columns) < len(features.columns):
        gaps = [(~np.isfinite(values[row])).sum() for row in rows]
        worst = [f"{lines[at]} ({gaps[at]:,})" for at in np.argsort(gaps)[::-1][:3] if gaps[at]]
        raise InputError(
            f"{features.source.path}: most features have missing or infinite values, above all in "
            f"{', '.join(worst)}. Remove such lines, or fill the gaps."
        )
    incomplete = sorted(features.columns.keys() - columns.keys())
    findings.name("dropped {} with missing or infinite values", "feature", incomplete)
    constant = sorted(name for name, column in columns.items() if not varies[column])
    findings.name("kept {} with one value in all lines", "feature", constant)
    return columns
