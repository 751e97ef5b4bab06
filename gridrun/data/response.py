"""Drug responses, long (a row for each line and drug) or wide (a matrix)."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridrun.arrays import Floats, Indices
from gridrun.data.findings import Findings, count
from gridrun.data.formats import Input
from gridrun.data.ids import id_order, normalise_id
from gridrun.data.lines import (
    PUBLIC_ID,
    Lines,
    id_columns,
    line_headers,
    line_ids,
    row_keys,
    unambiguous,
)
from gridrun.data.spec import DataSpec
from gridrun.data.table import Table, fold_header
from gridrun.data.tissues import one_spelling
from gridrun.errors import InputError, name_some, suggest

MAX_CELLS = 200_000_000
_MEASURES = {
    "ln_ic50": (
        ("LN_IC50", "IC50_ln", "ln IC50 uM"),
        "ln IC50 in ln \N{MICRO SIGN}M, lower is more sensitive",
    ),
    "auc": (("AUC", "area_under_curve"), "AUC, which has no unit, lower is more sensitive"),
}
_GDSCTOOLS_DRUG = re.compile(r"Drug[_ ](\d+)[_ ](IC50|AUC)", re.IGNORECASE)
# Facts that a long file repeats in every row of a drug or line.
_DRUG_FACTS = {
    "targets": ("PUTATIVE_TARGET", "target", "targets"),
    "target_pathway": ("PATHWAY_NAME", "TARGET_PATHWAY"),
}
_SCREENS = ("DATASET", "DATASET_VERSION")
_TISSUES = ("tissue", "TCGA_DESC", "CANCER_TYPE")
# GDSC's label for lines of many tissues that fit no TCGA type.
_NO_TISSUE = "unclassified"


@dataclass
class Screen:
    """The response file: `values` has shape (n_drugs, n_lines), and NaN where not measured."""

    lines: Lines
    drug_ids: list[str]
    values: Floats
    drug_facts: dict[str, dict[str, str]] = field(default_factory=dict)
    line_facts: dict[str, dict[str, str]] = field(default_factory=dict)


def drug_id_headers(spec: DataSpec) -> list[str | None]:
    return [spec.columns.drug_id, "DRUG_ID", "broad_id", "compound_id", "master_cpd_id"]


def drug_name_headers(spec: DataSpec) -> list[str | None]:
    return [spec.columns.drug_name, "DRUG_NAME", "drug", "compound", "compound_name"]


def _key(source: Input, name: str) -> str:
    """The key under `data` that sets `name` for this screen."""
    return f"external_{name}" if source.findings.key == "external_response" else name


def read_response(source: Input) -> Screen:
    spec = source.spec
    headers, meaning = _MEASURES.get(
        spec.measure, ((spec.measure,), f"{spec.measure}, of unknown unit and direction")
    )
    drug_headers = [*drug_id_headers(spec), *drug_name_headers(spec)]
    table = source.table([*line_headers(spec), *drug_headers, *headers])
    table = _one_screen(table, source)
    has_drug = table.find(drug_headers) is not None
    measured = table.find([*headers, "LN_IC50", "AUC", "IC50"]) is not None
    if measured or (has_drug and id_columns(table, spec)):
        screen = _read_long(table, source, headers)
    else:
        screen = _read_wide(table, source)
    if np.isnan(screen.values).all():
        raise InputError(
            f"{source.path} holds no value of {spec.measure}. Check data.{_key(source, 'measure')}."
        )
    found = (
        f"found {count(len(screen.drug_ids), 'drug')}, {count(len(screen.lines.ids), 'line')} "
        f"and {count(int((~np.isnan(screen.values)).sum()), 'value')} of {meaning}"
    )
    source.findings.remarks.insert(0, (found, []))
    return screen


def _one_screen(table: Table, source: Input) -> Table:
    """The rows of `data.dataset`. GDSC's screens differ in assay, so they are never pooled."""
    wanted, key = source.spec.dataset, _key(source, "dataset")
    if wanted is None:
        column = table.find(_SCREENS)
        found = sorted(set(table.text(column, str.upper)) - {""})
        if column is not None and len(found) > 1:
            raise InputError(
                f"{table.path}: column {table.header[column]} mixes {name_some(found)}, whose "
                f"values are not comparable. Set data.{key} to one of them."
            )
        return table
    screens = np.array(table.text(table.require([*_SCREENS, "screen_id"]), str.upper))
    chosen = screens == wanted.upper()
    if not chosen.any():
        nearest = suggest(wanted, set(screens.tolist()))
        raise InputError(f"data.{key}: {table.path} has no rows of {wanted!r}.{nearest}")
    source.findings.say(f"ignored {count(int((~chosen).sum()), 'row')} not of {wanted}")
    return table.keep(chosen)


