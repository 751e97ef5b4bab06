"""Resumable sweeps over feature reducers and learners for drug-response prediction."""

import pkgutil
from typing import TYPE_CHECKING, Any

from gridrun.errors import InputError, SweepError

if TYPE_CHECKING:
    from gridrun.experiment import Experiment, read_experiment
    from gridrun.prediction import predict
    from gridrun.report.html import write_report
    from gridrun.store.results import Results, load
    from gridrun.sweep.api import dry_run, resume, run
    from gridrun.sweep.cluster.remote import RemoteRun, pull, submit
    from gridrun.sweep.demo import demo

__all__ = [
    "Experiment", "InputError", "RemoteRun", "Results", "SweepError", "demo", "dry_run", "load",
    "predict", "pull", "read_experiment", "resume", "run", "submit", "write_report",
]  # fmt: skip

# Imported on first use, so that reading results loads neither Ray nor scikit-learn.
_MODULES = {
    "gridrun.experiment": ("Experiment", "read_experiment"),
    "gridrun.prediction": ("predict",),
    "gridrun.report.html": ("write_report",),
    "gridrun.store.results": ("Results", "load"),
    "gridrun.sweep.api": ("dry_run", "resume", "run"),
    "gridrun.sweep.cluster.remote": ("RemoteRun", "pull", "submit"),
    "gridrun.sweep.demo": ("demo",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return pkgutil.resolve_name(f"{module}:{name}")
    raise AttributeError(f"module 'gridrun' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
