"""Time to load a simulated expression file of GDSC's size, and one of ten times that size.

Run `python -m benchmarks.loading`. It needs 5 GB of scratch space and 8 GB of memory.
"""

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
REPEATS = 5


def write_screen(folder: Path) -> dict[int, DataSpec]:
    """Files by their multiple of the official size, with 15 digits to a number as there."""
    values = np.random.default_rng(0).uniform(2, 10, (N_LINES, N_GENES)).round(14)
    columns = {"GENE_SYMBOLS": [f"GENE{gene}" for gene in range(N_GENES)]}
    columns["GENE_title"] = ["a simulated gene"] * N_GENES
    columns |= {f"DATA.{line}": row for line, row in zip(LINES, values, strict=True)}
    body = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), body, options)
    response = folder / "response.csv"
    response.write_text("COSMIC_ID,DRUG_ID,LN_IC50\n" + "".join(f"{n},1,0.5\n" for n in LINES))
    specs = {}
    for size in 1, 10:
        path = folder / f"expression{size}.txt"
        with path.open("wb") as file:
            file.write("\t".join(columns).encode() + b"\n")
            for copy in range(size):
                file.write(body.getvalue().replace(b"GENE", b"GEN%c" % (ord("A") + copy)))
        specs[size] = DataSpec(expression=path, response=response)
    time.sleep(cache.SETTLED_SECONDS)
    return specs


def least_cpu(work, repeats: int, uncached: bool = False) -> float:
    times = []
    for _ in range(repeats):
        if uncached:
            shutil.rmtree(cache.cache_folder(), ignore_errors=True)
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure(spec: DataSpec, repeats: int, with_pandas: bool) -> dict[str, float]:
    """Runs in a new process, so that the peak memory is that of loading."""

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before = peak()
    figures = {
        "file, MB": Path(spec.expression).stat().st_size / 1e6,
        "first load with Numba's start-up, s": least_cpu(lambda: load_panel(spec), 1, True),
        "added peak memory, MiB": peak() - before,
        "first load, s": least_cpu(lambda: load_panel(spec), repeats, True),
        "later load, s": least_cpu(lambda: load_panel(spec), REPEATS),
        "later load and a sum, s": least_cpu(lambda: load_panel(spec).matrix.sum(), REPEATS),
    }
    if with_pandas:
        read = least_cpu(lambda: pd.read_csv(spec.expression, sep="\t"), repeats)
        figures["pandas.read_csv, s"] = read
    return figures


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIDRUN_CACHE"] = str(Path(folder, "cache"))
        specs = in_new_process(write_screen, Path(folder))
        table = pd.DataFrame(
            {
                "official size": in_new_process(measure, specs[1], REPEATS, True),
                "ten times": in_new_process(measure, specs[10], 2, False),
            }
        )
    print(table.to_string(float_format="{:,.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
