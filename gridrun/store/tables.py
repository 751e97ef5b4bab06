"""The tables of a run folder and their columns."""

import pyarrow as pa

from gridrun.store.location import Location

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()

KEY = {
    "drug_id": TEXT,
    "reducer": TEXT,
    "k": WHOLE,
    "learner": TEXT,
    "repeat": WHOLE,
    "trial_id": TEXT,
}


def _schema(*columns: dict[str, pa.DataType], **more: pa.DataType) -> pa.Schema:
    return pa.schema([item for group in (*columns, more) for item in group.items()])


SCORES = {
    "params": TEXT,
    **dict.fromkeys(("cv_mse", "test_mse", "baseline_mse", "test_pearson", "rel_rmse"), REAL),
    **dict.fromkeys(("cv_balanced_mse", "test_mse_sensitive", "test_mse_resistant"), REAL),
    **dict.fromkeys(("within_tissue_pearson", "external_pearson"), REAL),
}

# Written in parts as trials end. `trials` is last, because its part commits the others.
RESULTS = {
    "candidates": _schema(
        KEY, params=TEXT, cv_mse=REAL, cv_balanced_mse=REAL, state=TEXT, seconds=REAL
    ),
    "winners": _schema(KEY, {"metric": TEXT}, SCORES),
    "predictions": _schema(KEY, cell_line=TEXT, observed=REAL, predicted=REAL),
    "features": _schema(
        drug_id=TEXT, reducer=TEXT, repeat=WHOLE, rank=WHOLE, feature=TEXT, type=TEXT
    ),
    "reductions": _schema(
        drug_id=TEXT,
        reducer=TEXT,
        k=WHOLE,
        repeat=WHOLE,
        draw=WHOLE,
        fold=TEXT,
        depth=WHOLE,
        seconds=REAL,
    ),
    "importances": _schema(KEY, feature=TEXT, type=TEXT, importance=REAL),
    "failures": _schema(KEY, kind=TEXT, message=TEXT, traceback=TEXT),
    "trials": _schema(
        KEY,
        {"drug": TEXT},
        SCORES,
        threshold=REAL,
        n_train=WHOLE,
        n_test=WHOLE,
        n_test_sensitive=WHOLE,
        n_external=WHOLE,
        n_features=WHOLE,
        n_models=WHOLE,
        seconds=REAL,
        warning=TEXT,
    ),
}

# Written whole before the trials start.
DESCRIPTIONS = {
    "planned": _schema(KEY),
    "splits": _schema(repeat=WHOLE, drug_id=TEXT, cell_line=TEXT, fold=TEXT),
    "baselines": _schema(
        {"drug_id": TEXT, "repeat": WHOLE, "baseline": TEXT, "yardstick": pa.bool_()},
        dict.fromkeys(("test_mse", "test_pearson", "within_tissue_pearson"), REAL),
        external_pearson=REAL,
        n_test=WHOLE,
        n_external=WHOLE,
    ),
    "drugs": _schema(
        drug_id=TEXT,
        drug=TEXT,
        targets=TEXT,
        target_pathway=TEXT,
        n_lines=WHOLE,
        external_drug_id=TEXT,
    ),
    "cell_lines": _schema(cell_line=TEXT, name=TEXT, tissue=TEXT),
    "responses": _schema(drug_id=TEXT, cell_line=TEXT, response=REAL),
}

SCHEMAS = RESULTS | DESCRIPTIONS

# The kinds of `failures`. Only a skipped trial is never run again.
SKIPPED, RAISED, CRASHED = "skipped", "error", "crashed"


def description_path(folder: Location, table: str) -> Location:
    return folder / table / f"{table}.parquet"
