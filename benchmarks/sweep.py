"""A whole elastic-net sweep beside glmnet, on one core: python -m benchmarks.sweep [N_DRUGS]

gridrun's time is the wall time of the command with every process pinned to one core: reading the
files, starting Ray, the reducers, Tune, Optuna and writing the tables. glmnet's is the CPU time of
its lambda paths alone, on ready-made features.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

import gridrun
from benchmarks.common import PAPER_K, gdsc2_files, real_data
from benchmarks.elastic_net import glmnet_seconds

DRUGS = ["1003", "1372", "1005", "1010", "1022", "1032", "1047", "1060", "1080", "1909"]
REDUCERS = ["variance", "correlation", "pca"]


def main(drugs: list[str]) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    experiment = {
        "data": gdsc2_files(),
        "grid": {"drugs": drugs, "reducers": REDUCERS, "k": PAPER_K, "learners": "elastic_net"},
        "split": {"file": str(real_data() / "reference/split.csv")},
        "search": {"method": "grid"},
    }
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "sweep.yaml"), Path(folder, "run")
        path.write_text(yaml.safe_dump(experiment))
        started = time.perf_counter()
        command = [sys.executable, "-m", "gridrun", "run", path, "--out", out, "--cpus", "1"]
        subprocess.run(command, check=True, capture_output=True)
        ours = time.perf_counter() - started
        status = gridrun.load(out).status()
    print(
        f"gridrun: {status.finished:,} trials, {status.models:,} models, {ours:.1f} s", flush=True
    )
    theirs = sum(glmnet_seconds(drug, reducer, PAPER_K) for drug in drugs for reducer in REDUCERS)
    print(f"glmnet: {theirs:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main(DRUGS[: int(sys.argv[1])] if sys.argv[1:] else DRUGS)
