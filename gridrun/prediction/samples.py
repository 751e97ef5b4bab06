"""Read the new samples' files onto the columns of a run's panel."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gridrun.arrays import Floats, Indices
from gridrun.data import alignment, per_line
from gridrun.data.expression import gene_headers, read_expression, read_gene_ids
from gridrun.data.findings import Findings, count
from gridrun.data.formats import Input
from gridrun.data.lines import (
    PUBLIC_ID,
    Lines,
    id_columns,
    label_column,
    line_headers,
    line_ids,
    unambiguous,
)
from gridrun.data.panel import Panel
from gridrun.data.releases import fetch
from gridrun.data.spec import DataSpec
from gridrun.data.table import Table
from gridrun.errors import InputError, name_some, no_such_path
from gridrun.experiment.methods import FEATURE_KEYS

# A table's genes are in its header or in one of its first columns.
LABEL_COLUMNS = 4


@dataclass(frozen=True)
class Samples:
    """`matrix` has a row for each id, and the panel's columns. NaN marks what no file gives."""

    ids: list[str]
    matrix: Floats


@dataclass(frozen=True)
class _Opened(Input):
    """An input that is parsed once, however many readers ask for its table."""

    parsed: list[Table] = field(default_factory=list)

    def table(self, *arguments: Any, **options: Any) -> Table:
        if not self.parsed:
            self.parsed.append(super().table(*arguments, **options))
        return self.parsed[0]


def read_samples(
    paths: Mapping[str, Path], spec: DataSpec, panel: Panel, notes: list[str]
) -> Samples:
    """`paths` has a file for each feature type. The samples are those of the expression file."""
    sources = {kind: _open(FEATURE_KEYS[kind], path, spec) for kind, path in paths.items()}
    written, expression, symbols = _read_expression(sources["expression"], spec, panel)
    ids = [sample for sample in written if sample in expression.rows]
    matrix = np.full((len(ids), len(panel.features)), np.nan)
    _place(matrix, ids, expression, panel, "expression", symbols)
    _place_others(matrix, ids, sources, panel)
    if (empty := np.isnan(matrix[:, panel.columns("expression")]).all(axis=1)).any():
        raise InputError(
            f"{paths['expression']} has no value for any of the run's genes in "
            f"{name_some(np.array(ids)[empty])}. Remove those samples."
        )
    notes += [source.findings.short() for source in sources.values()]
    return Samples([written[sample] for sample in ids], matrix)


def _place_others(
    matrix: Floats, ids: list[str], sources: Mapping[str, Input], panel: Panel
) -> None:
    lines = _lines(ids)
    for kind in ("mutation", "copy_number"):
        if source := sources.get(kind):
            calls = alignment.join(per_line.read_calls(source, lines, kind), lines, source)
            # A list of mutations does not name a gene that no sample has mutated.
            listed = kind == "mutation" and _is_list(_table(source), source.spec)
            _place(matrix, ids, calls, panel, kind, {}, absent=0.0 if listed else np.nan)
            _check_coding(matrix, panel, kind, source)
    if source := sources.get("tissue"):
        _place_tissues(matrix, ids, per_line.read_tissues(source, lines)[0], panel, source)


def _lines(ids: list[str]) -> Lines:
    return Lines(ids, {"id": {sample: sample for sample in ids}}, origin="expression")


def _open(key: str, path: Path, spec: DataSpec) -> Input:
    if not path.is_file():
        raise no_such_path(f"{key.replace('_', ' ')} file", path)
    return _Opened(path, spec, Findings(key, str(path)))


def _table(source: Input) -> Table:
    return source.table([*gene_headers(source.spec), *line_headers(source.spec)])


def _read_expression(
    source: Input, spec: DataSpec, panel: Panel
) -> tuple[dict[str, str], alignment.Features, dict[str, str]]:
    """Each sample's id as written, the values, and the symbols of Ensembl ids if they matter."""
    genes = {panel.features[column] for column in panel.columns("expression")}
    labels, names = _sides(_table(source), spec, genes)
    written: dict[str, str] = {}
    for sample, label in zip(line_ids(labels), labels, strict=True):
        # GDSC's DATA.906826 is line 906826 here as in every other table.
        of_gdsc = label.upper().startswith("DATA") and PUBLIC_ID.fullmatch(sample)
        written.setdefault(sample, sample if of_gdsc else label)
    written.pop("", None)
    symbols = {}
    if spec.genes and _are_ensembl(names) != _are_ensembl(genes):
        path = spec.genes if isinstance(spec.genes, Path) else fetch(spec.genes)
        symbols = read_gene_ids(_open("genes", path, spec))
    lines = _lines(list(written))
    return written, alignment.join(read_expression(source, lines, symbols), lines, source), symbols


