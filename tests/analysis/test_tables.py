"""Analyses on tables whose answers can be worked out on paper."""

from itertools import product

import numpy as np
import pytest

from gridrun import analysis
from tests.analysis.runs import trials


def test_the_pick_ignores_test_results_unless_asked():
    table = trials("reducer cv_mse test_mse test_pearson", ("a", 1, 1.6, 0.1), ("b", 2, 1, 0.2),
                   ("c", 3, 1.2, 0.3))  # fmt: skip
    picked = [analysis.best(table, pick=pick).reducer.item() for pick in ("cv", "test", "test_r")]
    assert picked == ["a", "b", "c"]
    assert analysis.optimism(table).optimism.item() == pytest.approx(0.8 - 0.5)
    assert analysis.optimism(table, "test_r").optimism.item() == pytest.approx(0.2)


def test_cross_validation_picks_within_each_repeat_and_the_papers_across_them():
    table = trials("reducer repeat cv_mse test_mse", ("a", 0, 1, 1), ("a", 1, 9, 4), ("b", 0, 2, 2),
                   ("b", 1, 2, 2), ("unfinished", 0, 5, 0.1))  # fmt: skip
    assert analysis.best(table).reducer.tolist() == ["a", "b"]
    assert analysis.scores(table).test_mse.item() == 1.5
    assert analysis.best(table, pick="test").reducer.tolist() == ["b", "b"]
    assert analysis.wins(table, ["reducer"]).wins.tolist() == [0.5, 0.5, 0]


def test_koras_pick_leaves_k_to_cross_validation():
    table = trials("k cv_mse test_pearson", (1, 1, 0.2), (2, 2, 0.9))
    assert analysis.best(table, pick="test_r").k.item() == 1


def test_constant_predictions_are_counted_and_left_out_of_the_mean_r():
    row = analysis.scores(trials("repeat test_pearson", (0, 0.2), (1, np.nan), (2, 0.6))).iloc[0]
    assert (row.test_pearson, row.n_constant) == (pytest.approx(0.4), 1)


def test_a_tie_shares_the_win():
    table = trials("drug_id reducer cv_mse", *[("A", "a", 1), ("A", "b", 1)],
                   *[("B", "a", 2), ("B", "b", 1)])  # fmt: skip
    assert analysis.wins(table, ["reducer"]).wins.tolist() == [0.5, 1.5]


def test_methods_meet_only_where_all_finished():
    table = trials("drug_id reducer k test_mse", *product("AB", "ab", [1, 2], [1.0]),
                   ("C", "a", 1, 0.0), ("A", "a", 3, 0.0))  # fmt: skip
    found = analysis.compare(table, "reducer")
    assert (found.n_cells, found.n_drugs, len(found.trials)) == (4, 2, 8)
    assert found.unshared_k == [3]
    assert (analysis.error_by_k(found).test_mse == 1).all()
    assert (found.errors == 0.5).all().all()


def test_a_method_that_ran_little_joins_only_when_asked():
    table = trials("drug_id reducer", *product("ABCD", "ab"), ("A", "rare"), ("Z", "apart"))
    usual, fullest = (analysis.compare(table, "reducer", keep) for keep in (0.5, 0))
    assert (usual.left_out, usual.n_cells) == (["apart", "rare"], 4)
    assert (fullest.left_out, fullest.n_cells) == (["apart"], 1)


def test_a_method_without_k_meets_the_others_at_every_k():
    table = trials("drug_id reducer k", *product("ABC", "a", [1, 2]), *product("AB", "w", [None]))
    found = analysis.compare(table, "reducer")
    assert (found.methods, found.n_cells, len(found.trials)) == (["a", "w"], 4, 6)


def test_a_k_that_one_method_lacks_can_be_kept_by_leaving_that_method_out():
    table = trials("reducer k", *product("ab", [1, 2]), ("short", 1), ("whole", None))
    found = analysis.compare_at_every_k(table, "reducer")
    assert (found.methods, found.left_out, found.n_cells) == (["a", "b", "whole"], ["short"], 2)


def test_a_comparison_names_the_only_learners_that_its_reducers_met_on():
    table = trials("reducer learner", ("a", "x"), ("a", "y"), ("b", "y"))
    assert analysis.compare(table, "reducer").only_with == ["y"]
    assert analysis.compare(table[table.learner == "y"], "reducer").only_with == []


def test_methods_that_share_nothing_are_not_compared():
    with pytest.raises(analysis.Unsupported, match="two reducers"):
        analysis.compare(trials("drug_id reducer", ("A", "a"), ("B", "b")), "reducer")


CURVE = trials("k cv_mse test_mse", (1, 2, 1.8), (5, 1.04, 1.1), (300, 1, 1), (500, 1.2, 0.9),
               (None, 0.1, 0.1))  # fmt: skip


@pytest.mark.parametrize(("loss", "k", "cost"), [(0, 300, 0), (0.05, 5, 0.1), (1, 1, 0.8)])
def test_the_smallest_k_within_a_loss(loss, k, cost):
    [row] = analysis.smallest_k(CURVE, loss).itertuples()
    assert (row.k, row.best_k, row.test_loss) == (k, 300, pytest.approx(cost))


def test_ratios_along_k():
    assert analysis.ratio_by_k(CURVE).mse_ratio.tolist() == [0.9, 0.55, 0.5, 0.45]
    assert analysis.k_tradeoff(CURVE).ratio.tolist() == [1.8, 1.1]
    assert analysis.k_tradeoff(CURVE, reference=500).ratio.iloc[0] == 2


def test_the_reducer_tradeoff_uses_only_learners_that_ran_both():
    table = trials("reducer learner cv_mse test_mse", ("a", "x", 1, 3), ("b", "x", 1, 2),
                   ("a", "y", 0, 0.1))  # fmt: skip
    assert analysis.reducer_tradeoff(table, "a", "b").ratio.tolist() == [1.5]


def test_drugs_for_which_nothing_beats_the_baseline():
    table = trials("drug_id reducer cv_mse test_mse", ("good", "a", 1, 1), ("lucky", "a", 1, 2.1),
                   ("lucky", "b", 2, 1.99), ("none", "a", 1, 2.2))  # fmt: skip
    check = analysis.baseline_check(table)
    assert check.beats_baseline.tolist() == check.retained.tolist() == [True, False, False]
    assert check.any_beats_baseline.tolist() == [True, True, False]


def test_a_pick_that_gains_by_changing_between_repeats_counts_as_a_gain():
    table = trials("reducer repeat cv_mse test_mse", ("a", 0, 1, 1.8), ("a", 1, 2, 3),
                   ("b", 0, 2, 3), ("b", 1, 1, 1.8))  # fmt: skip
    [row] = analysis.baseline_check(table).itertuples()
    assert (row.beats_baseline, row.any_beats_baseline) == (True, True)


def test_koras_wins_keep_complete_drugs_apart_and_drop_the_unpredictable():
    table = trials("drug_id reducer cv_mse test_mse", ("A", "a", 1, 1), ("A", "b", 2, 1),
                   ("B", "b", 1, 1), ("C", "a", 1, 3), ("C", "b", 2, 3))  # fmt: skip
    won = analysis.koras_wins(table).set_index(["complete", "reducer"]).wins
    assert won.to_dict() == {(False, "b"): 1, (True, "a"): 1, (True, "b"): 0}


def test_learner_times():
    table = trials("seconds n_models", (1, 10), (2, 10), (9, 10))
    [row] = analysis.learner_times(table).itertuples()
    assert (row.per_trial, row.per_model, row.total) == (2, 0.2, 12)
