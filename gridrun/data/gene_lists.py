"""The user's own lists of genes, in the order written."""

import re
from collections.abc import Callable, Mapping, Set

import numpy as np
import pyarrow as pa

from gridrun.data.expression import gene_headers, gene_names, unversioned
from gridrun.data.files import read_text
from gridrun.data.findings import count
from gridrun.data.formats import PARQUET, WORKBOOKS, Input
from gridrun.data.prior_knowledge import gmt_rows, note_unmeasured
from gridrun.data.table import Table, fold_header
from gridrun.errors import InputError, name_some

_ENDINGS = re.compile(r"(?i)\.[a-z]+(\.(gz|bz2|xz|zip))?$")
_CELL = re.compile(r"[^\t,;|]+")
_WORD = re.compile(r"[^\s,;|]+")


def read_gene_lists(
    source: Input, measured: Set[str], symbols: Mapping[str, str], lists: dict[str, list[str]]
) -> None:
    """Add a file's lists to `lists`. `symbols` has the symbol of each Ensembl id.

    A file with one list gives it the file's name, without the endings.
    """
    folded = {gene.casefold(): gene for gene in measured}

    def spelt(gene: str) -> str:
        gene = unversioned(gene)
        gene = symbols.get(gene, gene)
        return gene if gene in measured else folded.get(gene.casefold(), gene)

    suffixes = {suffix.lower() for suffix in source.path.suffixes}
    if ".gmt" in suffixes:
        own = {name: genes for _, name, genes in gmt_rows(source)}
    else:
        table = None if suffixes & (WORKBOOKS | PARQUET) else _bare_list(source)
        table = table or source.table(gene_headers(source.spec))
        own = _table_lists(table, source, lambda cell: spelt(cell) in measured)
    own = {name: list(dict.fromkeys(map(spelt, filter(None, own[name])))) for name in own}
    for name, genes in own.items():
        if lists.setdefault(name, genes) != genes:
            raise InputError(f"{source.path}: another list is also named {name!r}. Rename one.")
    sizes = (f"{name}: {count(len(genes), 'gene')}" for name, genes in own.items())
    source.findings.name("found {}", "list", sizes)
    note_unmeasured(source, {gene for genes in own.values() for gene in genes}, measured)


def _bare_list(source: Input) -> Table | None:
    """A text file with a gene on each line, or all on one line. None for a table."""
    texts = (line.partition("#")[0] for line in read_text(source.path).splitlines())
    lines = {number: text for number, text in enumerate(texts, start=1) if _WORD.search(text)}
    # One line with several cells may be a title, and so may a few with several words.
    n_rows = sum(sum(bool(cell.strip()) for cell in _CELL.findall(t)) > 1 for t in lines.values())
    n_phrases = sum(len(_WORD.findall(text)) > 1 for text in lines.values())
    if n_rows > 1 or n_phrases > max(1, len(lines) / 2):
        return None
    # Among several lines, one with spaces is a title, whose words are no part of the list.
    pattern = _CELL if len(lines) > 1 else _WORD
    cells = [(row, cell.strip(" \"'[]")) for row in lines for cell in pattern.findall(lines[row])]
    headers = {fold_header(name) for name in gene_headers(source.spec) if name}
    start = next((i + 1 for i, (_, cell) in enumerate(cells) if fold_header(cell) in headers), 0)
    if not cells[start:]:
        raise InputError(f"{source.path} names no gene. Write one on each line.")
    titles = (cell for _, cell in cells[: max(0, start - 1)])
    source.findings.name("ignored {} before the header", "cell", titles)
    rows, genes = zip(*cells[start:], strict=True)
    return Table(source.path, ["gene"], [pa.chunked_array([genes])], np.array(rows))


def _table_lists(
    table: Table, source: Input, is_gene: Callable[[str], bool]
) -> dict[str, list[str]]:
    """The column under a header such as `gene`, or else each column with genes as a list."""
    name = _ENDINGS.sub("", source.path.name)
    if (column := table.find(gene_headers(source.spec))) is not None:
        return {name: gene_names(table, column)}
    cells = ([header, *table.text(column)] for column, header in enumerate(table.header))
    columns = [column for column, own in enumerate(cells) if any(map(is_gene, own))] or [0]
    headers = [table.header[column] for column in columns]
    if len(columns) == 1:
        genes = gene_names(table, columns[0])
        if is_gene(headers[0]):
            return {name: [*headers, *genes]}
        source.findings.say(f"took {headers[0]!r} as a header")
        return {name: genes}
    if any(map(is_gene, headers)) or len(set(headers) - {""}) < len(headers):
        raise InputError(
            f"{source.path} has genes in {len(columns)} columns ({name_some(headers, 3)}), so "
            "their order is unclear. Write one gene on each line, or head each list with a name."
        )
    return {table.header[column]: gene_names(table, column) for column in columns}
