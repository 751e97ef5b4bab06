"""Time to load a simulated expression file of GDSC's size, and one of ten times that size.

Run `python -m benchmarks.loading` on idle cores, with OMP_NUM_THREADS unset: it limits pyarrow's
threads. Ten times the size needs 5 GB of scratch space and 10 GB of memory; `--sizes 1` omits it.
Each run is a new process, timed after its imports.
"""

import argparse
import io
import os
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gridrun.data import cache
from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec

N_GENES, N_LINES = 17_737, 1_018
LINES = range(900_001, 900_001 + N_LINES)


def write_screen(folder: Path, size: int) -> DataSpec:
    """A file of `size` times the official size, with 15 digits to a number as there."""
    values = np.random.default_rng(0).uniform(2, 10, (N_LINES, N_GENES)).round(14)
    columns = {"GENE_SYMBOLS": [f"GENE{gene}" for gene in range(N_GENES)]}
    columns["GENE_title"] = ["a simulated gene"] * N_GENES
    columns |= {f"DATA.{line}": row for line, row in zip(LINES, values, strict=True)}
    body = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), body, options)
    response, expression = folder / "response.csv", folder / "expression.txt"
    response.write_text("COSMIC_ID,DRUG_ID,LN_IC50\n" + "".join(f"{n},1,0.5\n" for n in LINES))
    with expression.open("wb") as file:
        file.write("\t".join(columns).encode() + b"\n")
        for copy in range(size):
            file.write(body.getvalue().replace(b"GENE", b"GEN%c" % (ord("A") + copy)))
        os.fsync(file.fileno())  # So that writing it out does not compete with the runs.
    time.sleep(cache.SETTLED_SECONDS)
    return DataSpec(expression=expression, response=response)


def pandas_defaults(spec: DataSpec) -> None:
    pd.read_csv(spec.expression, sep="\t")


def pandas_one_thread(spec: DataSpec) -> None:
    """From 3.1 pandas parses a large file on several threads."""
    with pd.option_context("mode.max_threads", 1):
        pandas_defaults(spec)


def load_and_sum(spec: DataSpec) -> None:
    load_panel(spec).matrix.sum()


WORK = {
    "pandas.read_csv": pandas_defaults,
    "pandas.read_csv, one thread": pandas_one_thread,
    "first load": load_panel,
    "later load": load_panel,
    "later load and a sum": load_and_sum,
}


def measure(name: str, spec: DataSpec) -> dict[str, float]:
    before, started = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    WORK[name](spec)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    return {
        "wall, s": wall,
        "user, s": after.ru_utime - before.ru_utime,
        "system, s": after.ru_stime - before.ru_stime,
        "added peak, MiB": (after.ru_maxrss - before.ru_maxrss) / 1024,
    }


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def compare(size: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIDRUN_CACHE"] = str(Path(folder, "cache"))
        spec = in_new_process(write_screen, Path(folder), size)
        megabytes = Path(spec.expression).stat().st_size / 1e6
        runs = []
        for _ in range(repeats):
            shutil.rmtree(cache.cache_folder(), ignore_errors=True)
            runs += [{"work": name} | in_new_process(measure, name, spec) for name in WORK]
    by_work = pd.DataFrame(runs).groupby("work", sort=False)
    table = by_work.median()
    table.insert(1, "least wall, s", by_work["wall, s"].min())
    table["speed against pandas"] = table["wall, s"]["pandas.read_csv"] / table["wall, s"]
    print(f"{size * N_GENES:,} x {N_LINES:,}, {megabytes:,.0f} MB: medians of {repeats} runs")
    print(table.to_string(float_format="{:,.3f}".format, index_names=False), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"pandas {pd.__version__}, pyarrow {pa.__version__} on {pa.cpu_count()} threads\n")
    for size in arguments.sizes:
        compare(size, arguments.repeats)


if __name__ == "__main__":
    main()
