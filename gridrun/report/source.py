"""What the figures, the findings and the drug table draw on."""

from functools import cache, partial

import pandas as pd

from gridrun import analysis
from gridrun.analysis import Run, Unsupported
from gridrun.analysis.baselines import TISSUE_MEAN
from gridrun.analysis.tradeoffs import with_k
from gridrun.report.style import looks


class Source:
    """A run, with the analyses that several figures share, each worked out once."""

    def __init__(self, run: Run, loss: float = 0.05) -> None:
        self.run, self.trials, self.loss = run, run.trials, loss
        self.compare = cache(partial(analysis.compare, run.trials))
        self.significance = cache(partial(analysis.significance, run.trials))
        self.marker_signs = cache(partial(analysis.marker_signs, run))
        self.sensitive_errors = cache(partial(analysis.sensitive_errors, run))
        self.smallest_k = cache(partial(analysis.smallest_k, run.trials))
        self.optimism = cache(partial(analysis.optimism, run.trials))
        self.compare_over_k = cache(lambda factor: analysis.compare(with_k(run.trials), factor))
        self.compare_at_every_k = cache(partial(analysis.compare_at_every_k, run.trials))
        self.beside_baselines = cache(partial(analysis.beside_baselines, run))
        self.looks = {kind: looks(run.trials[kind].unique()) for kind in ("reducer", "learner")}

    def shows(self, predictor: str) -> bool:
        """On unseen tissues, the tissue mean is only the training mean again."""
        return not (predictor == TISSUE_MEAN and self.run.by_tissue)

    def against(self, baseline: str) -> pd.DataFrame:
        if not self.shows(baseline):
            raise Unsupported(
                "It needs test tissues that are in training too: `split.by: cell_line`."
            )
        return analysis.against(self.beside_baselines(), baseline)
