"""Helpers that tests of several packages share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import yaml
from threadpoolctl import threadpool_limits

import gridrun
from gridrun.errors import CannotExist
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
from gridrun.store.tables import SCHEMAS, SKIPPED

ROOT = Path(__file__).parents[1]
# Fewer get a part each, which gives the store more to do.
FEW_TRIALS = 20
GRID = {"drugs": [1, 2], "reducers": ["correlation", "pca"], "k": [2, 5], "learners": "elastic_net"}


def write_experiment(folder, data, name="experiment.yaml", **sections):
    path = folder / name
    path.write_text(yaml.safe_dump({"data": data, "grid": GRID} | sections))
    return path


def run_in_process(study, keys, writer, *_):
    """Stands in for the Ray driver where a test is about what surrounds it."""
    shared = LocalFits()
    # As in a worker: the number of BLAS threads changes the last digits.
    with threadpool_limits(1):
        for key in keys:
            try:
                writer.add(key.columns(), run_trial(study, key, shared))
            except CannotExist as reason:
                writer.add_failure(key.columns(), SKIPPED, str(reason))
            if len(keys) < FEW_TRIALS:
                writer.flush()


def assert_same_tables(folder, other):
    """As any parquet reader sees them, apart from timings and the order of rows."""
    for table, schema in SCHEMAS.items():
        columns = [name for name in schema.names if name != "seconds"]
        order = [(name, "ascending") for name in columns]
        ours, theirs = (
            pq.read_table(f / table, columns=columns).sort_by(order) for f in (folder, other)
        )
        assert ours.equals(theirs), table


def start_gridrun(*arguments, before=(), **options):
    return subprocess.Popen(
        [*before, sys.executable, "-m", "gridrun", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | options.pop("env", {}),
        **options,
    )


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while True:
        started = time.monotonic()
        if condition():
            return
        assert started < deadline, "it did not happen in time"
        # A costly check must leave the CPUs to what it waits for.
        time.sleep(min(max(0.05, 2 * (time.monotonic() - started)), 1))


def n_finished(folder):
    return gridrun.load(folder).status().finished if (folder / "manifest.json").exists() else 0
