"""Refit settings on all known lines, as trials whose test lines are the new samples."""

import math
import threading
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from gridrun.arrays import Floats, Indices
from gridrun.data.panel import Panel
from gridrun.errors import CannotExist
from gridrun.evaluation.keys import derive_seed
from gridrun.evaluation.models import models_of
from gridrun.evaluation.reduction import feature_sets, reductions
from gridrun.evaluation.search import Search
from gridrun.evaluation.sharing import Fit, Group, Recipes, SharedFits
from gridrun.evaluation.splits import MIN_TEST_LINES, TEST, Splitter
from gridrun.evaluation.study import Study
from gridrun.prediction.settings import Setting


@dataclass(frozen=True)
class Refit:
    """One drug's model on all lines.

    Attributes
    ----------
    predicted : ndarray of shape (n_rows,)
    errors : ndarray of shape (n_measured_lines,)
        Each known line's absolute error under the model that was fitted without its fold.
    features : list of str
        What the learner got.
    """

    predicted: Floats
    errors: Floats
    features: list[str]

    def margin(self, level: float) -> float:
        """The conformal quantile of the errors: infinite when there are too few to have one."""
        rank = math.ceil(round((len(self.errors) + 1) * level, 9))
        return float(np.sort(self.errors)[rank - 1]) if rank <= len(self.errors) else math.inf


class _ThreadFits:
    """Shares fits between threads, and drops each group once its last reader is done."""

    def __init__(self, readers: Counter[Group]) -> None:
        self.readers, self.books = readers, threading.Lock()
        self.groups: dict[Group, tuple[dict[Hashable, Fit], dict[Hashable, threading.Lock]]] = {}

    def get(self, group: Group, recipes: Recipes) -> Mapping[Hashable, Fit]:
        with self.books:
            fits, locks = self.groups.setdefault(group, ({}, {}))
            locks.update({name: threading.Lock() for name in recipes if name not in locks})
        # First the fits that no other thread is busy with, and only then wait for the rest.
        for wait in (False, True):
            for name, recipe in recipes.items():
                if name not in fits and locks[name].acquire(blocking=wait):
                    try:
                        if name not in fits:
                            fits[name] = recipe()
                    finally:
                        locks[name].release()
        return fits

    def release(self, groups: Sequence[Group]) -> None:
        with self.books:
            self.readers.subtract(groups)
            for group in groups:
                if not self.readers[group]:
                    self.groups.pop(group, None)


def refit_all(
    settings: Sequence[Setting], panel: Panel, rows: Floats, n_folds: int, seed: int, cpus: int
) -> dict[str, Refit | CannotExist]:
    """Each drug's predictions for `rows`, which have the panel's columns, or why there are none."""
    study = Study(
        _extended(panel, rows),
        Splitter(),
        Search(),
        {setting.key.reducer: setting.reducer for setting in settings},
        {setting.key.learner: setting.learner for setting in settings},
    )
    order = np.random.default_rng(derive_seed("predict", seed)).permutation(len(panel.matrix))
    study = _dealt(study, order, n_folds, seed)
    shared = _ThreadFits(Counter(group for s in settings for group in study.groups(s.key)))
    # A study caches what it has worked out, which is not safe to share between threads.
    local = threading.local()

    def start() -> None:
        local.study = replace(study)
        # OpenMP's limit is each thread's own.
        threadpool_limits(1, "openmp")

    def refit(setting: Setting) -> Refit | CannotExist:
        measured = ~np.isnan(panel.response(setting.key.drug_id))[order]
        try:
            if len(set(np.flatnonzero(measured) % n_folds)) == n_folds:
                return _refit(local.study, setting, shared, len(rows))
            # So few lines that the common folds leave one empty.
            own = _dealt(study, order[np.argsort(~measured, kind="stable")], n_folds, seed)
            return _refit(own, setting, _ThreadFits(Counter()), len(rows))
        except CannotExist as reason:
            return reason
        finally:
            shared.release(study.groups(setting.key))

    # Readers of the same fits go together, so that few fits are alive at once.
    queue = sorted(settings, key=lambda s: (s.key.reducer, s.key.k or 0, s.key.learner))
    # One BLAS thread each: their number changes the last digits.
    with threadpool_limits(1), _threads(settings, cpus) as threads, warnings.catch_warnings():
        # The sweep has recorded these, in trials.warning.
        warnings.simplefilter("ignore", ConvergenceWarning)
        pool = ThreadPoolExecutor(threads, initializer=start)
        try:
            return dict(zip((s.key.drug_id for s in queue), pool.map(refit, queue), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _threads(settings: Sequence[Setting], cpus: int) -> Iterator[int]:
    """How many drugs to fit at once. Meanwhile torch, if it is needed, has one thread for each."""
    if not any(s.reducer.method.gpu or s.learner.method.gpu for s in settings):
        yield cpus
        return
    import torch

    earlier = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # Recording a CUDA graph forbids other threads to use the GPU.
        yield 1 if torch.cuda.is_available() else cpus
    finally:
        torch.set_num_threads(earlier)


def _extended(panel: Panel, rows: Floats) -> Panel:
    """The panel with `rows` as further lines."""
    padding = np.repeat(rows[:1], max(0, MIN_TEST_LINES - len(rows)), axis=0)
    n_new = len(rows) + len(padding)
    return replace(
        panel,
        cell_lines=[*panel.cell_lines, *(f"new {number}" for number in range(n_new))],
        matrix=np.vstack([panel.matrix, rows, padding]),
        # A trial predicts only test lines that have a response, and no fit ever reads one.
        responses=np.pad(panel.responses, ((0, 0), (0, n_new))),
        line_details={name: [*own, *[None] * n_new] for name, own in panel.line_details.items()},
    )


def _dealt(study: Study, order: Indices, n_folds: int, seed: int) -> Study:
    """With the known lines dealt into folds in this order, and all others as test lines."""
    parts = np.full(len(study.panel.matrix), TEST)
    parts[order] = np.arange(len(order)) % n_folds + 1
    return replace(study, splitter=Splitter(seed=seed, given=parts.tolist()))


def _refit(study: Study, setting: Setting, shared: SharedFits, n_rows: int) -> Refit:
    key, method = setting.key, setting.learner.method
    offered = feature_sets(study, key, reductions(study, key, shared)[0])
    # A cut-off that now leaves some fold empty gives way to the strictest that does not.
    features = next((f for f in offered if f.setting.items() <= setting.params.items()), offered[0])
    params = {
        method.aliases.get(name, name): value
        for name, value in setting.params.items()
        if name not in features.setting
    }
    models = models_of(study, key, features, 0, shared)
    scorer = models.scorer()
    candidate = params | ({method.path: (params[method.path],)} if method.path else {})
    [held_out] = scorer.predict([candidate], scorer.stages - 1)
    observed = study.screen(key.drug_id, key.repeat).cross_validation.observed
    predicted, errors = models.final(params).predicted, np.abs(held_out.predictions[0] - observed)
    if not np.isfinite(predicted).all() or not np.isfinite(errors).all():
        raise CannotExist(f"{key.learner} predicted a value that is not finite")
    return Refit(predicted[:n_rows], errors, features.names())
