"""Choose the setting that predicts each drug."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from gridrun.data.findings import count
from gridrun.data.ids import normalise_id
from gridrun.data.panel import Panel
from gridrun.errors import InputError, name_some, resume_command
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import LearnerChoice, ReducerChoice
from gridrun.experiment import Experiment
from gridrun.experiment.methods import FEATURE_KEYS, LearnerEntry, ReducerEntry
from gridrun.experiment.plan import select_drugs
from gridrun.learners.space import Params
from gridrun.store.results import Results

# A mean over fewer repeats is over other splits, and so cannot be compared.
RANKED = """
    SELECT drug_id, reducer, k, learner, list(params ORDER BY repeat)
    FROM trials GROUP BY drug_id, reducer, k, learner
    QUALIFY count(*) = max(count(*)) OVER (PARTITION BY drug_id)
    ORDER BY drug_id, avg(cv_mse ORDER BY repeat), avg(n_features), min(trial_id)
"""


@dataclass(frozen=True)
class Setting:
    """A drug's model. `params` are as the tables show them, a reducer's cut-off included."""

    key: TrialKey
    reducer: ReducerChoice
    learner: LearnerChoice
    params: Params

    @property
    def types(self) -> tuple[str, ...]:
        return self.reducer.types + self.reducer.passed_on(self.learner)


class _Methods:
    """The method behind each label. The tables may hold labels of earlier experiments too."""

    def __init__(self, results: Results, experiment: Experiment, panel: Panel) -> None:
        self.experiment, self.panel = experiment, panel
        self.definitions = results.manifest.settings
        self.reducer, self.learner = cache(self._reducer), cache(self._learner)

    def _reducer(self, label: str) -> ReducerChoice | None:
        entry = self.experiment.reducers.get(label) or self._earlier(ReducerEntry, label)
        types = self.definitions[f"what {label} works on"]
        at_hand = {*self.panel.feature_types, *self.panel.annotations}
        if entry is None or not at_hand.issuperset([*types, *entry.method.needs.inputs]):
            return None
        choice = replace(entry.choice(at_hand), types=tuple(types))
        # A later experiment may have dropped a gene list, or put another in its place.
        with suppress(InputError):
            fingerprint = choice.fingerprint(choice.knowledge(self.panel))
            if fingerprint == self.definitions.get(f"the list of {label}"):
                return choice
        return None

    def _learner(self, label: str) -> LearnerChoice | None:
        entry = self.experiment.learners.get(label) or self._earlier(LearnerEntry, label)
        return entry.choice() if entry else None

    def _earlier(self, kind: Any, label: str) -> Any:
        others = [*self.experiment.reducers.values(), *self.experiment.learners.values()]
        return kind.recall(label, self.definitions[f"the {kind.kind} {label}"], others)


def choose_settings(
    results: Results,
    experiment: Experiment,
    panel: Panel,
    drugs: Sequence[str | int],
    given: Collection[str],
    notes: list[str],
) -> list[Setting]:
    """For each drug, in the panel's order, the best setting that the `given` types allow."""
    ranked: dict[str, list[Any]] = {}
    for drug_id, *row in results.rows(RANKED)[1]:
        ranked.setdefault(drug_id, []).append(row)
    methods, chosen = _Methods(results, experiment, panel), []
    lacking, lost, forgone, displaced = set[str](), set[str](), set[str](), []
    wanted = _wanted(results, panel, drugs, ranked.keys(), notes)
    for drug_id in wanted:
        for reducer_label, k, learner_label, params in ranked[drug_id]:
            reducer, learner = methods.reducer(reducer_label), methods.learner(learner_label)
            if reducer is None or learner is None:
                lost.add(learner_label if reducer else reducer_label)
            elif absent := set(reducer.types) - set(given):
                lacking |= absent
            else:
                forgone |= set(reducer.passed_on(learner)) - set(given)
                spare = tuple(kind for kind in reducer.spare_types if kind in given)
                reducer = replace(reducer, spare_types=spare)
                key = TrialKey(drug_id, reducer_label, k, learner_label, 0)
                commonest = Counter(params).most_common(1)[0][0]
                chosen.append(Setting(key, reducer, learner, json.loads(commonest)))
                break
            displaced.append(drug_id)
    _explain(wanted, chosen, list(dict.fromkeys(displaced)), lacking, lost, notes)
    if forgone:
        notes.append(f"Refitting without some of the run's data types: give {options_of(forgone)}.")
    return chosen


def _wanted(
    results: Results,
    panel: Panel,
    drugs: Sequence[str | int],
    finished: Collection[str],
    notes: list[str],
) -> list[str]:
    status = results.status()
    go_on = f" Go on with: {resume_command(results.folder)}"
    if not finished:
        raise InputError(
            f"{results.folder} has no finished trial.{go_on if status.remaining else ''}"
        )
    if status.remaining or status.failed:
        notes.append(
            f"{status.remaining + status.failed:,} of the run's trials have failed or not run "
            "yet, so the best settings may still change."
        )
    if not drugs:
        planned = {row[0] for row in results.rows("SELECT DISTINCT drug_id FROM planned")[1]}
        if left := [d for d in panel.drug_ids if d in planned and d not in finished]:
            notes.append(
                f"Left out {count(len(left), 'drug')} with no finished trial ({name_some(left)})."
            )
        return [drug_id for drug_id in panel.drug_ids if drug_id in finished]
    wanted = set()
    for drug in drugs:
        found = select_drugs([normalise_id(drug)], panel, "--drug")
        if not (own := set(found).intersection(finished)):
            raise InputError(
                f"--drug: {results.folder} has no finished trial of {drug}. `gridrun status` "
                "lists skipped and failed trials; if the grid lacks the drug, add it and run again."
            )
        wanted |= own
    return [drug_id for drug_id in panel.drug_ids if drug_id in wanted]


def options_of(types: Collection[str]) -> str:
    return ", ".join(f"--{key}".replace("_", "-") for t, key in FEATURE_KEYS.items() if t in types)


def _explain(
    wanted: Sequence[str],
    chosen: Sequence[Setting],
    displaced: Sequence[str],
    lacking: Collection[str],
    lost: Collection[str],
    notes: list[str],
) -> None:
    """Say why some drugs did not get their best setting. Raises `InputError` if none got any."""
    reasons = []
    if lacking:
        reasons.append(f"more than expression is needed: give {options_of(lacking)}")
    if lost:
        reasons.append(
            f"the folder no longer holds the code or inputs of {name_some(sorted(lost))}: put "
            "them back in the experiment, and run it again"
        )
    why = "; or ".join(reasons)
    if not chosen:
        raise InputError(f"No setting of this run can be used, because {why}.")
    served = {setting.key.drug_id for setting in chosen}
    if second := [drug_id for drug_id in displaced if drug_id in served]:
        notes.append(
            f"For {count(len(second), 'drug')} ({name_some(second)}), using the best setting that "
            f"these files allow. For a better one, {why}."
        )
    if left := [drug_id for drug_id in wanted if drug_id not in served]:
        notes.append(f"Left out {count(len(left), 'drug')} ({name_some(left)}), because {why}.")
