"""Run, resume and preview a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from gridrun.data.findings import count
from gridrun.data.loading import load_panel
from gridrun.data.panel import Panel
from gridrun.errors import InputError, SweepError, reason_of, resume_command
from gridrun.experiment import Experiment, parse_experiment, read_experiment
from gridrun.experiment.plan import Plan, make_plan
from gridrun.options import check_cpus
from gridrun.store import manifest as manifests
from gridrun.store.inputs import save_panel, stored_panel
from gridrun.store.location import Location, locate
from gridrun.store.lock import Confirm, check_usable, sole_writer
from gridrun.store.manifest import Manifest
from gridrun.store.results import Results
from gridrun.store.tables import SKIPPED
from gridrun.store.writer import Writer
from gridrun.sweep.description import describe_plan, key_columns
from gridrun.sweep.progress import Progress

Source = str | Path | Experiment | Mapping[str, Any]
# Workers beyond the machine's CPUs gain nothing, and each takes memory.
SPARE_WORKERS = 16


def run(
    experiment: Source,
    out: str | Location | None = None,
    *,
    overrides: Sequence[str] = (),
    cpus: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Results:
    """Run the trials of an experiment that its run folder does not hold yet.

    Parameters
    ----------
    experiment : path, Experiment or dict
        An experiment file, or its content. A dict's paths are relative to the current directory.
    out : path, optional
        The run folder, or `s3://BUCKET/FOLDER`; by default `runs/` and the file's name.
    overrides : sequence of str
        Changes to the experiment, each as `KEY=VALUE`, such as `"split.seed=1"`.
    cpus : int, optional
        The most trials to run at once; by default one for each CPU.
    address : str, optional
        A Ray cluster's `HOST:PORT`, or `"auto"`. By default, a private Ray on this machine.
    quiet : bool
        Show no progress or messages.

    Raises
    ------
    InputError
        Before any work starts, when the experiment, its data or the folder will not do.
    SweepError
        When results cannot be saved. Trials that fail raise nothing: see `failures`.
    """
    _check_cpus(cpus, address)
    progress, folder = Progress(quiet), run_folder(experiment, out)
    return _start(prepare(experiment, overrides, progress, folder), folder, progress, address, cpus)


def run_prepared(
    experiment: Experiment,
    panel: Panel,
    out: str | Location,
    *,
    cpus: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Results:
    """Like `run`, for inputs that another machine has read."""
    _check_cpus(cpus, address)
    return _start(make_plan(experiment, panel), locate(out), Progress(quiet), address, cpus)


def resume(
    folder: str | Location,
    *,
    cpus: int | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Results:
    """Run what is missing from a run folder, failed trials included. See `run` for the options."""
    _check_cpus(cpus, address)
    progress, folder = Progress(quiet), locate(folder)
    Manifest.read(folder)
    with sole_writer(folder, progress.say) as confirm, _saving(folder):
        source = str(folder / manifests.FILE)
        experiment = parse_experiment(Manifest.read(folder).experiment, source=source)
        plan = make_plan(experiment, stored_panel(folder))
        _complete(plan, _manifest(plan, folder), folder, confirm, progress, address, cpus)
    return Results(folder)


def dry_run(
    experiment: Source,
    out: str | Location | None = None,
    *,
    overrides: Sequence[str] = (),
    timed: bool = True,
    quiet: bool = False,
) -> pd.DataFrame:
    """Check an experiment as `run` would, and write nothing.

    Returns a row for each trial: its key, the most `models` that it will fit, the reason why it
    is `skipped` if it cannot exist, and whether the run folder has it `finished` already. With
    `timed`, a few trials run here, and `seconds` is the CPU time expected for each that is left.
    """
    progress, folder = Progress(quiet), run_folder(experiment, out)
    plan = prepare(experiment, overrides, progress, folder)
    trials = pd.DataFrame(key_columns(plan.keys)).astype({"k": "Int64"})
    trials["models"] = [plan.models.get(key, 0) for key in plan.keys]
    trials["skipped"] = [plan.skipped.get(key) for key in plan.keys]
    exists = (folder / manifests.FILE).exists()
    finished = Results(folder).query("SELECT trial_id FROM trials").trial_id if exists else []
    trials["finished"] = trials.trial_id.isin(finished)
    if timed:
        # Only now, because Numba is slow to import.
        from gridrun.evaluation.timing import estimate_seconds

        done = set(finished)
        if left := {key: n for key, n in plan.models.items() if key.trial_id not in done}:
            progress.say("Timing a few trials, which --no-timing leaves out. Nothing is saved.")
        seconds = estimate_seconds(plan.study, left)
        trials["seconds"] = [seconds.get(key, 0.0) for key in plan.keys]
    return trials


def run_folder(experiment: Source, out: str | Location | None) -> Location:
    if out is None:
        if not isinstance(experiment, str | Path):
            raise InputError("Give `out`, the run folder, for an experiment that is not a file.")
        return Path("runs", Path(experiment).stem)
    return locate(out)


def _check_cpus(cpus: int | None, address: str | None) -> None:
    check_cpus(cpus)
    here = cpu_count()
    if cpus and address is None and cpus > here + SPARE_WORKERS:
        raise InputError(f"--cpus is {cpus}, but only {here} can be used here.")


def prepare(
    source: Source, overrides: Sequence[str], progress: Progress, folder: Location | None = None
) -> Plan:
    """Read and check an experiment and its inputs, and that they suit `folder` if it is given."""
    if isinstance(source, str | Path):
        experiment = read_experiment(source, overrides)
    else:
        content = source.model_dump(mode="json") if isinstance(source, Experiment) else source
        experiment = parse_experiment(content, overrides)
    if folder:
        check_usable(folder)
    plan = make_plan(experiment, load_panel(experiment.data, experiment.split.file))
    if folder and (folder / manifests.FILE).exists():
        # Refuse before the notes are shown. `run` checks again once it holds the lock.
        _manifest(plan, folder)
    for note in plan.notes:
        progress.say(note)
    return plan


def _start(
    plan: Plan, folder: Location, progress: Progress, address: str | None, cpus: int | None
) -> Results:
    with sole_writer(folder, progress.say) as confirm, _saving(folder):
        manifest = _manifest(plan, folder)
        save_panel(folder, plan.study.panel)
        _complete(plan, manifest, folder, confirm, progress, address, cpus)
    return Results(folder)


def _manifest(plan: Plan, folder: Location) -> Manifest:
    """Raises `InputError` when the folder holds trials that the plan's cannot stand beside."""
    panel, experiment = plan.study.panel, plan.experiment
    manifest = Manifest(
        experiment.model_dump(mode="json"),
        plan.settings,
        panel.hashes,
        plan.inputs_used,
        plan.notes,
    )
    if (folder / manifests.FILE).exists():
        return manifest.following(Manifest.read(folder), folder)
    return manifest


