"""From a run's tables to the tables that answer questions. Needs neither Ray nor the inputs."""

from gridrun.analysis.baselines import against, beside_baselines, cross_screen, within_tissue
from gridrun.analysis.claims import eckhart_claims, koras_claims
from gridrun.analysis.comparison import Comparison, compare, compare_at_every_k, error_by_k, wins
from gridrun.analysis.drugs import (
    baseline_check,
    optimism,
    response_spread,
    responses_by_pathway,
    sensitive_errors,
    significance,
)
from gridrun.analysis.feature_sets import (
    class_gaps,
    koras_wins,
    pathway_paired_tests,
    pathway_scores,
    pathway_tests,
    showcase,
)
from gridrun.analysis.markers import marker_frequency, marker_signs, top_features, type_shares
from gridrun.analysis.picks import best, favourite, scores, side_by_side
from gridrun.analysis.run import Run, Unsupported
from gridrun.analysis.statistics import Ranking, friedman, paired_differences
from gridrun.analysis.timing import learner_times, reducer_times
from gridrun.analysis.tradeoffs import k_tradeoff, ratio_by_k, reducer_tradeoff, smallest_k

__all__ = [
    "Comparison", "Ranking", "Run", "Unsupported", "against", "baseline_check", "beside_baselines",
    "best", "class_gaps", "compare", "compare_at_every_k", "cross_screen", "eckhart_claims",
    "error_by_k", "favourite", "friedman", "k_tradeoff", "koras_claims", "koras_wins",
    "learner_times", "marker_frequency", "marker_signs", "optimism", "paired_differences",
    "pathway_paired_tests", "pathway_scores", "pathway_tests", "ratio_by_k", "reducer_times",
    "reducer_tradeoff", "response_spread", "responses_by_pathway", "scores", "sensitive_errors",
    "showcase", "side_by_side", "significance", "smallest_k", "top_features", "type_shares", "wins",
    "within_tissue",
]  # fmt: skip
