"""A second screen, put on the lines and drugs of the first so that it can score predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridrun.data.findings import Findings
from gridrun.data.formats import Input
from gridrun.data.response import Screen, read_response
from gridrun.data.table import fold_header
from gridrun.errors import InputError, name_some, suggest

WAY_OUT = "data.external_drugs"


class External(NamedTuple):
    """For each matched drug: its id in the second screen, and its value on each line or None."""

    drug_ids: dict[str, str]
    responses: dict[str, list[float | None]]


def read_external(source: Input, screen: Screen, cell_lines: Sequence[str]) -> External:
    """Read the second screen. It adds no line or drug to the run, and takes none away."""
    spec = source.spec
    own = {
        "measure": spec.external_measure or spec.measure,
        "dataset": spec.external_dataset,
        "columns": spec.external_columns or spec.columns,
    }
    second = read_response(replace(source, spec=spec.model_copy(update=own)))
    matched = _match_drugs(screen, second, source)
    column_of = _match_lines(screen, second, source)
    columns = [column_of.get(line) for line in cell_lines]
    if not (n_shared := len(columns) - columns.count(None)):
        raise InputError(f"{source.path} has none of the run's cell lines. Name another screen.")
    source.findings.say(f"has {n_shared:,} of the run's {len(columns):,} lines")

    rows = {drug: row for row, drug in enumerate(second.drug_ids)}
    values = second.values[[rows[drug] for drug in matched.values()]][:, [c or 0 for c in columns]]
    values[:, [column is None for column in columns]] = np.nan
    _note_copies(screen, cell_lines, dict(zip(matched, values, strict=True)), source.findings)
    listed = np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return External(matched, dict(zip(matched, listed, strict=True)))


def _match_lines(screen: Screen, second: Screen, source: Input) -> dict[str, int]:
    """The second screen's column for each line of the first, by any kind of id that both have."""
    keys = {}
    for kind, aliases in second.lines.aliases.items():
        alias_of = {line: alias for alias, line in aliases.items()}
        keys[kind] = [alias_of.get(line, "") for line in second.lines.ids]
    return {line: at for at, line in enumerate(screen.lines.match(keys, source)) if line}


def _match_drugs(screen: Screen, second: Screen, source: Input) -> dict[str, str]:
    """The second screen's id for each drug of the first that is surely in it.

    Unrelated screens may give one id to different drugs, so an id counts only if the names do not
    contradict it. A name counts only if the second screen has it once.
    """
    ours, theirs, findings = _names(screen), _names(second), source.findings
    given = _given_pairs(source, ours, theirs)
    shared = [drug for drug in ours if drug in theirs and drug not in given]
    agreeing = [d for d in shared if ours[d] and _fold(ours[d]) == _fold(theirs[d])]
    rest = [drug for drug in shared if drug not in agreeing]
    colliding = [d for d in rest if {ours[d], theirs[d]}.isdisjoint({"", d})]
    # Where most ids that can be checked collide, the others are no better.
    unchecked = [d for d in rest if d not in colliding] if len(colliding) <= len(agreeing) else []
    matched = given | {drug: drug for drug in (*agreeing, *unchecked)}

    by_name: dict[str, list[str]] = {}
    for drug, name in theirs.items():
        by_name.setdefault(_fold(name), []).append(drug)
    by_name.pop("", None)
    namesakes = {d: by_name.get(_fold(name), []) for d, name in ours.items() if d not in matched}
    single = {drug: others[0] for drug, others in namesakes.items() if len(others) == 1}
    torn = [f"{d} {ours[d]}: {' or '.join(ids)}" for d, ids in namesakes.items() if len(ids) > 1]
    matched |= single
    if not matched:
        clue = f"has several ids for {torn[0]}" if torn else f"has {_some(theirs)}"
        raise InputError(
            f"{source.path} has no drug that is surely in the response file: it {clue}, and the "
            f"responses have {_some(ours)}. Pair their ids under {WAY_OUT}."
        )

    findings.say(f"matched {len(matched):,} of the response file's {len(ours):,} drugs")
    for text, drugs in {
        f"{{}} as {WAY_OUT} says": [f"{drug} to {other}" for drug, other in given.items()],
        "{} on both id and name": agreeing,
        "{} on id alone, with no name to confirm it": unchecked,
        "{} on name": [f"{drug} {ours[drug]} to {other}" for drug, other in single.items()],
        "distrusted the id of {} that has another name there": [
            f"{drug}: {ours[drug]} and {theirs[drug]}" for drug in colliding
        ],
        f"left out {{}} whose name has several ids there, until {WAY_OUT} picks one": torn,
    }.items():
        findings.name(text, "drug", drugs)
    return {drug: matched[drug] for drug in ours if drug in matched}


def _names(screen: Screen) -> dict[str, str]:
    """Each drug's name, or "". An id that is no number serves as a name."""
    known = screen.drug_facts.get("name", {})
    return {d: known.get(d) or ("" if d.isdecimal() else d) for d in screen.drug_ids}


def _fold(name: str) -> str:
    """Without case and punctuation, except for the sign that tells two enantiomers apart."""
    return fold_header(name.replace("(+)", "plus").replace("(-)", "minus"))


def _some(names: Mapping[str, str]) -> str:
    return name_some((f"{d} {name}" if name not in ("", d) else d for d, name in names.items()), 3)


def _given_pairs(
    source: Input, ours: Mapping[str, str], theirs: Mapping[str, str]
) -> dict[str, str]:
    for pair in source.spec.external_drugs.items():
        for drug, known, where in zip(
            pair, (ours, theirs), ("the response file", source.path), strict=True
        ):
            if drug not in known:
                namesakes = [id_ for id_, name in known.items() if _fold(name) == _fold(drug)]
                hint = suggest(drug, namesakes or known)
                raise InputError(f"{WAY_OUT}: {where} has no drug with the id {drug!r}.{hint}")
    return dict(source.spec.external_drugs)


def _note_copies(
    screen: Screen, lines: Sequence[str], values: Mapping[str, np.ndarray], findings: Findings
) -> None:
    """The same measurements under another name would pass for a perfect replication."""
    position = {line: column for column, line in enumerate(screen.lines.ids)}
    columns = [position[line] for line in lines]
    copies = []
    for drug, first in zip(screen.drug_ids, screen.values, strict=True):
        gaps = np.abs(first[columns] - values.get(drug, np.nan))
        if not np.isnan(gaps).all() and np.nanmax(gaps) == 0:
            copies.append(drug)
    findings.name("is no second screen for {} with the very same values", "drug", copies)
