"""200,000 tiny trials in one sweep: python -m benchmarks.scale [TRIALS]

Each trial fits three elastic nets on 60 simulated lines, so that nearly all the time goes to Ray
Tune and the store. The driver's CPU time per trial sets the ceiling on a cluster of any size.
A sweep of a tenth as many trials comes first, to show how time grows.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import yaml

from benchmarks.commands import time_reading
from gridrun.data.simulated import simulate
from gridrun.store.parts import committed

N_DRUGS, N_K, REDUCERS = 100, 50, ["variance", "correlation"]
SAMPLE_SECONDS = 1
MB = 1 << 20


def write_experiment(folder: Path, n_trials: int) -> Path:
    grid = {
        "drugs": "all",
        "reducers": REDUCERS,
        "k": f"1..{N_K}",
        "learners": {"elastic_net": {"alpha": 0.5, "lambda": 0.1}},
    }
    experiment = {
        "data": simulate(n_lines=60, n_genes=500, n_drugs=N_DRUGS).write(folder),
        "grid": grid,
        "split": {"folds": 2, "repeats": n_trials // (N_DRUGS * N_K * len(REDUCERS))},
    }
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(experiment))
    return path


def watch(out: Path, *arguments: object) -> tuple[float, pd.DataFrame]:
    """The command's wall time, and its state whenever it had saved more trials."""
    command = [sys.executable, "-m", "gridrun", *map(str, arguments)]
    started, samples = time.perf_counter(), []
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            samples.append(
                {
                    "seconds": time.perf_counter() - started,
                    "trials": sum(
                        pq.read_metadata(p.path("trials")).num_rows for p in committed(out)
                    ),
                    "cpu": sum(driver.cpu_times()[:2]),
                    "driver_mb": driver.memory_info().rss / MB,
                    "files": sum(1 for _ in out.rglob("*.parquet")),
                }
            )
        with contextlib.suppress(psutil.TimeoutExpired):
            driver.wait(SAMPLE_SECONDS)
    assert driver.returncode == 0
    return time.perf_counter() - started, pd.DataFrame(samples)


def by_tenth(samples: pd.DataFrame, n_trials: int) -> pd.DataFrame:
    saves = samples[samples.trials > 0].drop_duplicates("trials")
    edges = np.clip(np.linspace(0, n_trials, 11), saves.trials.min(), saves.trials.max())
    seconds, cpu = (np.diff(np.interp(edges, saves.trials, saves[c])) for c in ("seconds", "cpu"))
    tenth = np.minimum(samples.trials * 10 // n_trials, 9)
    most = samples.groupby(tenth)[["driver_mb", "files"]].max().reindex(range(10))
    return most.assign(trials_per_s=np.diff(edges) / seconds, driver_ms=1000 * cpu / np.diff(edges))


def main(folder: Path, n_trials: int) -> None:
    tenth, out = folder / "tenth", folder / "run"
    brief, _ = watch(tenth, "run", write_experiment(folder, n_trials // 10), "--out", tenth)
    seconds, samples = watch(out, "run", write_experiment(folder, n_trials), "--out", out)
    table = by_tenth(samples, n_trials)
    print(table.round(2).to_string(index=False))
    print(f"{n_trials:,} trials in {seconds:.0f} s, {n_trials / seconds:.0f} a second")
    print(f"That is {seconds / brief:.1f} times the {brief:.0f} s of a tenth as many")
    print(f"Last tenth over first: {table.trials_per_s.iloc[-1] / table.trials_per_s.iloc[0]:.2f}")
    print(f"Ceiling: {1000 / table.driver_ms.mean():.0f} trials a second")
    print(f"Parquet files at the end: {sum(1 for _ in out.rglob('*.parquet'))}")
    print(pd.Series(time_reading(folder)).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200_000)
