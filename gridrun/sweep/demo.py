"""The demo's experiment, on a simulated panel."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gridrun.data.simulated import simulate
from gridrun.experiment import Experiment, parse_experiment

GRID = {
    "drugs": "all",
    "reducers": ["variance", "correlation", "pca", {"random": {"draws": 2}}],
    "k": [2, 5, 20],
    "learners": ["elastic_net", {"random_forest": {"trees": 100}}, "boosting"],
}

RECOVERED = """
    SELECT drug_id, drug, list(feature ORDER BY rank) FROM features JOIN drugs USING (drug_id)
    WHERE reducer = 'correlation' AND rank <= 3 GROUP BY ALL ORDER BY ALL
"""


@contextmanager
def write_demo() -> Iterator[tuple[Experiment, Mapping[str, Sequence[str]]]]:
    """The experiment, while its files exist, and the genes planted for each drug."""
    simulation = simulate(n_lines=300, n_genes=1_000, n_drugs=4)
    with tempfile.TemporaryDirectory() as name:
        data = simulation.write(Path(name))
        yield parse_experiment({"data": data, "grid": GRID}, folder=Path(name)), simulation.markers
