"""Expression matrices, with genes in rows or in columns, under their symbols."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from gridrun.data.delimited import release_parser_memory
from gridrun.data.findings import count
from gridrun.data.formats import Input
from gridrun.data.ids import normalise_id
from gridrun.data.lines import (
    Block,
    Lines,
    id_columns,
    label_column,
    line_headers,
    line_ids,
    row_keys,
    unambiguous,
)
from gridrun.data.spec import DataSpec
from gridrun.data.table import Table
from gridrun.errors import InputError

_SYMBOLS = ("GENE_SYMBOLS", "gene_symbol", "hgnc_symbol", "Hugo_Symbol", "symbol", "gene_name")
_ENSEMBL = ("ensembl_gene", "ensembl_gene_id", "ensembl_id")
_DEPMAP_GENE = re.compile(r"(\S+) \((?:\d+|ENSG\d+|Unknown)\)")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-. ]+{_MONTH}([-. ]\d+)?|{_MONTH}[-. ]\d\d|\d+[-/.]\d\d?[-/.]\d+( [\d:]+)?",
    re.IGNORECASE,
)
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")  # How Excel stores the dates of 1998 to 2036.


def gene_headers(spec: DataSpec) -> list[str | None]:
    return [spec.columns.gene, *_SYMBOLS, "gene", "genes", *_ENSEMBL, "gene_id"]


def read_gene_ids(source: Input) -> dict[str, str]:
    """The symbol of each Ensembl id."""
    table = source.table(_ENSEMBL)
    ids = table.text(table.require(_ENSEMBL[::-1]), unversioned)
    column = table.require(["hgnc_symbol", source.spec.columns.gene, *_SYMBOLS, "gene"])
    symbols = unambiguous(zip(ids, gene_names(table, column), strict=True))
    source.findings.say(f"{count(len(table.rows), 'gene')}, {len(symbols):,} with one Ensembl id")
    return symbols


def read_expression(source: Input, lines: Lines, symbols: Mapping[str, str]) -> Block:
    block = read_matrix(source, _expression_table(source), lines)
    release_parser_memory()
    names = [unversioned(name) for name in block.names]
    blank = names.count("")
    source.findings.say(
        f"found {count(len(names) - blank, 'gene')} and {count(block.n_lines, 'line')}"
    )
    if blank:
        source.findings.say(f"dropped {count(blank, 'gene')} with no symbol")
    block.names = [symbols.get(name, name) for name in names]
    way_out = "data.genes has no symbol" if symbols else "set data.genes to get symbols"
    unmapped = sorted(name for name in block.names if name.startswith("ENSG"))
    source.findings.name(f"kept {{}} under Ensembl ids: {way_out}", "gene", unmapped)
    return block


def _expression_table(source: Input) -> Table:
    table = source.table([*gene_headers(source.spec), *line_headers(source.spec)])
    default = table.find(["IsDefaultEntryForModel"])
    if default is None:
        return table
    flags = table.text(default, str.casefold)
    chosen = np.isin(flags, ["yes", "true"])
    source.findings.say(f"ignored {count(int((~chosen).sum()), 'profile')} not marked as default")
    return table.keep(chosen)


def read_matrix(source: Input, table: Table, lines: Lines) -> Block:
    """A table of numbers with lines along one side and genes or features along the other."""
    spec = source.spec
    if _lines_in_rows(table, spec, lines):
        keys, others = row_keys(table, spec)
        if id_columns(table, spec) and table.find(gene_headers(spec)) is not None:
            raise InputError(
                f"{table.path} has a row for each line and gene. Give {source.findings.key} as a "
                "matrix, with a column for each gene or for each line."
            )
        columns, values = table.matrix(others, source.findings)
        names = [table.header[column] for column in columns]
        if (date := _first_date(names)) is not None:
            raise _date_error(f"{table.path}, column {columns[date] + 1}", names[date])
        return Block(keys, [_symbol(name) for name in names], values.T)
    labels = table.find(gene_headers(spec))
    labels = label_column(table) if labels is None else labels
    names = gene_names(table, labels)
    if 2 * sum(bool(_FRACTION.fullmatch(name)) for name in names[:20]) > len(names[:20]):
        raise InputError(
            f"{table.place(0, labels)}: it holds measurements, not names of genes. Check that "
            "the file has a column of genes, and a header for each column."
        )
    others = [c for c in range(len(table.header)) if c != labels]
    columns, values = table.matrix(others, source.findings)
    return Block({"id": line_ids([table.header[column] for column in columns])}, names, values)


def _lines_in_rows(table: Table, spec: DataSpec, lines: Lines) -> bool:
    named = id_columns(table, spec)
    has_genes = table.find(gene_headers(spec)) is not None
    across = lines.know(line_ids(table.header))
    if across and has_genes:
        return False
    columns = named.values() or [label_column(table)]
    down = any(lines.know(line_ids(table.ids(column))) for column in columns)
    if down != across or has_genes:
        return down
    if down and not named:
        raise InputError(
            f"{table.path} has ids of cell lines in both its header and its first column. "
            "Head the first column `gene` or `cell_line`."
        )
    return bool(named) or any(map(_DEPMAP_GENE.fullmatch, table.header))


def gene_names(table: Table, column: int) -> list[str]:
    """A column of gene symbols or ids. One that a spreadsheet made a date is refused."""
    names = table.text(column, _symbol)
    if (date := _first_date(names)) is not None:
        raise _date_error(table.place(date, column), names[date])
    return names


def unversioned(name: str) -> str:
    """An Ensembl id without its version; any other name as it is."""
    return name.partition(".")[0] if name.startswith("ENSG") else name


def _symbol(name: str) -> str:
    depmap = name.endswith(")") and _DEPMAP_GENE.fullmatch(name)
    return depmap[1] if depmap else normalise_id(name)


def _first_date(names: Sequence[str]) -> int | None:
    entrez = 2 * sum(map(str.isdecimal, names)) > len(names)
    for position, name in enumerate(names):
        if _DATE.fullmatch(name) or (not entrez and _DAY_NUMBER.fullmatch(name)):
            return position
    return None


def _date_error(place: str, name: str) -> InputError:
    return InputError(
        f"{place}: {name!r} is a date, which a spreadsheet makes of symbols such as SEPT9 and "
        "MARCH1. Restore the symbols from the original file."
    )
