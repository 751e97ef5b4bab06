"""Time, memory and size of the report on a simulated table the size of Eckhart's study.

python -m benchmarks.report FOLDER    # the table is written on the first call
"""

import resource
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gridrun.store.descriptions import describe
from gridrun.store.manifest import FILE, Manifest
from gridrun.store.parts import Part, commit
from gridrun.store.tables import RESULTS

REDUCERS = [
    "random", "intogen", "variance", "autoencoder", "pasl", "enrichment", "pca", "correlation",
    "mrmr",
]  # fmt: skip
COMPONENTS = ["autoencoder", "pasl", "pca"]
LEARNERS = ["neural_net", "boosting", "random_forest", "elastic_net"]
K = [*range(1, 26), 50, 100, 200, 300, 400, 500]
N_DRUGS, N_LINES, N_TEST, N_GENES, DRUGS_IN_A_PART = 180, 800, 160, 17_419, 6
LINES = pa.array([str(9_000_001 + line) for line in range(N_LINES)])
GENES = pa.array([f"SIMG{gene:05}" for gene in range(N_GENES)])


def simulated_trials(drug: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(product(REDUCERS, K, LEARNERS), columns=["reducer", "k", "learner"])
    skill = (1 + table.reducer.map(REDUCERS.index) / 8) * (6 + table.learner.map(LEARNERS.index))
    ratio = 1 - rng.uniform(0, 0.03) * skill * table.k / (table.k + 5)
    baseline = rng.uniform(1, 3)
    cv, test = (baseline * ratio * rng.normal(1, sd, len(table)) for sd in (0.015, 0.03))
    ids = f"{drug}/" + table.reducer + "/" + table.k.astype(str) + "/" + table.learner + "/0"
    return table.assign(
        drug_id=str(drug), drug=f"Simudrug-{drug}", repeat=0, trial_id=ids, params='{"alpha": 1}',
        cv_mse=cv, test_mse=test, baseline_mse=baseline, rel_rmse=np.sqrt(baseline / test),
        test_pearson=np.sqrt(np.clip(1 - test / baseline, 0, 1)), cv_balanced_mse=2 * cv,
        test_mse_sensitive=3 * test, test_mse_resistant=0.8 * test, n_train=N_LINES - N_TEST,
        n_test=N_TEST, n_features=table.k, n_models=500, seconds=skill * np.sqrt(table.k) / 100,
    )  # fmt: skip


def simulated_rows(drug: int, rng: np.random.Generator) -> dict[str, pa.Table]:
    """One drug's rows in every table that the report reads."""
    frame = simulated_trials(drug, rng)
    trials = pa.Table.from_pandas(frame)

    def rows(table: str, owners: np.ndarray, **columns: object) -> pa.Table:
        schema = RESULTS[table]
        inherited = set(schema.names) & set(trials.schema.names) - set(columns)
        columns |= {name: trials[name].take(owners) for name in inherited}
        blank = pa.nulls(len(owners))
        return pa.table({name: columns.get(name, blank) for name in schema.names}).cast(schema)

    every, firsts = np.arange(len(frame)), frame.drop_duplicates("reducer").index.to_numpy()
    weights = 1 / np.arange(20, N_GENES + 20)
    genes = rng.choice(N_GENES, max(K), replace=False, p=weights / weights.sum())
    kinds = pa.array(np.where(frame.reducer.isin(COMPONENTS), "component", "expression"))
    lists, rank = firsts.repeat(max(K)), np.tile(np.arange(max(K)), len(firsts))
    telling = frame[frame.learner != "neural_net"]
    users, used = telling.index.repeat(telling.k).to_numpy(), [genes[:k] for k in telling.k]
    tested, observed = np.tile(np.arange(N_TEST), len(frame)), rng.normal(size=N_TEST)
    return {
        "trials": rows("trials", every),
        "winners": rows("winners", every.repeat(2), metric=["mse", "balanced_mse"] * len(frame)),
        "reductions": rows("reductions", firsts.repeat(6)),
        "features": rows(
            "features", lists, rank=rank + 1, feature=GENES.take(genes[rank]),
            type=kinds.take(lists),
        ),
        "importances": rows(
            "importances", users, feature=GENES.take(np.concatenate(used)), type=kinds.take(users),
            importance=rng.normal(size=len(users)),
        ),
        "predictions": rows(
            "predictions", every.repeat(N_TEST), cell_line=LINES.take(tested),
            observed=observed[tested], predicted=rng.normal(0.4 * observed[tested], 0.5),
        ),
    }  # fmt: skip


def write_run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng, planned = np.random.default_rng(0), []
    for number, first in enumerate(range(1, N_DRUGS + 1, DRUGS_IN_A_PART)):
        drugs = [simulated_rows(drug, rng) for drug in range(first, first + DRUGS_IN_A_PART)]
        content = {table: [rows[table] for rows in drugs if table in rows] for table in RESULTS}
        commit(Part(number, number, folder), content)
        planned += content["trials"]
    keys = pa.concat_tables(planned)
    ids = [str(drug) for drug in range(1, N_DRUGS + 1)]
    describe(folder, "baselines", {"drug_id": []})
    describe(folder, "planned", {name: keys[name] for name in keys.schema.names})
    describe(folder, "drugs", {"drug_id": ids, "drug": [f"Simudrug-{id_}" for id_ in ids]})
    describe(folder, "cell_lines", {"cell_line": LINES})
    describe(folder, "splits", {"cell_line": LINES})
    responses = {"drug_id": np.repeat(ids, N_LINES), "response": rng.normal(size=N_DRUGS * N_LINES)}
    describe(folder, "responses", responses)
    Manifest({}, {}, {}, [], ["Every number is simulated."]).write(folder)


def main(folder: Path) -> None:
    if not (folder / FILE).exists():
        write_run(folder)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gridrun", "report", folder], check=True)
    seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{N_DRUGS * len(REDUCERS) * len(K) * len(LEARNERS):,} simulated trials: {seconds:.1f} s "
        f"({used.ru_utime + used.ru_stime:.1f} s of CPU), at most {used.ru_maxrss / 1e3:,.0f} MB "
        f"of memory, {(folder / 'report.html').stat().st_size / 1e6:.1f} MB of HTML."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
