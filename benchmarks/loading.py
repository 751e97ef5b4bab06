"""Time to load a simulated expression file of GDSC's size, and one of ten times that size.

Run `python -m benchmarks.loading` on idle cores, with OMP_NUM_THREADS unset: it limits pyarrow's
threads. Ten times the size needs 5 GB of scratch space and 10 GB of memory; `--sizes 1` omits it.
Each run is a new process, timed after its imports. A first load is all of `load_panel`, writing
the cache included. Ten times the size is run once, as plain text only.
"""

import argparse
import gzip
import io
import os
import resource
import shutil
import tempfile
import time
import zipfile
from collections.abc import Sequence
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
N_SCREENED = 941  # About as many as GDSC1 and GDSC2 cover.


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
    screened = np.random.default_rng(0).choice(LINES, N_SCREENED, replace=False)
    response.write_text("COSMIC_ID,DRUG_ID,LN_IC50\n" + "".join(f"{n},1,0.5\n" for n in screened))
    with expression.open("wb") as file:
        file.write("\t".join(columns).encode() + b"\n")
        for copy in range(size):
            file.write(body.getvalue().replace(b"GENE", b"GEN%c" % (ord("A") + copy)))
    return DataSpec(expression=expression, response=response)


def pack(spec: DataSpec, suffix: str) -> DataSpec:
    """The same screen with its matrix compressed, at the level that is quickest to write."""
    plain, packed = Path(spec.expression), Path(f"{spec.expression}{suffix}")
    if suffix == ".zip":
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(plain, plain.name)
    else:
        with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
    return spec.model_copy(update={"expression": packed})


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
MAIN_WORK = ("pandas.read_csv", "first load")


def measure(name: str, spec: DataSpec) -> dict[str, float]:
    before, started = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    WORK[name](spec)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    return {
        "wall, s": wall,
        "user, s": after.ru_utime - before.ru_utime,
        "system, s": after.ru_stime - before.ru_stime,
        "page faults": after.ru_minflt - before.ru_minflt,
        "added peak, MiB": (after.ru_maxrss - before.ru_maxrss) / 1024,
    }


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def compare(spec: DataSpec, names: Sequence[str], repeats: int) -> None:
    os.sync()  # So that writing the file out does not compete with the runs.
    time.sleep(cache.SETTLED_SECONDS)
    runs = []
    for _ in range(repeats):
        runs += [{"work": name} | in_new_process(measure, name, spec) for name in names]
        shutil.rmtree(cache.cache_folder())
    by_work = pd.DataFrame(runs).groupby("work", sort=False)
    table = by_work.median()
    table.insert(1, "least wall, s", by_work["wall, s"].min())
    table["speed against pandas"] = table["wall, s"]["pandas.read_csv"] / table["wall, s"]
    path = Path(spec.expression)
    print(f"{path.name}, {path.stat().st_size / 1e6:,.0f} MB: medians of {repeats} runs")
    print(table.to_string(float_format="{:,.3f}".format, index_names=False), end="\n\n")


def compare_at(size: int, repeats: int) -> None:
    print(f"{size * N_GENES:,} genes x {N_LINES:,} lines, {N_SCREENED} of them with responses\n")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIDRUN_CACHE"] = str(Path(folder, "cache"))
        spec = in_new_process(write_screen, Path(folder), size)
        if size > 1:
            compare(spec, [*MAIN_WORK, "later load and a sum"], 1)
            return
        compare(spec, list(WORK), repeats)
        for suffix in ".gz", ".zip":
            compare(pack(spec, suffix), MAIN_WORK, min(repeats, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # As the command does.
    print(f"pandas {pd.__version__}, pyarrow {pa.__version__} on {pa.cpu_count()} threads\n")
    for size in arguments.sizes:
        compare_at(size, arguments.repeats)


if __name__ == "__main__":
    main()
