"""The demo's experiment, on a simulated panel."""

import tempfile
from functools import cache
from pathlib import Path

import yaml

from gridrun.data.simulated import Simulation, simulate
from gridrun.store.results import Results
from gridrun.sweep.api import run

FOLDER = "runs/demo"
GRID = [
    {
        "drugs": "all",
        "reducers": ["variance", "correlation", "pca", {"random": {"draws": 2}}],
        "k": [2, 5, 20],
        "learners": ["elastic_net", {"random_forest": {"trees": 100}}, "boosting"],
    },
    {
        # The last drug has no target gene.
        "drugs": [1, 2, 3, 4, 5],
        "reducers": ["targets", "targets_signatures", "genome_wide"],
        "learners": ["elastic_net"],
    },
]
SEARCH = {"trials": 4}

RECOVERED = """
    SELECT drug_id, drug, list(feature ORDER BY rank) FROM features JOIN drugs USING (drug_id)
    WHERE reducer = 'correlation' AND rank <= 3 GROUP BY ALL ORDER BY ALL
"""


@cache
def simulation() -> Simulation:
    return simulate(n_lines=300, n_genes=1_000, n_drugs=6)


def write_demo(folder: str | Path) -> Path:
    """Write the simulated input files and an experiment file for them, and return its path."""
    data = simulation().write(folder, everything=True)
    path = Path(folder, "demo.yaml")
    path.write_text(yaml.safe_dump({"data": data, "grid": GRID, "search": SEARCH}))
    return path


def demo(out: str | Path = FOLDER, *, cpus: int | None = None, quiet: bool = False) -> Results:
    """Sweep the simulated panel into `out`, unless that is done already."""
    with tempfile.TemporaryDirectory() as inputs:
        return run(write_demo(inputs), out, cpus=cpus, quiet=quiet)