def _read_long(table: Table, source: Input, measure_headers: tuple[str, ...]) -> Screen:
    spec, findings = source.spec, source.findings
    if (passed := table.find(["passed_str_profiling"])) is not None:
        failed = np.array(table.text(passed, str.casefold)) == "false"
        findings.name("dropped {} of lines that failed STR profiling", "row", table.rows[failed])
        table = table.keep(~failed)
    names = drug_name_headers(spec)
    drug = table.require([*drug_id_headers(spec), *names], _key(source, "columns.drug_id"))
    table.require(line_headers(spec), _key(source, "columns.cell_line"))
    keys, _ = row_keys(table, spec)
    lines, drugs = next(iter(keys.values())), table.ids(drug)
    values = _measure(table, source, measure_headers)
    screen = _gather(source, table.rows, keys, drugs, values)

    prism = table.find(["broad_id"]) is not None
    name = table.find([*names, "name" if prism else None])
    screen.drug_facts["name"] = _drug_names(table, drugs, table.ids(name))
    for fact, headers in _DRUG_FACTS.items():
        own = spec.columns.targets if fact == "targets" else None
        if (column := table.find([own, *headers])) is not None:
            screen.drug_facts[fact] = unambiguous(zip(drugs, table.text(column), strict=True))
    screen.line_facts["name"] = unambiguous(zip(lines, keys.get("name", ()), strict=False))
    screen.line_facts["tissue"] = _tissues(table, source, lines)
    _note_range(table, source, values)
    return screen


def _tissues(table: Table, source: Input, lines: list[str]) -> dict[str, str]:
    """Each line's tissue, unless another file gives those."""
    column = table.find([source.spec.columns.tissue, *_TISSUES])
    if column is None or source.spec.tissues or source.findings.key != "response":
        return {}
    pairs = sorted(set(zip(lines, table.text(column), strict=True)))
    pairs = [(line, name) for line, name in pairs if name.casefold() != _NO_TISSUE]
    names = one_spelling([name for _, name in pairs], source.findings)
    tissues = unambiguous(zip((line for line, _ in pairs), names, strict=True))
    source.findings.say(
        f"took {count(len(set(tissues.values())), 'tissue')} of {count(len(tissues), 'line')} "
        f"from {table.header[column]!r}"
    )
    torn = {line for line, name in pairs if line and name} - tissues.keys()
    source.findings.name("no tissue for {} with several", "line", sorted(torn))
    return tissues


def _measure(table: Table, source: Input, headers: tuple[str, ...]) -> Floats:
    prism_ic50 = table.find(["ic50"]) if table.find(["broad_id"]) is not None else None
    if "LN_IC50" in headers and prism_ic50 is not None and table.find(headers) is None:
        source.findings.say("took the natural logarithm of PRISM's ic50")
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(np.maximum(table.numbers(prism_ic50), 0))
    return table.numbers(table.require(headers, _key(source, "measure")))


