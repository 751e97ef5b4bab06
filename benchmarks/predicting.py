"""Interval coverage on held-out GDSC2 lines, and what harmonising recovers.

python -m benchmarks.predicting [--seeds 0 1 2] [--distortions]

Each seed hides 20% of the lines from a sweep, and `predict` gets them as a file. The distortions
are simulated: no second platform is among the real files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gridrun
from benchmarks.common import gdsc2_files, real_data
from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError
from gridrun.learners.base import Floats
from gridrun.prediction import predict
from gridrun.prediction.scale import Scale, on_scale

GRIDS: dict[str, dict[str, Any]] = {
    "elastic_net": {"reducers": ["correlation", "pca"], "k": [10, 100], "learners": "elastic_net"},
    "ensemble": {"reducers": "genome_wide", "learners": "ensemble"},
}


class HeldOut:
    """The real screen, with a fifth of its lines kept from the sweep."""

    def __init__(self, folder: Path, seed: int) -> None:
        tissues = real_data() / "data/gdsc/genomic_features_v17.csv.gz"
        panel = load_panel(DataSpec(**gdsc2_files(), tissues=tissues))
        genes = panel.columns("expression")
        lines = pd.Index(panel.cell_lines, name="cell_line")
        expression = pd.DataFrame(panel.matrix[:, genes], lines, np.array(panel.features)[genes])
        self.folder, self.new = folder, expression.sample(frac=0.2, random_state=seed)
        self.known = expression.drop(self.new.index)
        self.tissues = pd.Series(panel.line_details["tissue"], lines)
        self.observed = pd.DataFrame(panel.responses.T, lines, panel.drug_ids).stack().dropna()

    def sweep(self, name: str, drugs: Any) -> gridrun.Results:
        data = gdsc2_files() | {"expression": self.write(self.known, "known")}
        experiment = {"data": data, "grid": GRIDS[name] | {"drugs": drugs}}
        return gridrun.run(experiment, self.folder / name, cpus=1, quiet=True)

    def write(self, expression: pd.DataFrame, name: str) -> Path:
        expression.T.rename_axis(index="gene", columns=None).to_parquet(self.folder / f"{name}.pq")
        return self.folder / f"{name}.pq"

    def scored(self, frame: pd.DataFrame) -> pd.DataFrame:
        pairs = pd.MultiIndex.from_frame(frame[["cell_line", "drug_id"]])
        frame = frame.assign(observed=self.observed.reindex(pairs).to_numpy()).dropna()
        return frame.assign(
            covered=frame.observed.between(frame.lower, frame.upper),
            squared=(frame.observed - frame.predicted) ** 2,
        )


def distortions(known: Floats) -> dict[str, Callable[[Floats], Floats]]:
    rng, mean, sd = np.random.default_rng(0), known.mean(axis=0), known.std(axis=0)
    batch, offset, gain, length = rng.normal(size=(4, len(mean)))

    def tpm(x: Floats) -> Floats:
        """Each gene gets an offset and a gain of its own, and each value some noise."""
        log2 = 1.3 * mean + 1.2 * offset + np.exp(0.3 + 0.25 * gain) * (x - mean)
        linear = 2 ** (log2 + rng.normal(0, 0.3, x.shape))
        return 1e6 * linear / linear.sum(axis=1, keepdims=True)

    def counts(x: Floats) -> Floats:
        depth = rng.uniform(5, 30, (len(x), 1))
        return rng.poisson(tpm(x) * np.exp(0.7 * length) * depth).astype(float)

    return {
        "none": lambda x: x,
        "ln for log2": lambda x: x * np.log(2),
        "shift of 0.5": lambda x: x + 0.5,
        "batch, 0.5 sd per gene": lambda x: x + 0.5 * sd * batch,
        "batch, 1 sd per gene": lambda x: x + sd * batch,
        "log2(TPM + 1)": lambda x: np.log2(tpm(x) + 1),
        "TPM": tpm,
        "counts": counts,
        "z-scores": lambda x: (x - x.mean(axis=0)) / x.std(axis=0),
    }


def harmonising(held: HeldOut, run: gridrun.Results) -> pd.DataFrame:
    """All versions go through one `predict`, so that the models are fitted once."""
    known, versions, refused = held.known.to_numpy(), {}, {}
    scale = Scale(known)
    blood = held.new[held.tissues[held.new.index].isin(["leukemia", "lymphoma"])]
    for cohort, new in {"all": held.new, "blood": blood}.items():
        for name, distort in distortions(known).items():
            values, ids = distort(new.to_numpy()), new.index.tolist()
            alone = [bool(scale.problem(row[np.newaxis], ids[:1])) for row in values[:20]]
            refused[cohort, name] = bool(scale.problem(values, ids)), np.mean(alone)
            for option in ("off", "sample", "cohort"):
                try:
                    mapped = on_scale(known, values, ids, option, [])
                except InputError:
                    continue
                versions[cohort, name, option] = pd.DataFrame(mapped, new.index, new.columns)
    stacked = pd.concat(versions, names=["cohort", "distortion", "option"])
    labels = stacked.index.to_frame(index=False).rename(index=lambda row: f"s{row}")
    path = held.write(stacked.set_axis(labels.index), "versions")
    frame = predict(run, path, harmonise="off", cpus=1, quiet=True)
    frame = held.scored(frame.rename(columns={"cell_line": "row"}).join(labels, on="row"))
    scores = frame.groupby(["cohort", "distortion", "option"])[["squared", "covered"]].mean()
    clean = scores.squared.xs(("none", "off"), level=(1, 2))
    scores["squared"] = scores.squared.div(clean, level="cohort")
    table = scores.apply(lambda row: f"{row.squared:.3g} ({row.covered:.0%})", axis=1).unstack()
    verdicts = pd.DataFrame(refused, ["file refused", "refused alone"]).T
    return pd.concat([verdicts, table[["off", "sample", "cohort"]]], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--grids", nargs="+", choices=GRIDS, default=list(GRIDS))
    parser.add_argument("--distortions", action="store_true", help="on the first seed and grid")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            held = HeldOut(Path(folder), seed)
            for name in arguments.grids:
                run, path = held.sweep(name, {"min_lines": 480}), held.write(held.new, "new")
                started = time.process_time()
                frame = predict(run, path, cpus=1, quiet=True)
                seconds, scored = time.process_time() - started, held.scored(frame)
                by_drug = scored.groupby("drug_id").covered.mean()
                print(
                    f"{name}, seed {seed}: {len(by_drug)} drugs, {len(held.new)} lines, coverage "
                    f"{scored.covered.mean():.1%} (drugs' 5th to 95th percentile: "
                    f"{by_drug.quantile(0.05):.1%} to {by_drug.quantile(0.95):.1%}), mean width "
                    f"{(frame.upper - frame.lower).mean():.2f}, {seconds:.1f} CPU s",
                    flush=True,
                )
                if arguments.distortions and (seed, name) == (
                    arguments.seeds[0],
                    arguments.grids[0],
                ):
                    print("MSE over that of the undistorted file, and coverage:")
                    print(harmonising(held, run).to_string(), flush=True)


if __name__ == "__main__":
    main()
