"""All of GDSC2 with the elastic net, killed once and resumed: python -m benchmarks.full_sweep DIR

Reports the time, the rate, the memory of all processes and the number of files as it goes.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import yaml

import gridrun
from benchmarks.common import PAPER_K, gdsc2_files

KILL_AFTER_TRIALS = 6_000
SAMPLE_SECONDS = 3
MB = 1 << 20


def memory(driver: psutil.Process) -> dict[str, float]:
    """In MB. A page that several processes share counts once in the total."""
    total, worker = 0, 0
    for process in [driver, *driver.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            used = process.memory_full_info()
            total += used.pss
            if "Trainable" in process.name():
                worker = max(worker, used.uss)
    return {"total": total / MB, "driver": driver.memory_info().rss / MB, "worker": worker / MB}


def watch(folder: Path, arguments: list[object], kill_after: float) -> list[dict[str, float]]:
    command = [sys.executable, "-m", "gridrun", *map(str, arguments)]
    sweep, samples = psutil.Popen(command, stdout=subprocess.DEVNULL), []
    while sweep.poll() is None:
        with contextlib.suppress(psutil.Error, gridrun.InputError):
            [[trials]] = gridrun.load(folder).rows("SELECT count(*) FROM trials")[1]
            files = sum(1 for _ in folder.rglob("*.parquet"))
            samples.append({"trials": trials, "files": files, **memory(sweep)})
            if trials >= kill_after:
                sweep.kill()
        with contextlib.suppress(psutil.TimeoutExpired):
            sweep.wait(SAMPLE_SECONDS)
    return samples


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    grid = {
        "drugs": {"min_lines": 600},
        "reducers": ["variance", "correlation", "pca"],
        "k": PAPER_K,
        "learners": "elastic_net",
    }
    path, out = folder / "full.yaml", folder / "run"
    path.write_text(
        yaml.safe_dump({"data": gdsc2_files(), "grid": grid, "search": {"method": "grid"}})
    )
    started = time.perf_counter()
    samples = watch(out, ["run", path, "--out", out], KILL_AFTER_TRIALS)
    samples += watch(out, ["resume", out], float("inf"))
    seconds, status = time.perf_counter() - started, gridrun.load(out).status()
    print(status)
    print(f"{seconds:.0f} s, {status.finished / seconds:.1f} trials/s")
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    print(f"{size / MB:.0f} MB, {sum(1 for _ in out.rglob('*.parquet'))} parquet files at the end")
    print("The most in each fifth of the sweep; memory in MB, a worker's without shared pages:")
    table = pd.DataFrame(samples)
    print(table.groupby(pd.cut(table.trials, 5, labels=False)).max().round().to_string(index=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
