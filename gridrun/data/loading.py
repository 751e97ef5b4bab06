"""Read the files that an experiment names, and align them on the same cell lines."""

from pathlib import Path

import numpy as np
import pandas as pd

from gridrun.data.ids import id_order, normalise_id
from gridrun.data.panel import Panel
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError, suggest


def load_panel(spec: DataSpec, split_file: Path | None = None) -> Panel:
    """The lines present in the response file, the expression file and the split file."""
    for key, path in ("expression", Path(spec.expression)), ("response", Path(spec.response)):
        if not path.is_file():
            nearest = suggest(path.name, (other.name for other in path.parent.glob("*")))
            raise InputError(f"data.{key}: {path} does not exist.{nearest}")
    genes = pd.read_csv(spec.expression, sep="\t", index_col=0).filter(like="DATA.").sort_index()
    genes = genes.rename(columns=lambda name: name.removeprefix("DATA."))
    long = pd.read_csv(
        spec.response, converters=dict.fromkeys(["COSMIC_ID", "DRUG_ID"], normalise_id)
    )
    wide = long.pivot(index="DRUG_ID", columns="COSMIC_ID", values=spec.measure.upper())
    lines = set(genes.columns) & set(wide.columns)
    folds = {}
    if split_file is not None:
        split = pd.read_csv(split_file, dtype=str).replace({"fold": {"test": "0"}})
        folds = dict(
            zip(map(normalise_id, split["cell_line"]), map(int, split["fold"]), strict=True)
        )
        lines &= set(folds)
    cell_lines, drug_ids = sorted(lines), sorted(wide.index, key=id_order)
    names = long.groupby("DRUG_ID")["DRUG_NAME"].first()
    return Panel(
        cell_lines=cell_lines,
        features=genes.index.tolist(),
        feature_types=["expression"] * len(genes),
        matrix=np.ascontiguousarray(genes[cell_lines].to_numpy(float).T),
        drug_ids=drug_ids,
        drug_names=names[drug_ids].tolist(),
        responses=np.ascontiguousarray(wide.loc[drug_ids, cell_lines].to_numpy(float)),
        measure=spec.measure,
        annotations={"split": [folds[line] for line in cell_lines]} if folds else {},
        notes=[f"{len(cell_lines):,} lines, {len(genes):,} genes, {len(drug_ids):,} drugs."],
    )
