"""Expand an experiment into trials, and find those that cannot exist before any work starts."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any, get_args

import numpy as np

from gridrun.data.ids import normalise_id
from gridrun.data.panel import Panel
from gridrun.data.tissues import SET_TISSUES
from gridrun.errors import CannotExist, InputError, name_some, suggest
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.search import Metric, Search
from gridrun.evaluation.splits import Splitter
from gridrun.evaluation.study import Study, check_depth
from gridrun.experiment.notes import notes_on
from gridrun.experiment.schema import Block, DrugFilter, Experiment, SplitSettings

MAX_TRIALS = 5_000_000
MAX_CANDIDATES = 1_000_000


@dataclass(frozen=True)
class Plan:
    """The grid, in the order in which it runs.

    Attributes
    ----------
    models : dict
        The trials that can exist, each with the most models that it will fit.
    skipped : dict
        The others, each with the reason.
    """

    experiment: Experiment
    study: Study
    models: dict[TrialKey, int]
    skipped: dict[TrialKey, str]

    @property
    def keys(self) -> list[TrialKey]:
        return [*self.models, *self.skipped]

    @cached_property
    def notes(self) -> list[str]:
        """The notes of the panel and the split, then what the reducers say."""
        return notes_on(self)

    @cached_property
    def passed_on(self) -> dict[tuple[str, str], tuple[str, ...]]:
        """The further types in each pair of a reducer and a learner that takes them."""
        reducers, learners = self.study.reducers, self.study.learners
        return {
            (reducer, learner): reducers[reducer].passed_on(learners[learner])
            for reducer, learner in dict.fromkeys((key.reducer, key.learner) for key in self.keys)
            if learners[learner].method.all_types
        }

    @property
    def inputs_used(self) -> list[str]:
        """The names, among the panel's hashes, of the inputs that shape a result."""
        panel, needs = self.study.panel, [r.method.needs for r in self.study.reducers.values()]
        read = {
            "split",
            "thresholds",
            "segments",
            *(name for each in needs for name in each.inputs),
        }
        # What is known of a drug may come from any annotation at hand.
        unread = set() if any(each.drug for each in needs) else panel.annotations.keys() - read
        # `settings` holds each list that is in use, so that others may be added.
        return [name for name in panel.hashes if name not in {*unread, "gene_lists"}]

    @property
    def settings(self) -> dict[str, Any]:
        """What every trial of a run folder must agree on, besides the content of the inputs."""
        panel = self.study.panel
        settings = {
            "data.measure": panel.measure,
            # Unlike other annotations, these change the scores of every trial.
            "the use of data.external_response": bool(panel.external),
            "the use of data.thresholds": "thresholds" in panel.annotations,
        }
        for label, reducer in self.study.reducers.items():
            settings[f"what {label} works on"] = list(reducer.types)
            if fingerprint := reducer.fingerprint(self.study.knowledge[label]):
                settings[f"the list of {label}"] = fingerprint
        for (label, learner), types in self.passed_on.items():
            settings[f"what else {label} gives {learner}"] = list(types)
        return self.experiment.fixed_settings() | settings


def make_plan(experiment: Experiment, panel: Panel) -> Plan:
    """Raises `InputError` for whatever would keep the whole grid or a whole method from running."""
    at_hand = set(panel.feature_types)
    study = Study(
        panel,
        _splitter(experiment.split, panel),
        Search(**experiment.search.model_dump()),
        {label: entry.choice(at_hand) for label, entry in experiment.reducers.items()},
        {label: entry.choice() for label, entry in experiment.learners.items()},
    )
    _check_methods(study)
    forecast = _Forecast(study)
    models, skipped = {}, {}
    for key in _expand(experiment, panel):
        try:
            models[key] = forecast.models(key)
        except CannotExist as reason:
            skipped[key] = str(reason)
    return Plan(experiment, study, models, skipped)


def _splitter(split: SplitSettings, panel: Panel) -> Splitter:
    tissues = panel.tissue_names
    if split.by == "tissue" and not tissues:
        raise InputError(f"split.by: tissue needs the tissue of each line: {SET_TISSUES}.")
    if split.by == "tissue" and len(tissues) <= split.folds:
        fewer = f"Set split.folds to {len(tissues) - 1}, or split" if len(tissues) > 2 else "Split"
        raise InputError(
            f"split.by: tissue needs {split.folds + 1} tissues, one to test and one for each fold, "
            f"but the run has {len(tissues)} ({name_some(tissues)}). {fewer} by cell_line."
        )
    return Splitter(
        **split.model_dump(exclude={"by", "repeats", "file"}),
        given=panel.annotations.get("split"),
        tissues=panel.tissue_codes if split.by == "tissue" else None,
    )


def _check_methods(study: Study) -> None:
    for label, reducer in study.reducers.items():
        for needed in reducer.method.needs.inputs:
            if needed not in study.panel.annotations:
                raise InputError(f"The reducer {label} needs an input file: set data.{needed}.")
        try:
            reducer.fingerprint(study.knowledge[label])
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
    for label, learner in study.learners.items():
        if learner.method.shared_only and study.splitter.per_drug:
            raise InputError(
                f"{label} fits one model for all drugs, so they must share one split: "
                "set split.per_drug to false."
            )


