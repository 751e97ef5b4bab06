"""Call the reader of each input, and make a panel of what they return."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from gridrun.arrays import Floats
from gridrun.data import alignment, per_line, prior_knowledge
from gridrun.data.expression import read_expression, read_gene_ids
from gridrun.data.external import External, read_external
from gridrun.data.findings import Findings, count
from gridrun.data.formats import Input
from gridrun.data.gene_lists import read_gene_lists
from gridrun.data.panel import Panel
from gridrun.data.response import Screen, read_response
from gridrun.data.spec import DataSpec
from gridrun.data.table import fold_header
from gridrun.data.tissues import filter_lines
from gridrun.errors import InputError, suggest

_DRUG_DETAILS = ("targets", "target_pathway", "external_drug_id")


def assemble(spec: DataSpec, paths: Mapping[str, Sequence[Path]]) -> tuple[Panel, list[str]]:
    """The panel and the long form of its notes. `paths` has the files of each key that is set."""
    inputs = {
        key: [Input(path, spec, Findings(key, str(path))) for path in own]
        for key, own in paths.items()
    }
    single = {key: sources[0] for key, sources in inputs.items()}
    screen = read_response(single["response"])
    if "models" in single:
        screen.lines.link(single["models"])
    annotations: dict[str, Any] = {}
    summary = Findings("together", "the lines present in every file")
    symbols = read_gene_ids(single["genes"]) if "genes" in single else {}
    cell_lines, by_type = _read_lines(single, screen, symbols, annotations, summary)
    features, types, matrix = alignment.stack(by_type, cell_lines)
    genes = set(features[: types.count("expression")])
    annotations |= _read_gene_annotations(inputs, genes, symbols)
    annotations |= _read_drug_annotations(single, screen)
    external = External({}, {})
    if "external_response" in single:
        external = read_external(single["external_response"], screen, cell_lines)
        screen.drug_facts["external_drug_id"] = external.drug_ids
    _check_own_headers(spec, inputs)

    position = {line: column for column, line in enumerate(screen.lines.ids)}
    responses = screen.values.take([position[line] for line in cell_lines], axis=1)
    names = _drug_names(screen)
    _summarise(summary, names, responses, types)
    findings = [source.findings for sources in inputs.values() for source in sources]
    panel = Panel(
        cell_lines=cell_lines,
        features=features,
        feature_types=types,
        matrix=matrix,
        drug_ids=screen.drug_ids,
        drug_names=list(names.values()),
        responses=responses,
        measure=spec.measure,
        line_details=_details(screen.line_facts, ("name", "tissue"), cell_lines),
        drug_details=_details(screen.drug_facts, _DRUG_DETAILS, screen.drug_ids),
        annotations=annotations,
        notes=[each.short() for each in (*findings, summary)],
        external=external.responses,
    )
    return panel, [line for each in (*findings, summary) for line in each.long()]


def _read_lines(
    inputs: Mapping[str, Input],
    screen: Screen,
    symbols: Mapping[str, str],
    annotations: dict[str, Any],
    summary: Findings,
) -> tuple[list[str], dict[str, alignment.Features]]:
    """Read the files that have a row for each line, and find the lines that they share."""
    lines = screen.lines
    block = read_expression(inputs["expression"], lines, symbols)
    by_type = {"expression": alignment.join(block, lines, inputs["expression"])}
    for key, kind in ("mutations", "mutation"), ("copy_number", "copy_number"):
        if source := inputs.get(key):
            by_type[kind] = alignment.join(per_line.read_calls(source, lines, kind), lines, source)
    present: list[tuple[Input, Set[str]]] = [(f.source, f.rows.keys()) for f in by_type.values()]
    if "tissues" in inputs:
        tissues, names = per_line.read_tissues(inputs["tissues"], lines)
        screen.line_facts["tissue"] = tissues
        screen.line_facts["name"] = names | screen.line_facts.get("name", {})
        present.append((inputs["tissues"], tissues.keys()))
    if "split" in inputs:
        folds = per_line.read_split(inputs["split"], lines)
        present.append((inputs["split"], folds.keys()))

    cell_lines = alignment.common_lines(lines, present)
    known = screen.line_facts.get("tissue", {})
    cell_lines = filter_lines(cell_lines, known, inputs["response"].spec, summary)
    if "tissues" in inputs:
        by_type["tissue"] = alignment.one_hot(tissues, cell_lines, inputs["tissues"])
    if "split" in inputs:
        annotations["split"] = [folds[line] for line in cell_lines]
        per_line.check_folds(inputs["split"], folds, annotations["split"])
    return cell_lines, by_type


def _read_gene_annotations(
    inputs: Mapping[str, list[Input]], genes: Set[str], symbols: Mapping[str, str]
) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    for key in inputs.keys() & {"pathways", "signatures"}:
        sets: dict[str, list[str]] = {}
        for source in inputs[key]:
            prior_knowledge.read_gene_sets(source, genes, sets)
        annotations[key] = dict(sorted(sets.items()))
    for source in inputs.get("gene_lists", ()):
        read_gene_lists(source, genes, symbols, annotations.setdefault("gene_lists", {}))
    if "drivers" in inputs:
        annotations["drivers"] = prior_knowledge.read_drivers(inputs["drivers"][0], genes)
    if "segments" in inputs:
        annotations["segments"] = prior_knowledge.read_segments(inputs["segments"][0])
    return annotations


def _read_drug_annotations(inputs: Mapping[str, Input], screen: Screen) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    if "compounds" in inputs:
        facts = prior_knowledge.read_compounds(inputs["compounds"], _drug_names(screen))
        facts["name"] |= screen.drug_facts.get("name", {})
        screen.drug_facts = facts
    if "targets" in screen.drug_facts:
        annotations["compounds"] = screen.drug_facts["targets"]
    if "thresholds" in inputs:
        thresholds = prior_knowledge.read_thresholds(inputs["thresholds"], _drug_names(screen))
        if thresholds is not None:
            annotations["thresholds"] = thresholds
    return annotations


def _check_own_headers(spec: DataSpec, inputs: Mapping[str, list[Input]]) -> None:
    """Refuse a misspelt header, in place of which a usual one has been read."""
    for section, columns, keys in (
        ("columns", spec.columns, list(inputs)),
        ("external_columns", spec.external_columns, ["external_response"]),
    ):
        headers = [name for key in keys for file in inputs.get(key, ()) for name in file.headers]
        for key, name in columns.model_dump(exclude_none=True).items() if columns else ():
            if fold_header(name) not in map(fold_header, headers):
                raise InputError(
                    f"data.{section}.{key}: no file has a column {name!r}.{suggest(name, headers)}"
                )


def _drug_names(screen: Screen) -> dict[str, str]:
    known = screen.drug_facts.get("name", {})
    return {drug: known.get(drug, drug) for drug in screen.drug_ids}


def _details(
    facts: Mapping[str, Mapping[str, str]], names: Sequence[str], ids: Sequence[str]
) -> dict[str, list[str | None]]:
    return {name: [facts.get(name, {}).get(each) or None for each in ids] for name in names}


def _summarise(
    summary: Findings,
    names: Mapping[str, str],
    responses: Floats,
    types: Sequence[str],
) -> None:
    features = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in Counter(types).items())
    summary.say(
        f"{count(responses.shape[1], 'line')}, {count(len(names), 'drug')} and "
        f"{count(len(types), 'feature')} ({features})"
    )
    unmeasured = np.array(list(names))[np.isnan(responses).all(axis=1)]
    summary.name("no usable line for {}", "drug", unmeasured)
    times = Counter(name.casefold() for name in names.values())
    spellings = {name.casefold(): name for name in names.values()}
    shared = sorted(name for folded, name in spellings.items() if times[folded] > 1)
    summary.name("kept apart the drugs that share {}", "name", shared)