def _drug_names(table: Table, drugs: list[str], names: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for drug, name in sorted(set(zip(drugs, names, strict=True))):
        if drug and name and fold_header(found.setdefault(drug, name)) != fold_header(name):
            row = list(zip(drugs, names, strict=True)).index((drug, name))
            raise InputError(
                f"{table.path}, row {table.rows[row]}: drug {drug} is {name!r} here and "
                f"{found[drug]!r} elsewhere. Give each drug its own id and one name."
            )
    return found


def _note_range(table: Table, source: Input, values: Floats) -> None:
    column = table.find(["MAX_CONC", "MAX_CONC_MICROMOLAR"])
    if column is None or source.spec.measure != "ln_ic50":
        return
    try:
        highest = table.numbers(column)
    except InputError:  # It serves only this remark, so it should not stop a run.
        source.findings.say(f"could not read {table.header[column]} as numbers")
        return
    known = np.isfinite(values) & (highest > 0)
    if known.any():
        share = np.mean(values[known] > np.log(highest[known]))
        source.findings.say(f"{share:.0%} of the IC50s lie above the highest dose tested")


def _read_wide(table: Table, source: Input) -> Screen:
    spec = source.spec
    id_column, name_column = table.find(drug_id_headers(spec)), table.find(drug_name_headers(spec))
    label = name_column if id_column is None else id_column
    public = any(map(PUBLIC_ID.fullmatch, line_ids(table.header)))
    if label is None and public and not id_columns(table, spec):
        label = 0
    if label is None:
        keys, others = row_keys(table, spec)
        _refuse_repeats(table, source, next(iter(keys.values())))
        columns, values = table.matrix(others, source.findings)
        drugs = [_wide_drug(table, column, source) for column in columns]
        rows = np.tile(table.rows, len(drugs))
    else:
        drugs = table.ids(label)
        _refuse_repeats(table, source, drugs)
        labels = (label, name_column)
        others = [c for c in range(len(table.header)) if c not in labels]
        columns, values = table.matrix(others, source.findings)
        keys, values = {"id": line_ids([table.header[column] for column in columns])}, values.T
        rows = np.repeat(table.rows, len(columns))
    source.findings.say(
        f"read as a matrix with a {'line' if label is None else 'drug'} in each row"
    )
    repeated = [drug for drug in drugs for _ in range(values.shape[1])]
    tiled = {kind: ids * len(drugs) for kind, ids in keys.items()}
    screen = _gather(source, rows, tiled, repeated, values.ravel())
    if name_column is not None:
        screen.drug_facts["name"] = _drug_names(table, drugs, table.ids(name_column))
    return screen


def _wide_drug(table: Table, column: int, source: Input) -> str:
    spec, key = source.spec, _key(source, "measure")
    parts = _GDSCTOOLS_DRUG.fullmatch(table.header[column])
    if parts and not spec.measure.upper().endswith(parts[2].upper()):
        raise InputError(
            f"{table.path}, column {parts[0]!r}: it holds {parts[2]}, but data.{key} is "
            f"{spec.measure}. Change data.{key}, or name another file."
        )
    return parts[1] if parts else normalise_id(table.header[column])


def _refuse_repeats(table: Table, source: Input, labels: list[str]) -> None:
    """A long file whose headers are unknown would otherwise pass for a matrix."""
    label, times = max(Counter(filter(None, labels)).items(), key=lambda x: x[1], default=("", 0))
    if times > 1:
        columns, measure = (f"data.{_key(source, name)}" for name in ("columns", "measure"))
        raise InputError(
            f"{table.path} has {times} rows for {label!r}, so it is no matrix of lines and drugs. "
            f"Set {columns}.cell_line, {columns}.drug_id and {measure} to three of its "
            f"columns: {name_some(table.header, 20)}."
        )


def _gather(
    source: Input,
    rows: Indices,
    keys: dict[str, list[str]],
    drugs: list[str],
    values: Floats,
) -> Screen:
    """The matrix of one value for each entry of `drugs` and of each list in `keys`."""
    lines = next(iter(keys.values()))
    ids, drug_ids = sorted(set(lines) - {""}), sorted(set(drugs) - {""}, key=id_order)
    if len(ids) * len(drug_ids) > MAX_CELLS:
        raise InputError(
            f"{source.path} has {len(drug_ids):,} drugs and {len(ids):,} lines, above the limit "
            f"of {MAX_CELLS:,} pairs. Check data.columns, or keep only the drugs that you need."
        )
    line_at, drug_at = pd.Index(ids).get_indexer(lines), pd.Index(drug_ids).get_indexer(drugs)
    named = (line_at >= 0) & (drug_at >= 0)
    findings = source.findings
    findings.name("dropped {} with no line or drug id", "row", np.unique(rows[~named]))
    findings.name("took infinite values in {} as missing", "row", np.unique(rows[np.isinf(values)]))
    if empty := int(np.isnan(values[named]).sum()):
        findings.say(f"{count(empty, 'value')} missing")
    usable = named & np.isfinite(values)
    cells = (drug_at * len(ids) + line_at)[usable]
    matrix = _means(cells, values[usable], drug_ids, ids, findings)
    aliases = {kind: unambiguous(zip(own, lines, strict=True)) for kind, own in keys.items()}
    return Screen(Lines(ids, aliases), drug_ids, matrix)


def _means(
    cells: Indices,
    values: Floats,
    drugs: list[str],
    lines: list[str],
    findings: Findings,
) -> Floats:
    order = np.argsort(values)  # So that the order of rows cannot affect rounding.
    size, shape = len(drugs) * len(lines), (len(drugs), len(lines))
    times = np.bincount(cells, minlength=size).reshape(shape)
    totals = np.bincount(cells[order], values[order], minlength=size).reshape(shape)
    pairs = (f"{drugs[drug]} on {lines[line]}" for drug, line in np.argwhere(times > 1))
    findings.name("averaged the repeats of {} of drug and line", "pair", pairs)
    return np.divide(totals, times, out=np.full(shape, np.nan), where=times > 0)
