"""From a run folder and new samples' files to predictions with intervals."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from joblib import cpu_count

from gridrun.arrays import Floats, Indices
from gridrun.data.findings import count
from gridrun.data.lines import line_ids
from gridrun.data.panel import Panel
from gridrun.data.spec import DataSpec
from gridrun.errors import CannotExist, InputError, name_some, suggest, user_path
from gridrun.experiment import Experiment, parse_experiment
from gridrun.experiment.methods import FEATURE_KEYS
from gridrun.options import check_cpus
from gridrun.prediction.gaps import IfMissing, find_gaps, judge_gaps
from gridrun.prediction.refit import Refit, refit_all
from gridrun.prediction.samples import read_samples
from gridrun.prediction.scale import Harmonise, on_scale
from gridrun.prediction.settings import Setting, choose_settings, options_of
from gridrun.store.inputs import stored_panel
from gridrun.store.location import Location
from gridrun.store.results import Results

File = str | Path

# The keys of an experiment that say how a file is read.
READING_KEYS = ("data.genes", "data.decimal_comma", "data.columns")


def predict(
    folder: str | Location | Results,
    expression: File,
    *,
    drugs: Sequence[str | int] | str | int = (),
    level: float = 0.9,
    mutations: File | None = None,
    copy_number: File | None = None,
    tissues: File | None = None,
    harmonise: Harmonise | None = None,
    if_missing: IfMissing = "refuse",
    overrides: Sequence[str] = (),
    cpus: int | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Refit each drug's best setting on all of a run's lines, and predict new samples.

    Parameters
    ----------
    folder : path or Results
        The run folder, finished or not. This runs the code of its plug-ins.
    expression, mutations, copy_number, tissues : path
        The samples' files, in any form that an experiment's may have. A setting that needs a file
        which is not given is passed over.
    drugs : sequence
        Ids or names; by default every drug with a finished trial.
    level : float
        The share of samples that the intervals should cover.
    harmonise : {"sample", "cohort", "off"}, optional
        How to treat expression on another scale, which is refused by default.
    if_missing : {"refuse", "skip", "fill"}
        What to do where a sample lacks too much of what a drug's model uses: raise, leave the
        prediction empty, or predict all the same.
    overrides : sequence of str
        How to read the files, such as `"data.genes=ids.csv"`; by default as the run's were read.
    cpus : int, optional
        The most drugs to fit at once; by default one for each CPU.
    quiet : bool
        Do not print the notes.

    Returns
    -------
    DataFrame
        cell_line, drug_id, drug, predicted, lower and upper, for each sample and drug. Its `attrs`
        hold the `notes`, and the `settings` that were used, by drug id.

    Raises
    ------
    InputError
        When the folder, the files or an option will not do.
    """
    _check_options(level, harmonise, if_missing, cpus)
    results = folder if isinstance(folder, Results) else Results(folder)
    source = f"the experiment of {results.folder}"
    experiment = parse_experiment(results.manifest.experiment, source=source)
    panel, notes = stored_panel(results.folder), list[str]()
    files = dict(zip(FEATURE_KEYS, (expression, mutations, copy_number, tissues), strict=True))
    wanted = [drugs] if isinstance(drugs, str | int | np.integer) else list(drugs)
    given = [kind for kind, file in files.items() if file is not None]
    settings = choose_settings(results, experiment, panel, wanted, given, notes)

    used = {kind for setting in settings for kind in setting.types}
    paths = {kind: user_path(str(files[kind])) for kind in given if kind in {"expression", *used}}
    if unused := [kind for kind in given if kind not in paths]:
        notes.append(f"No chosen setting uses {options_of(unused)}.")
    if experiment.data.keep_tissues:
        notes.append(f"The models know only these tissues: {name_some(panel.tissue_names)}.")
    samples = read_samples(paths, _reading(experiment, overrides), panel, notes)
    gaps = find_gaps(samples, panel, used, notes)
    # No model reads the feature types that stay zero here.
    matrix = np.nan_to_num(samples.matrix)
    if "expression" in used:
        genes = np.setdiff1d(panel.columns("expression"), gaps.absent)
        matrix[:, genes] = on_scale(
            _columns(panel.matrix, genes),
            _columns(samples.matrix, genes),
            samples.ids,
            harmonise,
            notes,
        )

    n_folds = max(panel.annotations.get("split") or [experiment.split.folds])
    seed, threads = experiment.split.seed, cpus or cpu_count()
    outcomes = refit_all(settings, panel, gaps.rows(matrix), n_folds, seed, threads)
    refits = _usable(outcomes, settings, notes)
    predicted = judge_gaps(refits, gaps, samples, panel, if_missing, notes)
    if seen := sorted(set(line_ids(samples.ids)).intersection(panel.cell_lines)):
        notes.append(
            f"The models were fitted on lines with the ids of {count(len(seen), 'sample')} "
            f"({name_some(seen, 3)}), so those predictions look better than a new sample's would."
        )
    frame = _frame(samples.ids, panel, predicted, _margins(refits, level, notes))
    frame.attrs = {"notes": notes, "settings": {s.key.drug_id: _described(s) for s in settings}}
    for note in () if quiet else notes:
        print(note, file=sys.stderr)
    return frame