def _sides(table: Table, spec: DataSpec, genes: Set[str]) -> tuple[list[str], list[str]]:
    """The labels of the samples and of the genes. No sample is known, so the genes tell which."""
    folded = {gene.casefold() for gene in genes}

    def n_genes(labels: Sequence[str]) -> int:
        return sum(n.partition(" ")[0].casefold() in folded or n.startswith("ENSG") for n in labels)

    found: list[int] = []
    for column in range(min(LABEL_COLUMNS, len(table.header))):
        found.append(n_genes(table.text(column)))
        if found[-1] == len(table.rows):
            break
    n_down = max(found)
    at = found.index(n_down)
    down, named = table.text(at), list(id_columns(table, spec).values())
    # A sample may be called `sample`. A list with several ids would repeat its genes.
    once_each = n_down > 1 and 2 * len(set(down)) > len(down)
    if named and once_each and len(set(table.text(named[0]))) > 1:
        named = []
    listed = bool(named) and _is_list(table, spec)
    if not listed and (n_genes(table.header), bool(named)) <= (n_down, False):
        if table.header[at].casefold() in folded:
            raise InputError(
                f"{table.path} starts with the gene {table.header[at]}, and not with a header. "
                "Add a first row with `gene` and the ids of the samples."
            )
        return table.header, down
    column = named[0] if named else label_column(table)
    labels = table.text(column)
    if not any(labels) or n_genes([table.header[column]]):
        raise InputError(
            f"{table.path} has genes in its header, but no ids of samples. Put them in a first "
            "column, headed `sample`."
        )
    return labels, table.header


def _are_ensembl(names: Sequence[str] | Set[str]) -> bool:
    return 2 * sum(name.startswith("ENSG") for name in names) > len(names)


def _is_list(table: Table, spec: DataSpec) -> bool:
    """Whether it has a row for each sample and gene."""
    return table.find(gene_headers(spec)) is not None and bool(id_columns(table, spec))


def _place(
    matrix: Floats,
    ids: Sequence[str],
    features: alignment.Features,
    panel: Panel,
    kind: str,
    symbols: Mapping[str, str],
    absent: float = np.nan,
) -> None:
    """Copy one type's values into `matrix`, matching its features by name."""
    columns, source = panel.columns(kind), features.source
    # The panel adds the type to a name that another type has taken.
    names = [panel.features[column].removesuffix(f"_{kind}") for column in columns]
    found = _positions([symbols.get(name, name) for name in names], features.columns)
    other_ids = _are_ensembl(names) != _are_ensembl(list(features.columns))
    if (found < 0).all() and (np.isnan(absent) or other_ids):
        theirs = name_some(sorted(features.columns), 3)
        way_out = "Name them as the run's file did"
        if other_ids and kind == "expression":
            way_out = "Give a table of Ensembl ids and symbols with --set data.genes=FILE"
        raise InputError(
            f"{source.path} has none of the run's {count(len(names), 'feature')}: it has "
            f"{theirs}, and the run has {name_some(names, 3)}. {way_out}."
        )
    for row, sample in zip(matrix, ids, strict=True):
        if sample in features.rows:
            values = features.values[features.rows[sample]]
            row[columns] = np.where(found < 0, absent, values[found])
    matrix[np.isinf(matrix)] = np.nan
    source.findings.say(f"has {(found >= 0).sum():,} of the run's {len(names):,}")
    source.findings.name("lacks {}", "sample", (s for s in ids if s not in features.rows))


def _positions(names: Sequence[str], columns: Mapping[str, int]) -> Indices:
    """Each name's column, or -1. Letter case counts only where it tells two names apart."""
    spare = columns.keys() - names
    other_case = unambiguous((name.casefold(), name) for name in spare)
    spelt = (name if name in columns else other_case.get(name.casefold(), "") for name in names)
    return np.array([columns.get(name, -1) for name in spelt], dtype=np.intp)


def _check_coding(matrix: Floats, panel: Panel, kind: str, source: Input) -> None:
    """Refuse, say, numbers of copies where the run had 0 and 1."""
    known, new = panel.matrix[:, panel.columns(kind)], matrix[:, panel.columns(kind)]
    low, high = known.min(), known.max()
    slack = 0 if np.isin(known, (low, high)).all() else high - low
    if (strange := new[(new < low - slack) | (new > high + slack)]).size:
        raise InputError(
            f"{source.path} holds values such as {strange[0]:g}, but the run's are from {low:g} "
            f"to {high:g}. Code them as the run's file did, or leave this file out."
        )


def _place_tissues(
    matrix: Floats, ids: Sequence[str], tissues: Mapping[str, str], panel: Panel, source: Input
) -> None:
    columns = panel.columns("tissue")
    names = np.array([panel.features[column].casefold() for column in columns])
    for row, sample in zip(matrix, ids, strict=True):
        if (own := names == f"tissue_{tissues.get(sample, '')}".casefold()).any():
            row[columns] = own
    unknown = np.array(ids)[np.isnan(matrix[:, columns[0]])]
    source.findings.name("none of the run's tissues for {}", "sample", unknown)
