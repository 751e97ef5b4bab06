"""What the user should know of a plan before it runs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gridrun.data.findings import count
from gridrun.data.panel import Panel
from gridrun.errors import name_some
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.study import Study

if TYPE_CHECKING:
    from gridrun.experiment.plan import Plan


def notes_on(plan: "Plan") -> list[str]:
    study, keys = plan.study, plan.keys
    return [
        *study.panel.notes,
        *_split_notes(study),
        *_unshared_notes(study, plan.models),
        *_external_notes(study.panel, keys),
        *(
            f"{reducer}: gives {learner} {', '.join(types)} too, since it sets no `types`."
            for (reducer, learner), types in plan.passed_on.items()
            if types
        ),
        *_reducer_notes(study, keys),
    ]


def _split_notes(study: Study) -> list[str]:
    panel, splitter = study.panel, study.splitter
    if splitter.tissues is None:
        return []
    note = f"split: holds out whole tissues, of which there are {len(panel.tissue_names):,}"
    if not splitter.per_drug:
        lines = study.split(panel.drug_ids[0], 0).held(TEST)
        names = (panel.tissue_names[code] for code in np.unique(splitter.tissues[lines]))
        note += f"; repeat 0 tests {count(len(lines), 'line')} ({name_some(names, 10)})"
    if unknown := [panel.cell_lines[line] for line in np.flatnonzero(splitter.tissues < 0)]:
        note += f"; left out {count(len(unknown), 'line')} of unknown tissue"
        note += f" ({name_some(unknown, 3)})"
    return [f"{note}."]


def _unshared_notes(study: Study, keys: Iterable[TrialKey]) -> list[str]:
    unshared = {
        key.learner: None
        for key in keys
        if study.learners[key.learner].method.multi_drug and not study.learner_group(key)
    }
    return [
        f"{label}: a drug with its own split or features needs its own model of all drugs, "
        "which takes about as long as one that they all share."
        for label in unshared
    ]


def _external_notes(panel: Panel, keys: Iterable[TrialKey]) -> list[str]:
    drugs = dict.fromkeys(key.drug_id for key in keys)
    lacking = [panel.drug_names[panel.drug_index[d]] for d in drugs if d not in panel.external]
    if not panel.external or not lacking:
        return []
    return [
        f"grid: the second screen cannot score {len(lacking):,} of its "
        f"{count(len(drugs), 'drug')} ({name_some(lacking)})."
    ]


def _reducer_notes(study: Study, keys: Iterable[TrialKey]) -> list[str]:
    """Each is said once, for all the reducers that say it."""
    drugs: dict[str, set[str]] = {}
    for key in keys:
        drugs.setdefault(key.reducer, set()).add(key.drug_id)
    panel, said_by = study.panel, dict[str, list[str]]()
    for label, choice in study.reducers.items():
        own = [drug_id for drug_id in panel.drug_ids if drug_id in drugs.get(label, ())]
        for note in choice.method(**choice.options).notes(study.knowledge[label], own):
            said_by.setdefault(note, []).append(label)
    return [f"{', '.join(labels)}: {note}" for note, labels in said_by.items()]
