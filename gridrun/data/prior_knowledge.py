"""Readers of the annotation files: gene sets, drivers, segments, compounds and thresholds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from gridrun.data.expression import gene_headers, gene_names
from gridrun.data.files import read_text
from gridrun.data.findings import count
from gridrun.data.formats import Input
from gridrun.data.lines import line_headers
from gridrun.data.response import drug_id_headers, drug_name_headers
from gridrun.data.table import Table
from gridrun.errors import InputError, name_some

_TARGETS = ("Gene Target", "TARGET", "TARGETS", "PUTATIVE_TARGET")
_PATHWAYS = ("TARGET_PATHWAY", "PATHWAY_NAME", "pathway")
_THRESHOLDS = ("LN_IC50_THRESHOLD", "threshold", "cutoff")
_SEGMENT_HEADER = re.compile(r"(cna[A-Za-z]+\d+)(?:[_ ]?\(([^()]*)\))?")


def gmt_rows(source: Input) -> Iterator[tuple[int, str, list[str]]]:
    """Each set's row number, name and members."""
    for number, line in enumerate(read_text(source.path).splitlines(), start=1):
        name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
        if not name or name.startswith("#"):
            continue
        if not rest:
            raise InputError(
                f"{source.path}, row {number}: not a GMT row. Write a name, a description and "
                "the genes, with tabs between them."
            )
        yield number, name, list(filter(None, rest[1:]))


def read_gene_sets(source: Input, measured: Set[str], sets: dict[str, list[str]]) -> None:
    """Add a GMT file's sets to `sets`. Members that are not measured stay in them."""
    own: dict[str, list[str]] = {}
    for number, name, members in gmt_rows(source):
        own[name] = sorted(set(members))
        if sets.setdefault(name, own[name]) != own[name]:
            raise InputError(
                f"{source.path}, row {number}: another set is also named {name!r}. Rename one."
            )
    genes = {gene for members in own.values() for gene in members}
    source.findings.say(f"found {count(len(own), 'set')} of {count(len(genes), 'gene')}")
    note_unmeasured(source, genes, measured)


def read_drivers(source: Input, measured: Set[str]) -> dict[str, Any]:
    """The measured drivers by their lowest tier, then by their number of cohorts."""
    headers = ["SYMBOL", *gene_headers(source.spec)]
    table = source.table(headers, member="Compendium_Cancer_Genes")
    tier, cohort = table.find(["TIER"]), table.find(["COHORT"])
    if len(table.header) == 1 and table.find([*headers, "TIER", "COHORT"]) is None:
        genes = [table.header[0], *gene_names(table, 0)]  # A bare list.
    else:
        if (verdict := table.find(["FILTER"])) is not None:
            passed = np.array(table.text(verdict, str.upper)) == "PASS"
            source.findings.say(f"dropped {count(int((~passed).sum()), 'row')} not marked PASS")
            table = table.keep(passed)
        genes = gene_names(table, table.require(headers, "columns.gene"))
    if tier is None and cohort is None:
        ranked, ranked_by = list(dict.fromkeys(genes)), "file order"
        order = "in the file's order: it has no tier or cohort"
    else:
        tiers = 0 if tier is None else table.numbers(tier)
        rows = pd.DataFrame({"gene": genes, "tier": tiers, "cohort": table.text(cohort)})
        ranks = rows.groupby("gene").agg({"tier": "min", "cohort": "nunique"})
        ranked = ranks.sort_values(["tier", "cohort", "gene"], ascending=[True, False, True]).index
        ranked_by = "cohorts" if tier is None else "tier"
        criteria = [("tier", tier), ("number of cohorts", cohort), ("name", 0)]
        order = "ranked by " + ", then by ".join(name for name, at in criteria if at is not None)
    source.findings.say(f"found {count(len(set(genes) - {''}), 'gene')}, {order}")
    note_unmeasured(source, set(genes) - {""}, measured)
    return {"genes": [gene for gene in ranked if gene in measured], "ranked_by": ranked_by}


def note_unmeasured(source: Input, genes: Set[str], measured: Set[str]) -> None:
    if genes.isdisjoint(measured):
        raise InputError(
            f"{source.path} has no gene in common with the expression file: it has "
            f"{name_some(sorted(genes), 3) or 'none'}, and that has "
            f"{name_some(sorted(measured), 3)}. Name another file as data.{source.findings.key}, "
            "or set data.genes if these are Ensembl ids."
        )
    source.findings.name("no measurement of {}", "gene", sorted(genes - measured))


