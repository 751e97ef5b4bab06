"""Where the time went. Times are by the clock, so they include waiting for a busy CPU."""

import pandas as pd

from gridrun.analysis.run import Run, require


def learner_times(trials: pd.DataFrame) -> pd.DataFrame:
    """Median seconds for each learner and k: `per_model` and `per_trial` (Eckhart 5A, 5B).

    One fit often scores many models, as along a lambda path; `per_model` spreads its time on them.
    """
    timed = require(trials, "a finished trial").assign(per_model=trials.seconds / trials.n_models)
    table = timed.groupby(["learner", "k"], dropna=False).agg(
        per_model=("per_model", "median"),
        per_trial=("seconds", "median"),
        total=("seconds", "sum"),
        n_trials=("seconds", "size"),
    )
    return table.reset_index()


def reducer_times(run: Run) -> pd.DataFrame:
    """Each reducer's fits: how many, and their median and total seconds."""
    table = run.query(
        """
        SELECT reducer, count(*) AS n_fits, median(seconds) AS per_fit, sum(seconds) AS total
        FROM reductions AS fit WHERE EXISTS (
            FROM chosen WHERE chosen.reducer = fit.reducer AND chosen.repeat = fit.repeat
                AND (fit.drug_id IS NULL OR chosen.drug_id = fit.drug_id)
        )
        GROUP BY ALL ORDER BY total DESC
        """,
        chosen=require(run.trials, "a finished trial")[
            ["drug_id", "reducer", "repeat"]
        ].drop_duplicates(),
    )
    return require(table, "a finished trial")
