"""Eckhart's whole grid in core-hours, gridrun beside glmnet, ranger, gbm and plain torch.

    python -m benchmarks.study [--seed N] [--replicates N] [--cells FILE.csv]

Both sides are estimated from one random sample of the cells of experiments/eckhart2024.yaml, in
CPU seconds on one thread. A replicate draws a drug and, for each learner, cells of that drug from
each stratum of k. The `random` reducer's trials have ten draws, so they are ten times as likely
to be drawn, and one draw is run. Each replicate estimates the whole grid; errors are one standard
error over replicates.

gridrun runs its own trial code. It also pays for the reducers, each fitted once per drug and fold
(the autoencoder for each k too), and for Ray. The peers get the same features ready-made, and
peers.py says which of their fits are timed.

A replicate times one fit of the published autoencoder; the learners always read the default
autoencoder's features. Above k = 100, one of the published network's 12 settings is timed, so
those cells have no test error to compare.

A replicate takes about two CPU minutes.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.study_sample import AUTOENCODER, STRATA, VARIANTS, Grid, replicate, warm_up
from gridrun.evaluation.timing import FIXED_SECONDS

REPLICATES = 10


def ratio(above: pd.Series, below: pd.Series) -> tuple[float, float]:
    """The ratio of two means over replicates, and its standard error."""
    value = above.mean() / below.mean()
    return value, (above - value * below).sem() / below.mean()


def core_hours(rows: pd.DataFrame) -> pd.DataFrame:
    """For each replicate, its estimate of each part of the study."""
    hours = rows.assign(hours=rows.seconds * rows.weight / 3600)
    return hours.pivot_table("hours", "replicate", "part", aggfunc="sum")


def summed_errors(rows: pd.DataFrame) -> pd.DataFrame:
    """For each replicate, its estimate of the test MSE summed over each learner's trials."""
    errors = rows.assign(error=rows.test_mse * rows.weight / rows.draws)
    table = errors.pivot_table("error", "replicate", "part", aggfunc="sum")[list(STRATA)]
    return table.assign(total=table.sum(axis=1))


def compare(rows: pd.DataFrame, variant: tuple[str, str], ray_hours: float) -> pd.DataFrame:
    """One variant beside the peers."""
    ours, theirs, grid = (rows[rows.side == side] for side in (variant, "peer", VARIANTS[0]))
    hours, peer_hours = core_hours(ours).assign(Ray=ray_hours), core_hours(theirs)
    hours = hours[[*STRATA, "other reducers", "Ray", AUTOENCODER]]
    hours.insert(hours.shape[1] - 1, "subtotal", hours.drop(columns=AUTOENCODER).sum(axis=1))
    hours["total"] = hours.subtotal + hours[AUTOENCODER]
    peer_hours["subtotal"] = peer_hours["total"] = peer_hours.sum(axis=1)
    comparable = grid.test_mse.notna().to_numpy()
    errors, grid_errors = summed_errors(ours[comparable]), summed_errors(grid[comparable])

    def mean(column: pd.Series) -> str:
        return f"{column.mean():,.1f} ± {column.sem():.1f}"

    table = pd.DataFrame(
        {"gridrun": hours.apply(mean), "peer": peer_hours.apply(mean)}, hours.columns
    )
    for part in peer_hours:
        table.loc[part, "speed-up"] = "{:.1f} ± {:.1f}".format(
            *ratio(peer_hours[part], hours[part])
        )
    for part in errors if variant != VARIANTS[0] else ():
        relative = ratio(errors[part], grid_errors[part])
        table.loc[part, "test MSE / grid's"] = "{:.4f} ± {:.4f}".format(*relative)
    return table.fillna("").rename_axis(None)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replicates", type=int, default=REPLICATES)
    parser.add_argument("--cells", type=Path, help="write every measurement to this CSV file")
    arguments = parser.parse_args()
    n_replicates = arguments.replicates
    if n_replicates < 2:
        parser.error("a sampling error needs at least two replicates")

    grid, records = Grid(), []
    streams = np.random.default_rng(arguments.seed).spawn(n_replicates)
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    warm_up(grid)
    with threadpool_limits(1):
        for number, rng in enumerate(streams, start=1):
            records += [row | {"replicate": number} for row in replicate(grid, rng)]
            used = sum(os.times()[:4])
            print(f"replicate {number} of {n_replicates}: {used:.0f} CPU s so far", file=sys.stderr)
    rows = pd.DataFrame(records).drop(columns="winner")
    rows["draws"] = rows.reducer.map(grid.draws)
    if arguments.cells:
        rows.to_csv(arguments.cells, index=False)

    n_lines, n_genes = grid.published.panel.matrix.shape
    print(
        f"Core-hours for {len(grid.trials):,} trials on {n_lines} lines and {n_genes:,} genes,\n"
        f"from {(rows.side == 'peer').sum()} cells in {n_replicates} replicates, "
        f"seed {arguments.seed}"
    )
    ray_hours = FIXED_SECONDS * len(grid.trials) / 3600
    for search, recipes in VARIANTS:
        print(f"\n{search} search, {recipes} recipes for the network and the autoencoder")
        print(compare(rows, (search, recipes), ray_hours).to_string())


if __name__ == "__main__":
    main()