def _check_pairs(block: Block) -> None:
    for reducer, learner in product(block.reducers, block.learners):
        needs = reducer.method.needs
        if learner.method.shared_only and (needs.response or needs.drug):
            raise InputError(
                f"{learner.label} fits one model for all drugs, but {reducer.label} picks features "
                "for each drug. Put them in separate blocks of the grid."
            )


def _expand(experiment: Experiment, panel: Panel) -> list[TrialKey]:
    """Drug by drug and reducer by reducer, so that a shared fit is soon done with."""
    blocks = [(block, select_drugs(block.drugs, panel)) for block in experiment.grid]
    size = experiment.split.repeats * sum(
        len(drugs) * len(block.k_of(reducer)) * len(block.learners)
        for block, drugs in blocks
        for reducer in block.reducers
    )
    if size > MAX_TRIALS:
        raise InputError(f"The grid has {size:,} trials; the limit is {MAX_TRIALS:,}.")
    cells: dict[str, dict[str, dict[tuple[int | None, str], None]]] = {}
    for block, drugs in blocks:
        _check_pairs(block)
        learners = [learner.label for learner in block.learners]
        for reducer in block.reducers:
            settings = dict.fromkeys(product(block.k_of(reducer), learners))
            for drug_id in drugs:
                cells.setdefault(drug_id, {}).setdefault(reducer.label, {}).update(settings)
    return [
        TrialKey(drug_id, reducer, k, learner, repeat)
        for repeat in range(experiment.split.repeats)
        for drug_id, reducers in cells.items()
        for reducer, settings in reducers.items()
        for k, learner in settings
    ]


def select_drugs(
    wanted: DrugFilter | list[str], panel: Panel, key: str = "grid.drugs"
) -> list[str]:
    """An id selects its drug, and a name every drug that has it, in any letter case."""
    if isinstance(wanted, DrugFilter):
        counts = (~np.isnan(panel.responses)).sum(axis=1)
        if counts.max() < wanted.min_lines:
            raise InputError(
                f"{key}: no drug has {wanted.min_lines} lines; the most is {counts.max()}."
            )
        largest = np.argsort(-counts, kind="stable")[: wanted.top]
        return [panel.drug_ids[i] for i in sorted(largest) if counts[i] >= wanted.min_lines]
    by_name: dict[str, list[str]] = {}
    for drug_id, name in zip(panel.drug_ids, panel.drug_names, strict=True):
        by_name.setdefault(normalise_id(name).casefold(), []).append(drug_id)
    selected = []
    for drug in wanted:
        found = [drug] if drug in panel.drug_index else by_name.get(drug.casefold())
        if not found:
            hint = suggest(drug, [*panel.drug_ids, *panel.drug_names])
            raise InputError(f"{key}: the response file has no drug {drug!r}.{hint}")
        selected += found
    return list(dict.fromkeys(selected))


class _Forecast:
    """Applies a trial's own checks to the shapes alone, each once for the trials that share it."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._unfitted = cache(study.reducer)
        self._shape = cache(self._shape_of)
        self._candidates: dict[tuple[str, int], int] = {}

    def models(self, key: TrialKey) -> int:
        n_folds = self.study.screen(key.drug_id, key.repeat).split.n_folds
        needs = self.study.reducers[key.reducer].method.needs
        depth, draws, n_cuts = self._shape(key._replace(k=key.k if needs.k else None, learner=""))
        check_depth(key, depth)
        n_features = key.k or depth
        if (key.learner, n_features) not in self._candidates:
            self._candidates[key.learner, n_features] = self._count(key, n_features)
        candidates = self._candidates[key.learner, n_features] * (1 if key.k else n_cuts)
        return draws * (candidates * n_folds + min(candidates, len(get_args(Metric))))

    def _shape_of(self, key: TrialKey) -> tuple[int, int, int]:
        """The reducer's greatest depth, its draws, and how many sets it offers for `all`."""
        needs = self.study.reducers[key.reducer].method.needs
        # None of these depends on the seed, so one instance serves many keys.
        reducer = self._unfitted(key._replace(drug_id=key.drug_id if needs.drug else "", repeat=0))
        split = self.study.reducer_split(key)
        n_samples = min(len(split.fitting(held)) for held in split.rounds)
        depth = reducer.depth(n_samples, len(self.study.columns[key.reducer]))
        return depth, reducer.draws, reducer.n_cuts() or 1

    def _count(self, key: TrialKey, n_features: int) -> int:
        search, space = self.study.searching(key, n_features)
        size = math.prod(search.count(space, self.study.learners[key.learner].method.path))
        if size > MAX_CANDIDATES:
            raise InputError(
                f"{key.learner} has {size:,} hyperparameter combinations; the limit is "
                f"{MAX_CANDIDATES:,}. List fewer values, or use search.method: tpe."
            )
        return size
