"""What a dry run prints."""

import math
from typing import TYPE_CHECKING

from gridrun.cli.output import SHOWN_ROWS, show
from gridrun.data.findings import count
from gridrun.errors import name_some

if TYPE_CHECKING:
    import pandas as pd


def show_plan(trials: "pd.DataFrame") -> None:
    possible, skipped = trials[trials.skipped.isna()], trials.dropna(subset="skipped")
    print(
        f"{count(len(trials), 'trial')} on {count(trials.drug_id.nunique(), 'drug')}: "
        f"{(~possible.finished).sum():,} to run, {possible.finished.sum():,} done before, "
        f"{len(skipped):,} cannot exist. "
        f"Those to run fit up to {possible.models[~possible.finished].sum():,} models.\n"
    )
    pairs = possible.groupby(["reducer", "learner"], sort=False)
    work = pairs.models.agg(trials="size", models="sum")
    if "seconds" in trials:
        work["CPU time"] = pairs.seconds.sum(skipna=False).map(_duration)
    show([*work.index.names, *work], work.reset_index().to_numpy().tolist())
    if "seconds" in trials and (seconds := trials.seconds.sum()):
        from joblib import cpu_count

        cpus = cpu_count()
        print(
            f"\nExpect about {_two_digits(seconds / 3600)} core-hours, or "
            f"{_duration(seconds / cpus)} on this machine's {count(cpus, 'CPU')}, once Ray has "
            "started and the kernels are compiled."
        )
    if len(skipped):
        _show_skipped(skipped)


def _show_skipped(skipped: "pd.DataFrame") -> None:
    print("\nCannot exist:")
    rows = [
        (
            len(group),
            name_some(group.drug_id.unique(), 3),
            name_some(group.k.astype(object).fillna("all").unique(), 3),
            reason,
        )
        for reason, group in skipped.groupby("skipped", sort=False)
    ]
    show(("trials", "drugs", "k", "reason"), sorted(rows, reverse=True)[:SHOWN_ROWS])
    if len(rows) > SHOWN_ROWS:
        print(f"... and {len(rows) - SHOWN_ROWS:,} more reasons.")


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "failed when timed"
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{_two_digits(seconds / size)} {unit}"


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
