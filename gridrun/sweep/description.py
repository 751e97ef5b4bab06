"""The tables that describe a plan and its inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gridrun.data.panel import Panel
from gridrun.errors import CannotExist
from gridrun.evaluation.baselines import Baselines
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.splits import UNUSED, part_name
from gridrun.experiment.plan import Plan
from gridrun.store.descriptions import describe, described
from gridrun.store.location import Location
from gridrun.store.tables import DESCRIPTIONS


def describe_plan(folder: Location, plan: Plan) -> None:
    _describe_panel(folder, plan.study.panel)
    describe(folder, "planned", key_columns(plan.keys))
    _describe_splits(folder, plan)
    _describe_baselines(folder, plan)


def key_columns(keys: Sequence[TrialKey]) -> dict[str, Sequence[Any]]:
    return {name: [getattr(key, name) for key in keys] for name in (*TrialKey._fields, "trial_id")}


def _describe_splits(folder: Location, plan: Plan) -> None:
    """Add the plan's splits to those that earlier trials used."""
    study, per_drug = plan.study, plan.study.splitter.per_drug
    lines = np.array(study.panel.cell_lines, dtype=object)
    drawn = {(key.repeat, key.drug_id if per_drug else None): key.drug_id for key in plan.keys}
    tables = [described(folder, "splits").to_pandas()]
    for (repeat, own), drug_id in drawn.items():
        try:
            parts = study.split(drug_id, repeat).parts
        except CannotExist:
            continue
        used = parts != UNUSED
        folds = [part_name(part) for part in parts[used].tolist()]
        columns = {"repeat": repeat, "drug_id": own, "cell_line": lines[used], "fold": folds}
        tables.append(pd.DataFrame(columns).astype({"drug_id": "str"}))
    describe(folder, "splits", dict(pd.concat(tables).drop_duplicates().items()))


def _describe_baselines(folder: Location, plan: Plan) -> None:
    """For the plan's drugs and repeats, and for those of earlier trials, which may gain one."""
    study, baselines = plan.study, Baselines(plan.study.panel)
    rows = described(folder, "baselines").to_pylist()
    pairs = {(row["drug_id"], row["repeat"]) for row in rows}
    pairs |= {(key.drug_id, key.repeat) for key in plan.models}
    rows += [
        {"drug_id": drug_id, "repeat": repeat, **row}
        for drug_id, repeat in sorted(pairs)
        for row in baselines.rows(drug_id, study.screen(drug_id, repeat))
    ]
    latest = {(row["drug_id"], row["repeat"], row["baseline"]): row for row in rows}.values()
    columns = {
        column.name: pa.array(
            [row.get(column.name) for row in latest], column.type, from_pandas=True
        )
        for column in DESCRIPTIONS["baselines"]
    }
    describe(folder, "baselines", columns)


def _describe_panel(folder: Location, panel: Panel) -> None:
    measured = ~np.isnan(panel.responses)
    drug, line = np.nonzero(measured)
    describe(folder, "cell_lines", {"cell_line": panel.cell_lines, **panel.line_details})
    names = {"drug_id": panel.drug_ids, "drug": panel.drug_names}
    describe(folder, "drugs", {**names, **panel.drug_details, "n_lines": measured.sum(axis=1)})
    describe(
        folder,
        "responses",
        {
            "drug_id": pa.array(panel.drug_ids).take(drug),
            "cell_line": pa.array(panel.cell_lines).take(line),
            "response": panel.responses[measured],
        },
    )