@contextmanager
def _saving(folder: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        started = True
        with suppress(OSError):
            started = (folder / manifests.FILE).exists()
        remedy = f"go on with: {resume_command(folder)}" if started else "run it again."
        raise SweepError(
            f"Cannot save to {folder}: {reason_of(error)}. "
            f"What was saved is intact. Mend that, and {remedy}"
        ) from error


def _complete(
    plan: Plan,
    manifest: Manifest,
    folder: Location,
    confirm: Confirm,
    progress: Progress,
    address: str | None,
    cpus: int | None,
) -> None:
    describe_plan(folder, plan)
    manifest.write(folder)
    if manifest.earlier_packages:
        earlier = manifest.earlier_packages[-1]
        changed = (f"{p} {v}" for p, v in earlier.items() if v != manifest.packages.get(p))
        progress.say(
            f"Earlier trials ran with other versions ({', '.join(changed)}). Results may differ."
        )
    with closing(Writer(folder, confirm, progress.say)) as writer:
        _run_missing(plan, writer, progress, address, cpus)


def _run_missing(
    plan: Plan, writer: Writer, progress: Progress, address: str | None, cpus: int | None
) -> None:
    for path in writer.damaged:
        progress.say(f"{path} is damaged: its part was set aside, and its trials will run again.")
    for key, reason in plan.skipped.items():
        if key.trial_id not in writer.settled:
            writer.add_failure(key.columns(), SKIPPED, reason)
    writer.flush()
    keys = [key for key in plan.models if key.trial_id not in writer.settled]
    done = len(plan.models) - len(keys)
    progress.say(
        f"{count(len(keys), 'trial')} to run in {writer.folder}"
        + (f", {done:,} done before" if done else "")
        + (f", {len(plan.skipped):,} cannot exist." if plan.skipped else ".")
    )
    if keys:
        # Only now, because Ray is slow to import.
        from gridrun.sweep.driver import run_trials

        with progress.counting(done, len(plan.models)):
            run_trials(plan.study, keys, writer, progress, address, cpus)
    writer.finish()