def _check_options(level: float, harmonise: Any, if_missing: Any, cpus: int | None) -> None:
    if not 0 < level < 1:
        raise InputError(f"--level is {level}, but should be between 0 and 1, such as 0.9.")
    check_cpus(cpus)
    for option, value, choices in (
        ("--harmonise", "off" if harmonise is None else harmonise, get_args(Harmonise)),
        ("--if-missing", if_missing, get_args(IfMissing)),
    ):
        if value not in choices:
            raise InputError(f"{option} cannot be {value!r}.{suggest(value, choices)}")


def _columns(matrix: Floats, ascending: Indices) -> Floats:
    """A view where they lie side by side, as a run's genes do unless the samples lack some."""
    if len(ascending) and ascending[-1] - ascending[0] + 1 == len(ascending):
        return matrix[:, ascending[0] : ascending[-1] + 1]
    return matrix.take(ascending, axis=1)


def _reading(experiment: Experiment, overrides: Sequence[str]) -> DataSpec:
    for override in overrides:
        if not override.strip().startswith(READING_KEYS):
            raise InputError(
                f"--set {override}: a prediction can change only {', '.join(READING_KEYS)}."
            )
    return parse_experiment(experiment.model_dump(mode="json"), overrides, source="--set").data


def _usable(
    outcomes: Mapping[str, Refit | CannotExist], settings: Sequence[Setting], notes: list[str]
) -> dict[str, Refit]:
    refits, failures = {}, []
    for drug_id in (setting.key.drug_id for setting in settings):
        if isinstance(outcome := outcomes[drug_id], Refit):
            refits[drug_id] = outcome
        else:
            failures.append(f"Cannot refit drug {drug_id}: {outcome}.")
    if not refits:
        raise InputError(failures[0])
    notes += failures
    return refits


def _margins(refits: Mapping[str, Refit], level: float, notes: list[str]) -> Floats:
    margins = np.array([refit.margin(level) for refit in refits.values()])
    if len(few := np.array(list(refits))[np.isinf(margins)]):
        notes.append(
            f"Too few lines to bound an interval at level {level:g} for "
            f"{count(len(few), 'drug')} ({name_some(few)}). Lower --level."
        )
    return margins


def _frame(
    ids: Sequence[str], panel: Panel, predicted: Mapping[str, Floats], margins: Floats
) -> pd.DataFrame:
    values = np.column_stack(list(predicted.values()))
    names = [panel.drug_names[panel.drug_index[drug_id]] for drug_id in predicted]
    return pd.DataFrame(
        {
            "cell_line": [sample for sample in ids for _ in predicted],
            "drug_id": list(predicted) * len(ids),
            "drug": names * len(ids),
            "predicted": values.ravel(),
            "lower": (values - margins).ravel(),
            "upper": (values + margins).ravel(),
        }
    )


def _described(setting: Setting) -> dict[str, Any]:
    key = setting.key
    return {"reducer": key.reducer, "k": key.k, "learner": key.learner, "params": setting.params}
