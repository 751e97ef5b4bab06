"""What the page needs to list the drugs and draw each one, as plain JSON values."""

from typing import Any

import numpy as np
import pandas as pd

from gridrun import analysis
from gridrun.analysis.baselines import CORRELATIONS
from gridrun.report.baseline_figures import NAMES
from gridrun.report.source import Source

TOP_GENES = 10


def drug_panels(source: Source) -> list[dict[str, Any]]:
    """A record for each drug with a finished trial, the best predicted first."""
    run = source.run
    if run.trials.empty:
        return []
    details = run.drugs[["drug_id", "targets", "target_pathway"]]
    table = source.significance("cv").merge(details, how="left").sort_values("mse_ratio")
    curves, lines, genes = _curves(run.trials), _predictions(run), _genes(run)
    rivals = _rivals(source)
    return [
        {
            "id": row.drug_id,
            "name": row.drug,
            "targets": _text(row.targets),
            "pathway": _text(row.target_pathway),
            "model": row.model,
            "unfinished": row.drug_id in run.unfinished,
            "learner": row.learner,
            "features": round(row.n_features),
            "significant": bool(row.significant),
            **dict(zip(("ratio", "r"), _rounded([row.mse_ratio, row.test_pearson]), strict=True)),
            "within": rivals[row.drug_id][0]["within"],
            "external": rivals[row.drug_id][0]["external"],
            "rivals": rivals[row.drug_id],
            "constant": int(row.n_constant),
            "baseline": _rounded([row.baseline_mse])[0],
            "curves": curves[row.drug_id],
            "lines": lines.get(row.drug_id),
            "genes": genes.get(row.drug_id),
        }
        for row in table.itertuples()
    ]


def _rivals(source: Source) -> dict[str, list[dict[str, Any]]]:
    """For each drug, the scores of its best model and then of the baselines."""
    beside = source.beside_baselines()
    rivals: dict[str, list[dict[str, Any]]] = {}
    for predictor, name in NAMES.items():
        if not source.shows(predictor):
            continue
        rows = beside[beside.predictor == predictor]
        for drug_id, scores in zip(
            rows.drug_id, rows[["mse_ratio", *CORRELATIONS]].to_numpy(), strict=True
        ):
            named = zip(("ratio", "r", "within", "external"), _rounded(scores), strict=True)
            rivals.setdefault(drug_id, []).append({"name": name, **dict(named)})
    return rivals


def _curves(trials: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """For each model, its errors along k, averaged over the repeats. `all` is null."""
    model = ["drug_id", "reducer", "learner"]
    means = trials.groupby([*model, "k"], dropna=False)[["cv_mse", "test_mse"]].mean().reset_index()
    k = [None if pd.isna(value) else int(value) for value in means.k]
    cv, test = _rounded(means.cv_mse), _rounded(means.test_mse)
    columns: dict[str, list[Any]] = {"k": k, "cv": cv, "test": test}
    curves: dict[str, list[dict[str, Any]]] = {}
    for (drug_id, reducer, learner), rows in means.groupby(model).indices.items():
        along = {name: values[rows[0] : rows[-1] + 1] for name, values in columns.items()}
        curves.setdefault(drug_id, []).append({"reducer": reducer, "learner": learner, **along})
    return curves


def _predictions(run: analysis.Run) -> dict[str, dict[str, Any]]:
    """The test lines of each drug's first repeat, as its best trial predicts them."""
    picked = analysis.best(run.trials).sort_values("repeat").drop_duplicates("drug_id")
    lines = run.rows_of("predictions", ["cell_line", "observed", "predicted"], picked)
    names = run.query("SELECT cell_line, coalesce(name, cell_line) AS name FROM cell_lines")
    groups = dict(list(lines.merge(names).groupby("trial_id")))
    return {
        trial.drug_id: {
            "model": _named(trial),
            "names": rows.name.tolist(),
            "observed": _rounded(rows.observed),
            "predicted": _rounded(rows.predicted),
        }
        for trial in picked.itertuples()
        if (rows := groups.get(trial.trial_id)) is not None
    }


def _genes(run: analysis.Run) -> dict[str, dict[str, Any]]:
    chosen = analysis.favourite(run.explained)
    groups = dict(list(analysis.top_features(run, chosen, TOP_GENES).groupby("drug_id")))
    return {
        trial.drug_id: {
            "model": _named(trial),
            "names": rows.feature.tolist(),
            "values": _rounded(rows.importance),
            "signed": bool(rows.signed.any()),
        }
        for trial in chosen.sort_values("repeat").drop_duplicates("drug_id").itertuples()
        if (rows := groups.get(trial.drug_id)) is not None
    }


def _named(trial: Any) -> str:
    return f"{trial.model}, {trial.n_features:,} features"


def _rounded(values: Any) -> list[float | None]:
    return [float(f"{x:.4g}") if np.isfinite(x) else None for x in np.asarray(values, float)]


def _text(value: object) -> str:
    return "" if pd.isna(value) else str(value)
