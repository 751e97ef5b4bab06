"""A whole elastic-net sweep beside glmnet, on one core: python -m benchmarks.sweep [N_DRUGS]

gridrun's time is the wall time of the command with every process pinned to one core: reading the
files, starting Ray, the reducers, Tune, Optuna and writing the tables. glmnet's is the CPU time of
its lambda paths alone, on ready-made features, scaled up from every sixth drug.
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

N_DRUGS = 30
SAMPLE_EVERY = 6
REDUCERS = ["variance", "correlation", "pca"]


def main(n_drugs: int) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    experiment = {
        "data": gdsc2_files(),
        "grid": {
            "drugs": {"top": n_drugs},
            "reducers": REDUCERS,
            "k": PAPER_K,
            "learners": "elastic_net",
        },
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
        sample = gridrun.load(out).best.drug_id[::SAMPLE_EVERY]
    print(
        f"gridrun: {status.finished:,} trials, {status.models:,} models, {ours:.1f} s", flush=True
    )
    times = [sum(glmnet_seconds(drug, name, PAPER_K) for name in REDUCERS) for drug in sample]
    theirs = sum(times) / len(times) * n_drugs
    print(f"glmnet, each sampled drug: {', '.join(f'{seconds:.1f}' for seconds in times)} s")
    print(f"glmnet: {theirs:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else N_DRUGS)
