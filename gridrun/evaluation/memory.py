"""How much memory a trial needs, judged from the shapes alone."""

from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.study import Study

MB = 1 << 20
# A worker with its libraries loaded, and what torch adds.
WORKER_BYTES, TORCH_BYTES = 300 * MB, 300 * MB


def trial_memory(study: Study, key: TrialKey) -> int:
    """In bytes, without the inputs, which a node's workers share."""
    n_lines, n_columns = len(study.panel.cell_lines), len(study.columns[key.reducer])
    n_rounds = len(study.split(key.drug_id, key.repeat).rounds)
    n_features = key.k or study.reducer(key).depth(n_lines, n_columns)
    return WORKER_BYTES + TORCH_BYTES * study.wants_gpu(key) + 8 * n_rounds * n_lines * n_features
