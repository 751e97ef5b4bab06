import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridrun.errors import CannotExist
from gridrun.evaluation.metrics import CrossValidation, held_out_scores, pearson, pearson_within
from gridrun.evaluation.splits import TEST, UNUSED, Splitter
from gridrun.learners.base import HeldOut

MEASURED = np.arange(100) % 4 > 0


def test_a_shared_split_is_even_and_the_same_for_every_drug():
    split = Splitter().split(0, "1", MEASURED)
    assert np.bincount(split.parts).tolist() == [20, 16, 16, 16, 16, 16]
    assert_array_equal(split.parts, Splitter().split(0, "2", ~MEASURED).parts)
    assert not set(split.fitting(1)) & {*split.held(1), *split.held(TEST)}


def test_repeats_seeds_and_drugs_draw_their_own_splits():
    drawn = [
        Splitter(seed=seed, per_drug=True).split(repeat, drug, MEASURED).parts
        for seed, repeat, drug in [(0, 0, "1"), (1, 0, "1"), (0, 1, "1"), (0, 0, "2")]
    ]
    assert len({parts.tobytes() for parts in drawn}) == 4
    assert all(((parts == UNUSED) == ~MEASURED).all() for parts in drawn)


@pytest.mark.parametrize("n_lines", [0, 1, 4, 8])
def test_too_few_lines_cannot_exist(n_lines):
    with pytest.raises(CannotExist, match="too few measured lines"):
        Splitter(per_drug=True).split(0, "1", np.arange(50) < n_lines).check_usable()


def scores(folds, threshold):
    """Of predicting zero, so that each line's squared error is its response squared."""
    observed = [np.array(fold, float) for fold in folds]
    zeros = HeldOut(np.zeros((1, sum(map(len, folds)))))
    found = CrossValidation(observed, [threshold] * len(folds))(zeros)
    return found["mse"][0], found["balanced_mse"][0]


def test_scores_are_means_over_folds():
    plain, balanced = scores([[1, 3, 5], [2, 4]], threshold=2.5)
    assert plain == pytest.approx((35 / 3 + 10) / 2)
    assert balanced == pytest.approx(((1 + 17) / 2 + (4 + 16) / 2) / 2)


def test_folds_are_pooled_when_one_has_no_sensitive_line():
    assert scores([[1, 3, 5], [2, 4]], threshold=1.5)[1] == pytest.approx((1 + 54 / 4) / 2)
    assert math.isnan(scores([[1, 3, 5], [2, 4]], threshold=0)[1])


def test_r_within_tissue_ignores_tissue_lone_lines_and_unknown_ones():
    tissues = np.array([0, 0, 0, 2, 2, 2, 1, -1, -1])
    observed = np.array([1.0, 2, 3, 11, 12, 13, 50, 70, 90])
    predicted = np.array([3.0, 2, 1, 13, 12, 11, 50, 70, 90])
    assert pearson(observed, predicted) > 0.99
    assert pearson_within(observed, predicted, tissues) == pytest.approx(-1)


@pytest.mark.parametrize(
    "tissues",
    [[0, 0, 0, 1, 1], [0, 1, 2, 3, 4], [-1] * 5, [0, 1, 2, 0, 3]],
    ids=["constant within each", "lone lines", "unknown", "one pair"],
)
def test_r_within_tissue_can_be_undefined(tissues):
    predicted = np.array([0.1, 0.1, 0.1, 0.7, 0.7])
    assert math.isnan(pearson_within(np.arange(5.0), predicted, np.array(tissues)))


def test_a_constant_prediction_has_errors_but_no_correlation():
    found = held_out_scores(np.array([0.0, 2, 4]), np.ones(3), training_mean=2, threshold=1)
    assert math.isnan(pearson(np.array([0.0, 2, 4]), np.ones(3)))
    assert found == pytest.approx(
        {
            "test_mse": 11 / 3,
            "baseline_mse": 8 / 3,
            "rel_rmse": math.sqrt(8 / 11),
            "test_mse_sensitive": 1,
            "test_mse_resistant": 5,
        }
    )
