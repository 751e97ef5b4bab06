"""Every command and Python entry point: python -m benchmarks.commands [SIZE]...

Wall time and the largest process's peak memory, each in a new process. The panels are simulated
with a new seed and saved as parquet; benchmarks/loading.py times text. The sweep has 2 reducers,
3 k and the elastic net. Commands that change nothing get the best of three runs.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import yaml

from gridrun.data.simulated import simulate

# Lines, genes and drugs.
SIZES = {"small": (100, 1_000, 4), "gdsc": (1_000, 17_700, 20), "ten-times": (1_000, 177_000, 20)}
GRID = {
    "drugs": "all",
    "reducers": ["correlation", "pca"],
    "k": [5, 25, 50],
    "learners": "elastic_net",
}
SQL = "SELECT reducer, k, avg(test_mse) FROM trials GROUP BY ALL"
N_NEW_SAMPLES = 20
QUICK_SECONDS = 5


def write_inputs(folder: Path, size: str) -> None:
    panel = simulate(*SIZES[size], seed=random.randrange(1 << 30))
    genes = panel.expression.T.rename_axis(index="gene", columns=None)
    genes.iloc[:, N_NEW_SAMPLES:].reset_index().to_parquet(folder / "expression.parquet")
    genes.iloc[:, :N_NEW_SAMPLES].to_csv(folder / "new.csv")
    responses = panel.ln_ic50.rename_axis(index="cell_line", columns="drug_id").stack().dropna()
    responses.rename("ln_ic50").to_csv(folder / "response.csv")
    data = {"expression": "expression.parquet", "response": "response.csv"}
    (folder / "e.yaml").write_text(yaml.safe_dump({"data": data, "grid": GRID}))


def timed(arguments: list[str], folder: Path, repeats: int = 3) -> str:
    """Such as "0.52 s, 150 MB"."""
    seconds, peak = [], 0
    while len(seconds) < repeats and sum(seconds) < QUICK_SECONDS:
        with tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds.append(time.perf_counter() - started)
            errors.seek(0)
            assert process.returncode == 0, errors.read()
        peak = max(peak, usage.ru_maxrss >> 10)
    return f"{min(seconds):.2f} s, {peak:,} MB"


def command(*arguments: str) -> list[str]:
    return ["-m", "gridrun", *arguments]


def python(statement: str) -> list[str]:
    return ["-c", f"import gridrun; {statement}"]


def time_reading(folder: Path) -> dict[str, str]:
    """What can be done with the finished run in `folder`/run."""
    work = {
        "resume, finished": command("resume", "run"),
        "status": command("status", "run"),
        "query": command("query", "run", SQL),
        "report": command("report", "run"),
        "gridrun.load().trials": python("gridrun.load('run').trials"),
    }
    return {name: timed(arguments, folder) for name, arguments in work.items()}


def time_all(folder: Path) -> dict[str, str]:
    before = {
        "--help": command("--help"),
        "import gridrun": python(""),
        "data check": command("data", "check", "e.yaml"),
        "run --dry-run --no-timing": command("run", "e.yaml", "--dry-run", "--no-timing"),
        "run --dry-run": command("run", "e.yaml", "--dry-run"),
    }
    times = {name: timed(arguments, folder) for name, arguments in before.items()}
    times["run"] = timed(command("run", "e.yaml", "--out", "run"), folder, repeats=1)
    times["gridrun.run()"] = timed(python("gridrun.run('e.yaml', 'again')"), folder, repeats=1)
    times |= time_reading(folder)
    times["predict"] = timed(command("predict", "run", "new.csv"), folder)
    times["gridrun.predict()"] = timed(python("gridrun.predict('run', 'new.csv')"), folder)
    return times


def main(sizes: list[str]) -> None:
    columns = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            os.environ["GRIDRUN_CACHE"] = f"{name}/cache"
            # Elsewhere, because a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as other:
                other.submit(write_inputs, Path(name), size).result()
            columns[size] = time_all(Path(name))
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or [*SIZES])