def read_segments(source: Input) -> dict[str, list[str]]:
    """The genes of each segment, from a list of segments or the headers of a table of calls."""
    names = ["segment", "segment_id", "Identifier"]
    table = source.table([*names, *line_headers(source.spec)])
    pairs = [found for name in table.header for found in _SEGMENT_HEADER.findall(name)]
    if table.find(names) is None and any(genes for _, genes in pairs):
        source.findings.say("took the names in brackets, which are only the listed driver genes")
    else:
        segments = table.text(table.require(names))
        column = table.require(["GenesInSegment", "Contained genes", *gene_headers(source.spec)])
        pairs = list(zip(segments, gene_names(table, column), strict=True))
    members: dict[str, set[str]] = {}
    for segment, genes in pairs:
        members.setdefault(segment, set()).update(re.findall(r"[^,;\s]+", genes))
    if members.pop("", None):
        source.findings.say("ignored rows that name no segment")
    source.findings.say(f"found {count(len(members), 'segment')}")
    source.findings.name("no gene in {}", "segment", sorted(s for s in members if not members[s]))
    return {segment: sorted(genes) for segment, genes in sorted(members.items())}


def read_compounds(source: Input, names: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The name, targets and target pathway of those of the screen's drugs that the file lists."""
    spec = source.spec
    table, rows = _drug_rows(source, names)
    columns = {
        "name": table.find([*drug_name_headers(spec), "name"]),
        "targets": table.require([spec.columns.targets, *_TARGETS], "columns.targets"),
        "target_pathway": table.find(_PATHWAYS),
    }
    facts = {}
    for fact, column in columns.items():
        texts = table.ids(column)
        joined = {drug: _join(texts[row] for row in own) for drug, own in rows.items()}
        facts[fact] = {drug: text for drug, text in joined.items() if text}
    source.findings.name("no target for {}", "drug", (d for d in rows if d not in facts["targets"]))
    return facts


def _join(texts: Iterable[str]) -> str:
    return ", ".join(sorted(set(texts) - {""}))


def read_thresholds(source: Input, names: Mapping[str, str]) -> dict[str, float] | None:
    """Each drug's threshold, or None when they are for another measure."""
    table, rows = _drug_rows(source, names)
    measure = source.spec.measure
    headers = [source.spec.columns.threshold, f"{measure}_threshold", *_THRESHOLDS]
    column = table.require(headers, "columns.threshold")
    if "IC50" in table.header[column].upper() and "IC50" not in measure.upper():
        source.findings.say(f"not used: they are for IC50, and the measure is {measure}")
        return None
    values = table.numbers(column)
    thresholds = {}
    for drug, own in rows.items():
        given = sorted({float(value) for value in values[own] if np.isfinite(value)})
        if len(given) > 1:
            raise InputError(
                f"{table.place(own[-1], column)}: drug {drug} has the thresholds "
                f"{name_some(given)}. Keep one."
            )
        if given:
            thresholds[drug] = given[0]
    source.findings.name("no value for {}", "drug", (d for d in rows if d not in thresholds))
    return thresholds


def _drug_rows(source: Input, names: Mapping[str, str]) -> tuple[Table, dict[str, list[int]]]:
    """The rows of each drug in `names`, joined on id or, failing that, on name."""
    id_headers, name_headers = drug_id_headers(source.spec), drug_name_headers(source.spec)
    table = source.table([*id_headers, *name_headers])
    table.require([*id_headers, *name_headers], "columns.drug_id")
    ids, labels = table.ids(table.find(id_headers)), table.ids(table.find([*name_headers, "name"]))
    by_id = not names.keys().isdisjoint(ids)
    positions: dict[str, list[int]] = {}
    for row, key in enumerate(ids if by_id else labels):
        positions.setdefault(key.casefold(), []).append(row)
    rows = {
        drug: own
        for drug, name in names.items()
        if (own := positions.get((drug if by_id else name).casefold()))
        or (own := None if by_id else positions.get(drug.casefold()))
    }
    if not rows:
        raise InputError(
            f"{source.path} has no drug in common with the response file: it has "
            f"{name_some(filter(None, ids if any(ids) else labels), 3)}, and the responses have "
            f"{name_some(names, 3)}. Use the same ids in both."
        )
    source.findings.say(
        f"found {count(len(positions.keys() - {''}), 'drug')}, and matched {len(rows):,} "
        f"on {'id' if by_id else 'name'}"
    )
    source.findings.name("lacks {}", "drug", (drug for drug in names if drug not in rows))
    return table, rows
