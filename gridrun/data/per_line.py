"""The other files with a row for each line: mutations, copy number, tissues and the split."""

import re

import numpy as np

from gridrun.data.expression import gene_headers, gene_names, read_matrix
from gridrun.data.findings import count
from gridrun.data.formats import Input
from gridrun.data.lines import Block, Lines, id_columns, line_headers, row_keys, unambiguous
from gridrun.data.table import Table
from gridrun.data.tissues import one_spelling
from gridrun.errors import InputError

MAX_TISSUES = 1000
# GDSC's feature tables hold several types at once, told apart by name.
_CALLS = {
    "mutation": re.compile(r".+[_ ]mut", re.IGNORECASE),
    "copy_number": re.compile(r"(gain|loss)[_.: ].+", re.IGNORECASE),
}
_MUTATED = ("is_mutated", "mutated", "mutant", "value")
_FACTOR = re.compile(r".+[_ ]FACTOR", re.IGNORECASE)
_TISSUES = ("TISSUE_FACTOR", "GDSC Tissue descriptor 1", "tissue", "OncotreeLineage", "lineage")


def read_calls(source: Input, lines: Lines, kind: str) -> Block:
    """Features of type "mutation" or "copy_number": a matrix, or a list of mutated genes."""
    spec = source.spec
    table = source.table([*line_headers(spec), *gene_headers(spec)])
    gene = table.find(gene_headers(spec))
    if kind == "mutation" and gene is not None and id_columns(table, spec):
        block = _mutation_list(table, source, gene)
    else:
        calls = [at for at, name in enumerate(table.header) if not _FACTOR.fullmatch(name)]
        if not calls:
            raise InputError(f"{source.path} has only columns of factors. Name another file.")
        block = read_matrix(source, table.select(calls), lines)
        block.names = _of_kind(block.names, kind, source)
    if kind == "mutation":
        block.names = [
            name and re.sub(r"(?i)([_ ]mut)?$", "", name) + "_mut" for name in block.names
        ]
    n_features = sum(map(bool, block.names))
    source.findings.say(f"found {count(n_features, 'feature')} and {count(block.n_lines, 'line')}")
    return block


def _of_kind(names: list[str], kind: str, source: Input) -> list[str]:
    def is_call(name: str) -> bool:
        return any(pattern.fullmatch(name) for pattern in _CALLS.values())

    if not any(map(is_call, names)):
        return names
    source.findings.name(
        "ignored {} of no known type", "column", (n for n in names if not is_call(n))
    )
    chosen = [name if _CALLS[kind].fullmatch(name) else "" for name in names]
    if not any(chosen):
        example = "BRAF_mut" if kind == "mutation" else "gain_cnaPANCAN1"
        raise InputError(f"{source.path} has no column such as {example}. Name another file.")
    if kind == "mutation" and any(name.startswith(("gain.", "loss.")) for name in names):
        return [name.replace(".", "-") for name in chosen]  # R wrote HLA-A as HLA.A.
    return chosen


def _mutation_list(table: Table, source: Input, gene: int) -> Block:
    keys, _ = row_keys(table, source.spec)
    # By the best id that a row has, since not every line has one of each kind.
    owners = [next(filter(None, ids), "") for ids in zip(*keys.values(), strict=True)]
    lines, first, line_at = np.unique(owners, return_index=True, return_inverse=True)
    genes, gene_at = np.unique(gene_names(table, gene), return_inverse=True)
    values = np.zeros((len(lines), len(genes)))
    if (call := table.find(_MUTATED)) is None:
        values[line_at, gene_at] = 1
        source.findings.say("took each row as one mutation")
    else:
        with np.errstate(invalid="ignore"):
            np.maximum.at(values, (line_at, gene_at), np.sign(np.abs(table.numbers(call))))
        source.findings.say(f"took each row as a mutation where {table.header[call]!r} is not 0")
    once = {kind: [ids[row] for row in first] for kind, ids in keys.items()}
    return Block(once, genes.tolist(), values)


def read_tissues(source: Input, lines: Lines) -> tuple[dict[str, str], dict[str, str]]:
    """The tissue of each line ("" when it is not given), and the names of lines."""
    headers = [source.spec.columns.tissue, *_TISSUES]
    table = source.table([*line_headers(source.spec), *headers])
    column = table.require(headers, "columns.tissue")
    tissues = one_spelling(table.text(column), source.findings)
    distinct = set(tissues) - {""}
    if not 0 < len(distinct) <= MAX_TISSUES:
        raise InputError(
            f"{source.path}, column {table.header[column]!r}: {len(distinct):,} tissues, but there "
            f"should be 1 to {MAX_TISSUES:,}. Set data.columns.tissue to the right column."
        )
    source.findings.say(
        f"found {count(len(distinct), 'tissue')} and {count(len(tissues), 'line')} "
        f"under {table.header[column]!r}"
    )
    keys, _ = row_keys(table, source.spec)
    matched = lines.match(keys, source)
    names = unambiguous(zip(matched, keys.get("name", []), strict=False))
    return _one_each(table, matched, tissues, "tissue"), names


def read_split(source: Input, lines: Lines) -> dict[str, int]:
    """The fold of each line, with 0 for the test set."""
    table = source.table([*line_headers(source.spec), "fold"])
    column = table.require(["fold"])
    table.require(["cell_line", *line_headers(source.spec)])
    folds = [fold.casefold() for fold in table.ids(column)]
    for row, fold in enumerate(folds):
        if not re.fullmatch(r"test|[1-9]\d{0,5}", fold):
            raise InputError(
                f"{table.place(row, column)}: {fold!r} is no fold. Write test, or a number from 1."
            )
    keys, _ = row_keys(table, source.spec)
    _one_each(table, next(iter(keys.values())), folds, "fold")
    source.findings.say(f"found {count(len(folds), 'line')}")
    by_line = _one_each(table, lines.match(keys, source), folds, "fold")
    return {line: 0 if fold == "test" else int(fold) for line, fold in by_line.items()}


def check_folds(source: Input, given: dict[str, int], used: list[int]) -> None:
    """Refuse a split that lacks a test set or any of the folds 1..n among the lines of the run."""
    n_folds = max(2, *given.values())
    if absent := sorted(set(range(n_folds + 1)) - set(used)):
        raise InputError(
            f"{source.path} puts no usable line in fold {absent[0] or 'test'}. It needs lines in "
            "test, and in each of the folds 1 to n, with n at least 2."
        )
    source.findings.say(f"{n_folds} folds and {count(used.count(0), 'test line')}")


def _one_each(table: Table, lines: list[str], values: list[str], noun: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for row, (line, value) in enumerate(zip(lines, values, strict=True)):
        if line and not found.get(line):
            found[line] = value
        elif line and value and found[line] != value:
            raise InputError(
                f"{table.path}, row {table.rows[row]}: cell line {line} is in two {noun}s, "
                f"{found[line]} and {value}. Keep one of its rows."
            )
    return found
