"""What a trial needs of a machine, judged from the shapes alone."""

from typing import Any, NamedTuple

from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study
from gridrun.learners.space import Range

MB = 1 << 20
# A worker with its libraries loaded, and what torch adds.
WORKER_BYTES, TORCH_BYTES = 300 * MB, 220 * MB


class Demand(NamedTuple):
    """`memory` is in bytes, without the inputs, which a node's workers share."""

    gpu: bool
    memory: int


def trial_demand(study: Study, key: TrialKey) -> Demand:
    split, reducer = study.split(key.drug_id, key.repeat), study.reducer(key)
    n_lines, n_columns = len(study.panel.cell_lines), len(study.columns[key.reducer])
    n_features = study.n_features(key)
    learners = _extremes(study, key, n_features)
    reducing = reducer.working_memory(n_lines, n_columns)
    learning = max(each.working_memory(n_lines, n_features, split.n_folds) for each in learners)
    return Demand(
        reducer.uses_gpu(n_lines, n_columns)
        or any(learner.uses_gpu(n_lines, n_features) for learner in learners),
        WORKER_BYTES + TORCH_BYTES * (reducer.gpu or learners[0].gpu) + max(reducing, learning),
    )


def _extremes(study: Study, key: TrialKey, n_features: int) -> list[Any]:
    """The learner with the first value of each hyperparameter, and with the last."""
    _, space = study.searching(key, n_features)
    ends = {name: d.points(2) if isinstance(d, Range) else d for name, d in space.items()}
    method = study.learners[key.learner].method
    return [method(**{name: values[at] for name, values in ends.items()}) for at in (0, -1)]
